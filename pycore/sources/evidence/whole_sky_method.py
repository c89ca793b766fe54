"""The method with no patches: F comes from the maps of its share, and the evidence is also summed over the sphere."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Complex, Real
from pycore.sky.geometry import frame_rotation, pixel_directions
from pycore.sources.evidence.corrected_method import CorrectedMethod
from pycore.sources.evidence.likelihood import Share, share_nodes
from pycore.sources.grid.evidence_grid import EvidenceGrid, aliasing_error
from pycore.sources.grid.filters import unit_windows
from pycore.sources.model.limits import Limits
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, OneSource

# How many nodes err together, and the share of the largest node's part below which one adds nothing to the error.
NODES_PER_PEAK, NEGLIGIBLE = 16, 1e-4


class WholeSkyMethod(CorrectedMethod):
    def __init__(
        self, sky: Resolutions, filtered: Complex, grid: EvidenceGrid, centre: Real
    ) -> None:
        super().__init__(sky, filtered, grid.model, centre)
        self._shares = grid.shares

    def _local_share(self, band: Limits, patch_bytes: float) -> tuple[float, Share | None]:
        nodes = share_nodes(band)
        shares = self._shares.at(nodes.sizes_deg, nodes.centres(self.centre)).astype(float)[
            ..., None, None
        ]
        return self.sky.observation.typical_white_variance, Share(
            nodes, shares, np.ones_like(shares)
        )


def one_source(
    sky: Resolutions, grid: EvidenceGrid, filtered: Complex, measured: Sequence[Candidate]
) -> OneSource:
    """The grid's sum, with the candidates' exact evidence in place of the nodes within their limits.

    They must have been measured on the sky that `filtered` shows, with nothing subtracted.
    """
    measured = sorted(measured, key=lambda each: -each.ln_evidence_ratio)
    to_galactic, lost = (
        frame_rotation(grid.observation.frame, "galactic").T,
        _lost_shares(sky, grid),
    )
    directions: dict[int, Real] = {}
    # Rows for each candidate: all within its limits, and what no better one has taken.
    within, own = np.full((2, len(measured), len(grid.layers)), -np.inf)
    rest, ln_variances = np.full((2, len(grid.layers)), -np.inf)
    for number, significance, ratios, ln_factor in grid.slices(filtered):
        layer, (low, high) = grid.layers[number], grid.size_edges_deg[number : number + 2]
        if layer.nside not in directions:
            directions = {
                layer.nside: pixel_directions(layer.nside, np.arange(ratios.size)) @ to_galactic
            }
        free = ratios.astype(float)
        with np.errstate(divide="ignore"):
            for index, limits in enumerate(each.limits for each in measured):
                if (
                    depth := (min(high, limits.size_max_deg) - max(low, limits.size_min_deg))
                    / (high - low)
                ) > 0:
                    inside = directions[layer.nside] @ limits.centre() >= np.cos(
                        np.radians(limits.radius_deg)
                    )
                    within[index, number] = ln_factor + np.log(
                        depth * ratios[inside].sum(dtype=float)
                    )
                    own[index, number] = ln_factor + np.log(depth * free[inside].sum())
                    free[inside] *= 1 - depth
            rest[number] = ln_factor + np.log(free.sum())
            used = np.flatnonzero(free > NEGLIGIBLE * free.max())
            squares = significance[used] ** 2
            shares = layer.inverse_roots[used].astype(float) ** -2
            variances = (
                squares / 2 * grid.shares.relative_error(grid.sizes_deg[number], shares)
            ) ** 2
            variances += squares * lost[number] + aliasing_error(squares) ** 2
            ln_variances[number] = 2 * ln_factor + np.log(
                NODES_PER_PEAK * np.sum(free[used] ** 2 * variances)
            )

    with np.errstate(invalid="ignore"):
        ln_own_shares = np.nan_to_num(
            logsumexp(own, axis=1) - logsumexp(within, axis=1), nan=0.0, neginf=-np.inf
        )
    parts = (
        np.array([each.ln_evidence_ratio for each in measured]) + np.log(sky.f_sky) + ln_own_shares
    )
    total = float(logsumexp([*parts, *rest]))
    errors = np.exp(parts - total) * [each.ln_evidence_ratio_error for each in measured]
    return OneSource(
        total, float(np.sqrt(np.sum(errors**2) + np.exp(logsumexp(ln_variances) - 2 * total)))
    )


def _lost_shares(sky: Resolutions, grid: EvidenceGrid) -> Real:
    """Of each size's F, by the grid's band limit and its coarser pixels."""
    whole = unit_windows(sky.observation, grid.model, grid.sizes_deg, sky.lmax)[1] ** 2
    return np.maximum(1 - np.array([layer.unit_root for layer in grid.layers]) ** 2 / whole, 0)
