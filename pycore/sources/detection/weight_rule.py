"""A peak counts if it holds enough of the Bayes factor of one source: ``method: whole_sky``."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.sources.detection.detector import Extent, Selection, centre_error_deg
from pycore.sources.detection.features import Feature, Peak, local_maxima, make_peaks
from pycore.sources.grid.evidence_grid import EvidenceGrid

# Below this significance the integrand is no peak, but part of the background.
FAINTEST_PEAK = 2.0
# A feature's first limits hold its members that are within this of its peak's ln weight.
MEMBER_DEPTH = 3.0
# The best peak is reported however faint it is, with those this near to it in ln weight.
RUNNER_UP_DEPTH = 2.0
# The first limits reach at least this factor to each side of the peak's size.
SIZE_MARGIN = 1.2


class _Maxima(NamedTuple):
    """Those of one layer."""

    number: int
    pixels: Indices
    significances: Real
    ln_weights: Real


@dataclass(frozen=True)
class WeightRule:
    """A `PeakRule` that ranks peaks by their weight, f_sky ρ, and keeps those over a least one."""

    filters: EvidenceGrid
    least_ln_weight: float

    @property
    def thresholds_by_size(self) -> dict[float, float]:
        """As in `PeakRule`."""
        return {}

    def select(self, filtered: Complex, min_share: float) -> Selection:
        """As in `PeakRule`."""
        grid = self.filters
        by_layer = []
        best = -np.inf
        for each in grid.slices(filtered):
            pixels = local_maxima(grid, each.number, each.significance, FAINTEST_PEAK)
            significances = each.significance[pixels]
            ln_weights = self._ln_weights(each.number, pixels, significances)
            by_layer.append(_Maxima(each.number, pixels, significances, ln_weights))
            unmasked = grid.unmasked_shares(each.number, pixels) >= min_share
            best = ln_weights[unmasked].max(initial=best)

        least = self.least_ln_weight
        if best > -np.inf:
            least = min(least, best - RUNNER_UP_DEPTH)

        peaks = []
        for number, pixels, significances, ln_weights in by_layer:
            kept = ln_weights > least
            peaks += make_peaks(grid, number, pixels[kept], significances[kept], ln_weights[kept])
        return Selection(peaks, functools.partial(self._passes, least), self._extent)

    def _ln_weights(self, number: int, pixels: Indices, significances: Real) -> Real:
        """Laplace's estimate of each peak's integral."""
        layer = self.filters.layers[number]
        ln_ratios = self.filters.table.ln_exact(significances, layer.roots(pixels))
        cells = (2 * np.pi) ** 1.5 / np.abs(significances) ** 3 / layer.cell_volume
        with np.errstate(divide="ignore"):
            return ln_ratios + np.log(np.maximum(cells, 1) * layer.prior_mass / layer.rows.size)

    def _passes(self, least_ln_weight: float, peak: Peak, height: float) -> bool:
        if height <= FAINTEST_PEAK:
            return False
        significance = np.copysign([height], peak.significance)
        (ln_weight,) = self._ln_weights(peak.filter, np.array([peak.pixel]), significance)
        return bool(ln_weight > least_ln_weight)

    def _extent(self, feature: Feature) -> Extent:
        least = feature.peak.score - MEMBER_DEPTH
        members = [member for member in feature.near_members() if member.score > least]
        numbers = [peak.filter for peak in (feature.peak, *members)]
        furthest_deg = max(map(feature.distance_deg, members), default=0.0)

        edges = self.filters.size_edges_deg
        return Extent(
            radius_deg=furthest_deg + centre_error_deg(feature, feature.size_deg),
            size_min_deg=min(edges[min(numbers)], feature.size_deg / SIZE_MARGIN),
            size_max_deg=max(edges[max(numbers) + 1], feature.size_deg * SIZE_MARGIN),
        )
