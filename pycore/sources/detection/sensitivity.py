"""The filters' signal-to-noise on the full sky (Feeney et al. 2013, Figs. 4 and 5)."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_series, mode_density
from pycore.sky.instrument import Instrument
from pycore.sources.grid.filters import DETECTION_LMAX
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_windows

CURVE_SIZES = 300
# A source's extreme is looked for at so many angles within its size.
EXTREME_ANGLES = 50


@dataclass(frozen=True)
class Sensitivity:
    """Signal-to-noise ratios at unit amplitude and typical noise.

    Attributes
    ----------
    sizes_deg : ndarray
        The source's sizes.
    matched : ndarray
        [size], through the filter of that very size.
    by_filter : ndarray
        [filter, size], through each filter that has a threshold.
    unfiltered : ndarray
        [size]: the source's extreme over a pixel's rms.
    """

    sizes_deg: Real
    matched: Real
    by_filter: Real
    unfiltered: Real


def sensitivity(instrument: Instrument, model: SourceModel) -> Sensitivity:
    """The curves over the sizes of the model's prior and of its filters."""
    filter_sizes = model.filter_sizes_deg
    smallest = min(filter_sizes[0], model.size_range_deg[0])
    largest = max(filter_sizes[-1], model.size_range_deg[1])
    sizes = np.union1d(np.geomspace(smallest, largest, CURVE_SIZES), filter_sizes)

    lmax = min(instrument.lmax, DETECTION_LMAX)
    windows = template_windows(model, sizes, lmax)[:, 0]
    weights = mode_density(lmax) * instrument.isotropic_weights()[: lmax + 1]
    overlaps = windows * weights @ windows.T
    roots = np.sqrt(overlaps.diagonal())
    gains = floor.gains(instrument, windows)
    filters = np.searchsorted(sizes, filter_sizes)
    return Sensitivity(
        sizes_deg=sizes,
        matched=gains * roots,
        by_filter=(gains / roots)[filters, None] * overlaps[filters],
        unfiltered=_unfiltered(instrument, windows, sizes),
    )


def _unfiltered(instrument: Instrument, windows: Real, sizes_deg: Real) -> Real:
    """The source and the pixel's rms are as the map holds them, with no monopole or dipole."""
    seen = windows * instrument.transfer[: windows.shape[1]]
    seen[:, :2] = 0.0
    extremes = []
    for window, size in zip(seen, sizes_deg, strict=True):
        angles = np.linspace(0, np.radians(size), EXTREME_ANGLES)
        extremes.append(np.abs(legendre_series(window, angles)).max())
    pixel_rms = np.sqrt(instrument.smooth_variance + instrument.typical_white_variance)
    return np.array(extremes) / pixel_rms
