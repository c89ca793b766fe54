"""The steps of every detection: find peaks, rank them, group them, and set first limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import healpy
import numpy as np

from pycore.arrays import Complex
from pycore.sources.detection.features import Feature, Peak, group_peaks
from pycore.sources.grid.filters import Filters
from pycore.sources.model.limits import Limits, widest_radius_deg

# A peak's centre is uncertain by this fraction of its size, or by so many pixels.
CENTRE_ERROR_PER_SIZE = 0.25
CENTRE_ERROR_IN_PIXELS = 1.5


class Extent(NamedTuple):
    """What a feature's peaks span, before the prior and the widest radius cut it."""

    radius_deg: float
    size_min_deg: float
    size_max_deg: float


class Selection(NamedTuple):
    """What a rule makes of one sky."""

    peaks: list[Peak]
    """Those that count."""
    passes: Callable[[Peak, float], bool]
    """Whether a peak would count at this height in σ."""
    extent: Callable[[Feature], Extent]


class PeakRule(Protocol):
    """All that differs between the ways to detect."""

    @property
    def filters(self) -> Filters:
        """Those whose maps it looks at."""

    @property
    def thresholds_by_size(self) -> dict[float, float]:
        """In σ, by size in degrees. It is empty if the rule has none."""

    def select(self, filtered: Complex, min_share: float) -> Selection:
        """The peaks of a sky. Those under `min_share` of F will be dropped as masked."""


@dataclass(frozen=True)
class Detector:
    """A rule, and the share of F under which a peak is masked."""

    rule: PeakRule
    min_share: float

    def is_masked(self, peak: Peak) -> bool:
        """Whether the mask leaves it too little of F."""
        return peak.unmasked_share < self.min_share

    def detect(self, filtered: Complex) -> dict[Feature, Limits | None]:
        """The features, best first, with their first limits, or None if the prior leaves none."""
        selection = self.rule.select(filtered, self.min_share)
        # Masked peaks come last, so that none of them swallows a usable one.
        ranked = sorted(selection.peaks, key=lambda peak: (self.is_masked(peak), -peak.score))
        features = group_peaks(self.rule.filters, ranked, selection.passes)
        return {feature: _first_limits(feature, selection.extent(feature)) for feature in features}


def centre_error_deg(feature: Feature, size_deg: float) -> float:
    """How far from its peak a source of this size may lie."""
    pixel_deg = np.degrees(healpy.nside2resol(feature.filters.nside_of(feature.peak.filter)))
    return max(CENTRE_ERROR_PER_SIZE * size_deg, CENTRE_ERROR_IN_PIXELS * pixel_deg)


def _first_limits(feature: Feature, extent: Extent) -> Limits | None:
    model = feature.filters.model
    size_min, size_max = model.sizes_within_prior(extent.size_min_deg, extent.size_max_deg)
    if size_min >= size_max:
        return None
    radius = min(extent.radius_deg, widest_radius_deg(size_min))
    return Limits(*feature.position, float(radius), size_min, size_max)
