"""The filters' signal-to-noise on the full sky at typical noise (Feeney et al. 2013, Figs. 4 and 5)."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_series, mode_density
from pycore.sky.observation import Observation
from pycore.sources.grid.filters import DETECTION_LMAX
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_windows


@dataclass(frozen=True)
class Sensitivity:
    """Signal-to-noise ratios are at unit amplitude, against `sizes_deg`."""

    sizes_deg: Real
    matched: Real
    by_filter: Real
    """[filter, size]."""
    unfiltered: Real


def sensitivity(observation: Observation, model: SourceModel) -> Sensitivity:
    lmax, filter_sizes = (
        min(observation.lmax, DETECTION_LMAX),
        np.array(sorted(model.thresholds), float),
    )
    span = (
        min(filter_sizes[0], model.size_range_deg[0]),
        max(filter_sizes[-1], model.size_range_deg[1]),
    )
    sizes = np.union1d(np.geomspace(*span, 300), filter_sizes)
    windows = template_windows(model, sizes, lmax)[:, 0]
    products = (
        windows * (mode_density(lmax) * observation.isotropic_weights()[: lmax + 1]) @ windows.T
    )
    matched, filters = np.sqrt(products.diagonal()), np.searchsorted(sizes, filter_sizes)
    gains = floor.gains(observation, windows)
    by_filter = (gains / matched)[filters, None] * products[filters]
    return Sensitivity(sizes, gains * matched, by_filter, _unfiltered(observation, windows, sizes))


def _unfiltered(observation: Observation, windows: Real, sizes_deg: Real) -> Real:
    """The source's extreme over a pixel's rms. Both are as the map holds them, with no monopole or dipole."""
    seen = windows * observation.transfer[: windows.shape[1]]
    seen[:, :2] = 0.0
    extremes = [
        np.abs(legendre_series(window, np.linspace(0, np.radians(size), 50))).max()
        for window, size in zip(seen, sizes_deg, strict=True)
    ]
    return np.array(extremes) / np.sqrt(
        observation.signal_variance + observation.typical_white_variance
    )
