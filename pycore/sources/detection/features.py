"""From significance maps to candidates: peaks, and the rules that merge and drop them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import healpy
import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.errors import InputError
from pycore.sky.geometry import pixel_directions, separation, to_galactic
from pycore.sources.grid.filters import FilterBank, Filters
from pycore.sources.model.limits import Limits, widest_radius_deg
from pycore.sources.model.models import SourceModel
from pycore.sources.results import Dropped, Reason

# A feature this significant is measured first, and subtracted before the rest are judged.
STRONG = 5.0
SAME_FEATURE_CORRELATION = 0.5
# A peak that stronger ones raise by this many σ is judged without that lift.
NOTABLE_LIFT = 0.5
# Below this share of F the simulated variance is too rough to call anything a peak.
SMALLEST_PEAK_SHARE = 0.05
MAX_FEATURES = 500


@dataclass(frozen=True, eq=False)
class Peak:
    filter: int
    pixel: int
    direction: Real
    significance: float
    unmasked_share: float


@dataclass(eq=False)
class Feature:
    """A peak, and the weaker ones that show the same thing."""

    bank: Filters
    peak: Peak
    members: list[Peak] = field(default_factory=list)

    @property
    def size_deg(self) -> float:
        return float(self.bank.sizes_deg[self.peak.filter])

    def correlation(self, other: Peak) -> float:
        angle = float(separation(self.peak.direction, other.direction))
        return float(self.bank.correlation(self.peak.filter, other.filter, angle))

    def dropped(self, reason: Reason) -> Dropped:
        position = to_galactic(self.peak.direction, self.bank.observation.frame)
        return Dropped(*position, self.size_deg, self.peak.significance, reason)

    def disturbs(self, other: "Feature") -> bool:
        """Whether the other's evidence should wait until this one has been subtracted."""
        reach = sum(self.bank.model.footprint_deg(feature.size_deg) for feature in (self, other))
        overlaps = np.degrees(separation(self.peak.direction, other.peak.direction)) < reach
        return bool(
            overlaps or abs(self.correlation(other.peak) * self.peak.significance) > NOTABLE_LIFT
        )


class Detector(Protocol):
    @property
    def filters(self) -> Filters: ...

    @property
    def min_share(self) -> float: ...

    def detect(self, filtered: Complex) -> dict[Feature, Limits | None]:
        """Strongest first, each with its first limits, or None if no size lies within the prior."""


@dataclass(frozen=True)
class ThresholdDetector:
    filters: FilterBank
    thresholds: Real
    min_share: float

    def detect(self, filtered: Complex) -> dict[Feature, Limits | None]:
        bank, peaks = self.filters, []
        significance = bank.significance(filtered)
        for index, threshold in enumerate(self.thresholds):
            pixels = local_maxima(bank, index, significance[index], threshold)
            for pixel, direction in zip(pixels, pixel_directions(bank.nside, pixels), strict=True):
                share = float(bank.variance[index, pixel] / bank.unmasked_variance[index])
                peaks.append(
                    Peak(index, int(pixel), direction, float(significance[index, pixel]), share)
                )
        peaks.sort(key=lambda peak: (peak.unmasked_share < self.min_share, -abs(peak.significance)))
        features = group_peaks(
            bank,
            peaks,
            lambda peak, lift: abs(peak.significance) - lift > self.thresholds[peak.filter],
        )
        return {
            feature: _first_limits(bank, feature, significance, self.thresholds)
            for feature in features
        }


def highest_pixels(model: SourceModel, significance: Real, threshold: float) -> Indices:
    """The pixels of a map that pass the threshold, with a sign that the model allows, and top their neighbours."""
    strength = np.abs(significance) if len(model.signs) == 2 else model.signs[0] * significance
    pixels = np.flatnonzero(strength > threshold)
    neighbours = healpy.get_all_neighbours(healpy.get_nside(significance), pixels)
    return pixels[np.all((strength[neighbours] <= strength[pixels]) | (neighbours < 0), axis=0)]


def local_maxima(bank: FilterBank, index: int, significance: Real, threshold: float) -> Indices:
    pixels = highest_pixels(bank.model, significance, threshold)
    return pixels[
        bank.variance[index, pixels] > SMALLEST_PEAK_SHARE * bank.unmasked_variance[index]
    ]


