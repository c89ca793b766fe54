"""Where the evidence grid's nodes lie, in size and on the sphere.

The integrand is a field of peaks, each about 1/ν wide in the distance between unit templates, where
ν is its significance. Nodes are evenly spaced in that distance, so their plain sum converges
exponentially.
"""

from typing import NamedTuple

import healpy
import numpy as np
from scipy.integrate import cumulative_trapezoid

from pycore.arrays import Indices, Real
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sources.grid.filters import unit_windows
from pycore.sources.model.models import SourceModel

# Nodes lie two standard deviations apart for a peak of this significance, whose sum then errs by
# about 2%.
RESOLVED_SIGNIFICANCE = 4.0
NSIDES = np.array([16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256])
# Distances are measured between so many sizes.
TRIAL_SIZES = 400
# In ln size. It resolves the prior where templates barely change.
WIDEST_LN_STEP = 0.15


class Spacing(NamedTuple):
    """Layers of nodes, each of one size. Arrays start [layer], as in `Layer` and `Filters`."""

    sizes_deg: Real
    size_edges_deg: Real
    """One more than there are layers."""
    windows: Real
    roots: Real
    nsides: Indices
    prior_masses: Real
    cell_volumes: Real


def space_nodes(
    instrument: Instrument, model: SourceModel, lmax: int, resolved_significance: float
) -> Spacing:
    """Layers whose nodes resolve peaks of this significance."""
    weights = harmonics.mode_density(lmax) * instrument.isotropic_weights()[: lmax + 1]
    trial_sizes = np.geomspace(*model.size_range_deg, TRIAL_SIZES)
    trial = unit_windows(instrument, model, trial_sizes, lmax)
    distances = np.sqrt(np.diff(trial.windows, axis=0) ** 2 @ weights)
    # Where the prior keeps a source faint, its peaks are wider.
    loudest = np.minimum(model.largest_amplitude * trial.roots, resolved_significance)
    spacings = 2 / np.sqrt(resolved_significance * loudest)

    # In size: equal steps, with each layer in the middle of its step.
    lengths = np.hypot(distances / spacings[1:], np.diff(np.log(trial_sizes)) / WIDEST_LN_STEP)
    steps = np.append(0, np.cumsum(lengths))
    half_steps = np.linspace(0, steps[-1], 2 * int(np.ceil(steps[-1])) + 1)
    marks = np.interp(half_steps, steps, trial_sizes)
    edges = marks[::2]
    sizes = marks[1::2]

    prior = cumulative_trapezoid(np.exp(model.ln_size_density(trial_sizes)), trial_sizes, initial=0)
    masses = np.diff(np.interp(edges, trial_sizes, prior)) / prior[-1]
    depths = np.diff(np.interp(edges, trial_sizes, np.append(0, np.cumsum(distances))))

    # On the sphere: the coarsest pixels that are as fine.
    windows, roots = unit_windows(instrument, model, sizes, lmax)
    ell = np.arange(lmax + 1)
    distance_per_radian = np.sqrt(windows**2 @ (weights * ell * (ell + 1) / 2))
    base_pixel_width = healpy.nside2resol(1) * distance_per_radian
    wanted_nsides = base_pixel_width / np.interp(sizes, trial_sizes, spacings)
    nsides = NSIDES[np.minimum(np.searchsorted(NSIDES, wanted_nsides), NSIDES.size - 1)]

    return Spacing(
        sizes_deg=sizes,
        size_edges_deg=edges,
        windows=windows,
        roots=roots,
        nsides=nsides,
        prior_masses=masses,
        cell_volumes=depths * (base_pixel_width / nsides) ** 2,
    )
