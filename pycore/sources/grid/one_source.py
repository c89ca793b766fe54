"""The Bayes factor of one source anywhere: the grid's sum, with its strong peaks made exact."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Complex, Real
from pycore.sky.geometry import frame_rotation, pixel_directions
from pycore.sources.grid.evidence_grid import EvidenceGrid, Slice, aliasing_error
from pycore.sources.grid.filters import unit_windows
from pycore.sources.model.limits import Limits
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, OneSource

# So many nodes err together.
NODES_PER_PEAK = 16
# A node under this fraction of its layer's largest adds nothing to the error.
NEGLIGIBLE = 1e-4


class _GridSums(NamedTuple):
    """Logarithms of parts of the Bayes factor. The last axis is the layer."""

    within: Real
    """For each candidate, all that lies within its limits."""
    own: Real
    """The same, less what a better one has taken."""
    rest: Real
    """What lies within no limits."""
    rest_variance: Real


def one_source(
    sky: Resolutions, grid: EvidenceGrid, filtered: Complex, measured: Sequence[Candidate]
) -> OneSource:
    """The grid's sum, with the candidates' exact evidence in place of the nodes in their limits.

    They must have been measured on the sky that `filtered` shows, with nothing subtracted.
    """
    measured = sorted(measured, key=lambda each: -each.ln_evidence_ratio)
    ln_sums = _sum_grid(sky, grid, filtered, [each.limits for each in measured])

    with np.errstate(invalid="ignore"):
        ln_own_fractions = logsumexp(ln_sums.own, axis=1) - logsumexp(ln_sums.within, axis=1)
    ln_own_fractions = np.nan_to_num(ln_own_fractions, nan=0.0, neginf=-np.inf)
    ln_ratios = np.array([each.ln_evidence_ratio for each in measured])
    ln_parts = ln_ratios + np.log(sky.f_sky) + ln_own_fractions
    ln_total = float(logsumexp([*ln_parts, *ln_sums.rest]))

    errors = np.exp(ln_parts - ln_total) * [each.ln_evidence_ratio_error for each in measured]
    rest_variance = np.exp(logsumexp(ln_sums.rest_variance) - 2 * ln_total)
    return OneSource(ln_total, float(np.sqrt(np.sum(errors**2) + rest_variance)))


def _sum_grid(
    sky: Resolutions, grid: EvidenceGrid, filtered: Complex, best_first: Sequence[Limits]
) -> _GridSums:
    within, own = np.full((2, len(best_first), len(grid.layers)), -np.inf)
    rest, rest_variance = np.full((2, len(grid.layers)), -np.inf)
    to_galactic = frame_rotation(grid.instrument.frame, "galactic").T
    lost = _lost_fractions(sky, grid)

    directions = np.empty((0, 3))
    for each in grid.slices(filtered):
        number = each.number
        if len(directions) != each.ratios.size:
            pixels = np.arange(each.ratios.size)
            directions = pixel_directions(grid.nside_of(number), pixels) @ to_galactic

        low, high = grid.size_edges_deg[number : number + 2]
        free = each.ratios.astype(float)
        with np.errstate(divide="ignore"):
            for index, limits in enumerate(best_first):
                overlap_deg = min(high, limits.size_max_deg) - max(low, limits.size_min_deg)
                if overlap_deg <= 0:
                    continue
                depth = overlap_deg / (high - low)
                inside = directions @ limits.centre() >= np.cos(np.radians(limits.radius_deg))
                whole = each.ratios[inside].sum(dtype=float)
                within[index, number] = each.ln_factor + np.log(depth * whole)
                own[index, number] = each.ln_factor + np.log(depth * free[inside].sum())
                free[inside] *= 1 - depth

            rest[number] = each.ln_factor + np.log(free.sum())
            variance = _variance(grid, each, free, lost[number])
            rest_variance[number] = 2 * each.ln_factor + np.log(variance)
    return _GridSums(within, own, rest, rest_variance)


def _variance(grid: EvidenceGrid, sky_slice: Slice, ratios: Real, lost_fraction: float) -> float:
    """Of the sum of these ratios: from F's noise, the grid's band limit, and its spacing."""
    used = np.flatnonzero(ratios > NEGLIGIBLE * ratios.max())
    squares = sky_slice.significance[used] ** 2
    shares = grid.layers[sky_slice.number].inverse_roots[used].astype(float) ** -2
    share_errors = grid.shares.relative_error(grid.sizes_deg[sky_slice.number], shares)

    relative_variances = (squares / 2 * share_errors) ** 2
    relative_variances += squares * lost_fraction + aliasing_error(squares) ** 2
    return NODES_PER_PEAK * np.sum(ratios[used] ** 2 * relative_variances)


def _lost_fractions(sky: Resolutions, grid: EvidenceGrid) -> Real:
    """[layer]: the fraction of F that the grid's band limit and its coarser pixels lose."""
    whole = unit_windows(sky.observation, grid.model, grid.sizes_deg, sky.lmax).roots ** 2
    on_grid = np.array([layer.unit_root for layer in grid.layers]) ** 2
    return np.maximum(1 - on_grid / whole, 0)