def group_peaks(
    bank: Filters, peaks: Sequence[Peak], stands_alone: Callable[[Peak, float], bool]
) -> list[Feature]:
    """The peaks come strongest first, but masked ones last, so that none of those swallows a usable one.

    `stands_alone` judges a peak less the significance that stronger features lift it by.
    """
    features: list[Feature] = []
    filters, directions, heights = np.empty(0, int), np.empty((0, 3)), np.empty(0)
    for peak in peaks:
        signed = heights * np.sign(peak.significance)
        correlations = bank.correlation(
            filters, peak.filter, separation(directions, peak.direction)
        )
        likeness, lift = correlations * np.sign(signed), float(correlations @ signed)
        if features and likeness.max() > SAME_FEATURE_CORRELATION:
            features[np.argmax(likeness)].members.append(peak)
        elif lift < NOTABLE_LIFT or stands_alone(peak, lift):
            features.append(Feature(bank, peak))
            filters, heights = (
                np.append(filters, peak.filter),
                np.append(heights, peak.significance),
            )
            directions = np.vstack([directions, peak.direction])
        if len(features) > MAX_FEATURES:
            raise InputError(
                f"the {bank.model.name} filters find over {MAX_FEATURES} features, so the map is far from the model: "
                "check the beam, the noise and the mask"
            )
    return features


def _first_limits(
    bank: FilterBank, feature: Feature, significance: Real, thresholds: Real
) -> Limits | None:
    """Section IV.3, widened to hold the merged peaks. None if no size lies within the prior."""
    peak = feature.peak
    above = np.sign(peak.significance) * significance[:, peak.pixel] > thresholds
    low = high = peak.filter
    while low > 0 and above[low - 1]:
        low -= 1
    while high + 1 < above.size and above[high + 1]:
        high += 1
    filters = [low, high, *(member.filter for member in feature.members)]
    smallest, largest = bank.model.size_range_deg
    steps = [min(smallest, bank.sizes_deg[0]), *bank.sizes_deg, max(largest, bank.sizes_deg[-1])]
    size_min, size_max = max(steps[min(filters)], smallest), min(steps[max(filters) + 2], largest)
    if size_min >= size_max:
        return None

    distances = np.degrees(
        [separation(peak.direction, member.direction) for member in feature.members]
    )
    # With the dipole marginalised, a near-hemisphere has a twin at its antipode. The sky between is not this feature.
    reaches = [
        distance + bank.sizes_deg[member.filter] / 4
        for member, distance in zip(feature.members, distances, strict=True)
        if distance < 90
    ]
    radius = max(size_max / 4, 1.5 * np.degrees(healpy.nside2resol(bank.nside)), *reaches)
    position = to_galactic(peak.direction, bank.observation.frame)
    return Limits(
        *position, float(min(radius, widest_radius_deg(size_min))), float(size_min), float(size_max)
    )


def room_deg(feature: Feature, limits: Limits, features: Sequence[Feature]) -> float:
    """How wide the limits may be without taking in a stronger or a strong feature, which has evidence of its own."""
    level = min(abs(feature.peak.significance), STRONG)
    distances = [
        float(np.degrees(separation(feature.peak.direction, other.peak.direction)))
        for other in features
        if other is not feature
        and abs(other.peak.significance) >= level
        and limits.size_min_deg / 1.5 <= other.size_deg <= limits.size_max_deg * 1.5
    ]
    return max(min(distances, default=360.0) / 2, feature.size_deg / 2, 1.0)


def is_confirmed(
    limits: Limits, sign: float, bank: FilterBank, significance: Real, thresholds: Real
) -> bool:
    """Whether another map passes a threshold with the same sign, anywhere within the limits (section IX)."""
    centre = limits.centre(bank.observation.frame)
    pixels = healpy.query_disc(bank.nside, centre, np.radians(limits.radius_deg), inclusive=True)
    first = max(np.searchsorted(bank.sizes_deg, limits.size_min_deg, "right") - 1, 0)
    filters = slice(first, np.searchsorted(bank.sizes_deg, limits.size_max_deg) + 1)
    return bool(np.any(np.sign(sign) * significance[filters, pixels] > thresholds[filters, None]))


def strong_and_apart(features: Sequence[Feature]) -> list[Feature]:
    """The strong features that no stronger one disturbs."""
    loud = [feature for feature in features if abs(feature.peak.significance) >= STRONG]
    return [
        feature
        for index, feature in enumerate(loud)
        if not any(other.disturbs(feature) for other in loud[:index])
    ]
