"""Peaks of the significance maps, and the features that they make together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import healpy
import numpy as np

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.sky.geometry import pixel_directions, separation, to_galactic
from pycore.sources.grid.filters import Filters
from pycore.sources.model.limits import Limits
from pycore.sources.results import Dropped, Reason

# A feature this significant is measured first, and subtracted before the rest are judged.
STRONG = 5.0
SAME_FEATURE_CORRELATION = 0.5
# A peak that stronger ones raise by this many σ is judged without that lift.
NOTABLE_LIFT = 0.5
# Below this share of F the simulated variance is too rough to call anything a peak.
SMALLEST_PEAK_SHARE = 0.05
MAX_FEATURES = 500
# With the dipole marginalised, a near-hemisphere has a twin at its antipode. The sky between the
# two is no part of the feature.
FURTHEST_MEMBER_DEG = 90
# Limits keep clear of features whose size is within this factor of theirs.
LIKE_SIZE_RATIO = 1.5
SMALLEST_ROOM_DEG = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Peak:
    """A local maximum in one filter's map.

    Attributes
    ----------
    filter : int
        The filter's index.
    direction : ndarray
        A unit vector in the map's frame.
    significance : float
        q/√F, with its sign.
    score : float
        What its rule ranks it by.
    foreground_overlaps : ndarray
        From `Filters.foreground_overlaps`.
    """

    filter: int
    pixel: int
    direction: Real
    significance: float
    unmasked_share: float
    score: float
    foreground_overlaps: Real


@dataclass(eq=False)
class Feature:
    """A peak, and the weaker ones that show the same thing."""

    filters: Filters
    peak: Peak
    members: list[Peak] = field(default_factory=list)

    @property
    def size_deg(self) -> float:
        """That of the peak's filter."""
        return float(self.filters.sizes_deg[self.peak.filter])

    @property
    def position(self) -> tuple[float, float]:
        """The peak's Galactic longitude and latitude in degrees."""
        return to_galactic(self.peak.direction, self.filters.instrument.frame)

    def distance_deg(self, other: Peak) -> float:
        """From this feature's peak to another."""
        return float(np.degrees(separation(self.peak.direction, other.direction)))

    def near_members(self) -> list[Peak]:
        """Those that are no twin on the far side of the sky."""
        return [each for each in self.members if self.distance_deg(each) < FURTHEST_MEMBER_DEG]

    def dropped(self, reason: Reason) -> Dropped:
        """Its record, if it is not counted."""
        return Dropped(*self.position, self.size_deg, self.peak.significance, reason)

    def disturbs(self, other: "Feature") -> bool:
        """Whether the other's evidence should wait until this one has been subtracted."""
        reach_deg = sum(self.filters.model.footprint_deg(each.size_deg) for each in (self, other))
        if self.distance_deg(other.peak) < reach_deg:
            return True

        angle = float(separation(self.peak.direction, other.peak.direction))
        isotropic = self.filters.correlation(self.peak.filter, other.peak.filter, angle)
        correlation = float(_through_foregrounds(isotropic, [self.peak], other.peak).item())
        return abs(correlation * self.peak.significance) > NOTABLE_LIFT


def _through_foregrounds(isotropic: Real, peaks: Sequence[Peak], other: Peak) -> Real:
    """Each peak's correlation with the other, from that with no foreground marginalised.

    A source pulls a foreground's fit, which then leaves false peaks wherever else that is bright.
    """
    theirs = other.foreground_overlaps
    if not theirs.size or not peaks:
        return isotropic
    own = np.array([peak.foreground_overlaps for peak in peaks])
    plain_roots = np.sqrt((1 + np.sum(own**2, axis=1)) * (1 + theirs @ theirs))
    return np.clip(isotropic * plain_roots - own @ theirs, -1, 1)


def local_maxima(filters: Filters, index: int, significance: Real, threshold: float) -> Indices:
    """The pixels of one filter's map that pass the threshold and top their neighbours.

    Their sign is one that the model allows, and the mask does not hide them.
    """
    signs = filters.model.signs
    strength = np.abs(significance) if len(signs) == 2 else signs[0] * significance
    pixels = np.flatnonzero(strength > threshold)

    neighbours = healpy.get_all_neighbours(filters.nside_of(index), pixels)
    is_topped = (strength[neighbours] <= strength[pixels]) | (neighbours < 0)
    pixels = pixels[np.all(is_topped, axis=0)]
    return pixels[filters.unmasked_shares(index, pixels) > SMALLEST_PEAK_SHARE]


def make_peaks(
    filters: Filters, index: int, pixels: Indices, significances: Real, scores: Real
) -> list[Peak]:
    """The peaks at these pixels of one filter's map. The arrays have a value for each."""
    directions = pixel_directions(filters.nside_of(index), pixels)
    shares = filters.unmasked_shares(index, pixels)
    overlaps = filters.foreground_overlaps(index, pixels)
    return [
        Peak(
            filter=index,
            pixel=int(pixel),
            direction=directions[row],
            significance=float(significances[row]),
            unmasked_share=float(shares[row]),
            score=float(scores[row]),
            foreground_overlaps=overlaps[row],
        )
        for row, pixel in enumerate(pixels)
    ]


def group_peaks(
    filters: Filters, ranked: Sequence[Peak], passes: Callable[[Peak, float], bool]
) -> list[Feature]:
    """Each peak joins an earlier feature, starts its own, or is a side lobe and is forgotten.

    `passes` says whether a peak would count at a lower height in σ: without the lift that earlier
    features give it.
    """
    features: list[Feature] = []
    indices = np.empty(0, int)
    directions = np.empty((0, 3))
    significances = np.empty(0)
    for peak in ranked:
        angles = separation(directions, peak.direction)
        correlations = filters.correlation(indices, peak.filter, angles)
        aligned = significances * np.sign(peak.significance)
        resemblance = correlations * np.sign(aligned)
        stronger = [feature.peak for feature in features]
        lift = float(_through_foregrounds(correlations, stronger, peak) @ aligned)

        if features and resemblance.max() > SAME_FEATURE_CORRELATION:
            features[np.argmax(resemblance)].members.append(peak)
        elif lift < NOTABLE_LIFT or passes(peak, abs(peak.significance) - lift):
            features.append(Feature(filters, peak))
            indices = np.append(indices, peak.filter)
            directions = np.vstack([directions, peak.direction])
            significances = np.append(significances, peak.significance)

        if len(features) > MAX_FEATURES:
            raise InputError(
                f"the {filters.model.name} filters find over {MAX_FEATURES} features, so the map "
                "is far from the model: check the beam, the noise and the mask"
            )
    return features


def room_deg(feature: Feature, limits: Limits, features: Sequence[Feature]) -> float:
    """How wide the limits may be: halfway to a stronger or a strong feature of like size."""
    level = min(abs(feature.peak.significance), STRONG)
    smallest = limits.size_min_deg / LIKE_SIZE_RATIO
    largest = limits.size_max_deg * LIKE_SIZE_RATIO
    distances = [
        feature.distance_deg(other.peak)
        for other in features
        if other is not feature
        and abs(other.peak.significance) >= level
        and smallest <= other.size_deg <= largest
    ]
    return max(min(distances, default=360.0) / 2, feature.size_deg / 2, SMALLEST_ROOM_DEG)


def strong_and_apart(features: Sequence[Feature]) -> list[Feature]:
    """The strong features that no earlier strong one disturbs."""
    strong = [feature for feature in features if abs(feature.peak.significance) >= STRONG]
    return [
        feature
        for index, feature in enumerate(strong)
        if not any(other.disturbs(feature) for other in strong[:index])
    ]
