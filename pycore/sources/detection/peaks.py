"""The peaks of the whole-sky evidence, as features. What a peak weighs decides whether it counts."""

from dataclasses import dataclass

import healpy
import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky.geometry import pixel_directions, separation, to_galactic
from pycore.sources.detection.features import (
    SMALLEST_PEAK_SHARE,
    Feature,
    Peak,
    group_peaks,
    highest_pixels,
)
from pycore.sources.grid.evidence_grid import EvidenceGrid
from pycore.sources.model.limits import Limits, widest_radius_deg

# Below this significance the integrand is no peak, but part of the background.
FAINTEST_PEAK = 2.0
# A feature's first limits hold its members that are within this of its peak's ln evidence.
MEMBER_DEPTH = 3.0
# The best peak is reported however faint it is, with those this near to it in ln evidence.
RUNNER_UP_DEPTH = 2.0


@dataclass(frozen=True)
class PeakDetector:
    filters: EvidenceGrid
    min_share: float
    ln_floor: float
    """The least part of the one-source Bayes factor that a peak must hold."""

    def detect(self, filtered: Complex) -> dict[Feature, Limits | None]:
        grid, found = self.filters, []
        for number, significance, _, _ in grid.slices(filtered):
            layer = grid.layers[number]
            pixels = highest_pixels(grid.model, significance, FAINTEST_PEAK)
            shares = layer.inverse_roots[pixels] ** -2.0 / grid.unmasked_variance[number]
            pixels, shares = (
                pixels[shares > SMALLEST_PEAK_SHARE],
                shares[shares > SMALLEST_PEAK_SHARE],
            )
            weights = self._ln_weights(number, pixels, significance[pixels])
            found.append((number, pixels, significance[pixels], shares, weights))

        best = max(
            weights[shares >= self.min_share].max(initial=-np.inf) for *_, shares, weights in found
        )
        floor, weight = (
            min(self.ln_floor, best - RUNNER_UP_DEPTH) if best > -np.inf else self.ln_floor,
            {},
        )
        for number, *columns, weights in found:
            for pixel, height, share, own in zip(
                *(each[weights > floor] for each in (*columns, weights)), strict=True
            ):
                direction = pixel_directions(grid.layers[number].nside, pixel)
                weight[Peak(number, int(pixel), direction, float(height), float(share))] = own

        def stands_alone(peak: Peak, lift: float) -> bool:
            if (height := abs(peak.significance) - lift) <= FAINTEST_PEAK:
                return False
            signed = np.copysign([height], peak.significance)
            return bool(self._ln_weights(peak.filter, np.array([peak.pixel]), signed)[0] > floor)

        peaks = sorted(
            weight, key=lambda peak: (peak.unmasked_share < self.min_share, -weight[peak])
        )
        return {
            feature: self._limits(
                feature,
                [m for m in feature.members if weight[m] > weight[feature.peak] - MEMBER_DEPTH],
            )
            for feature in group_peaks(grid, peaks, stands_alone)
        }

    def _ln_weights(self, number: int, pixels: np.ndarray, significance: Real) -> Real:
        """Laplace's estimate of each peak's integral."""
        layer = self.filters.layers[number]
        ln_ratios = self.filters.table.exact(significance, layer.roots(pixels))
        cells = (2 * np.pi) ** 1.5 / np.abs(significance) ** 3 / layer.cell_volume
        with np.errstate(divide="ignore"):
            return ln_ratios + np.log(np.maximum(cells, 1) * layer.prior_mass / layer.rows.size)

    def _limits(self, feature: Feature, members: list[Peak]) -> Limits:
        grid, peak = self.filters, feature.peak
        angles = [
            float(np.degrees(separation(peak.direction, member.direction))) for member in members
        ]
        # With the dipole marginalised, a near-hemisphere has a twin at its antipode.
        near = [
            (angle, member.filter)
            for angle, member in zip(angles, members, strict=True)
            if angle < 90
        ]
        angles, numbers = map(list, zip((0.0, peak.filter), *near, strict=True))
        smallest, largest = grid.model.size_range_deg
        size_min = max(min(grid.size_edges_deg[min(numbers)], feature.size_deg / 1.2), smallest)
        size_max = min(max(grid.size_edges_deg[max(numbers) + 1], feature.size_deg * 1.2), largest)
        pixel_deg = np.degrees(healpy.nside2resol(grid.layers[peak.filter].nside))
        radius = min(
            max(angles) + max(feature.size_deg / 4, 1.5 * pixel_deg), widest_radius_deg(size_min)
        )
        position = to_galactic(peak.direction, grid.observation.frame)
        return Limits(*position, float(radius), float(size_min), float(size_max))
