"""A peak counts if it passes its filter's threshold (Feeney et al. 2013, section IV)."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.detection.detector import (
    CENTRE_ERROR_PER_SIZE,
    Extent,
    Selection,
    centre_error_deg,
)
from pycore.sources.detection.features import Feature, Peak, local_maxima, make_peaks
from pycore.sources.grid.evidence_grid import SearchGrids
from pycore.sources.grid.filters import FilterBank, filter_bank
from pycore.sources.settings import SearchSettings, ThresholdSettings

# In σ. No threshold is recalibrated to less.
LOWEST_THRESHOLD = 2.0


@dataclass(frozen=True)
class ThresholdRule:
    """A `PeakRule` that ranks peaks by their height. Each filter has a threshold in σ."""

    filters: FilterBank
    thresholds: Real

    @property
    def thresholds_by_size(self) -> dict[float, float]:
        """As in `PeakRule`."""
        return dict(zip(self.filters.sizes_deg.tolist(), self.thresholds.tolist(), strict=True))

    def select(self, filtered: Complex, min_share: float) -> Selection:
        """As in `PeakRule`."""
        significance = self.filters.significance(filtered)
        peaks = []
        for index, threshold in enumerate(self.thresholds):
            pixels = local_maxima(self.filters, index, significance[index], threshold)
            values = significance[index, pixels]
            peaks += make_peaks(self.filters, index, pixels, values, scores=np.abs(values))
        return Selection(peaks, self._passes, functools.partial(self._extent, significance))

    def _passes(self, peak: Peak, height: float) -> bool:
        return height > self.thresholds[peak.filter]

    def _extent(self, significance: Real, feature: Feature) -> Extent:
        """That of Feeney et al. 2013, section IV.3, widened to hold the merged peaks."""
        peak = feature.peak
        passed = np.sign(peak.significance) * significance[:, peak.pixel] > self.thresholds
        first = peak.filter
        while first > 0 and passed[first - 1]:
            first -= 1
        last = peak.filter
        while last + 1 < passed.size and passed[last + 1]:
            last += 1
        indices = [first, last, *(member.filter for member in feature.members)]

        # The sizes reach to the next filter on each side, or past the last to the prior's end.
        sizes = self.filters.sizes_deg
        smallest, largest = self.filters.model.size_range_deg
        size_min = [smallest, *sizes][min(indices)]
        size_max = [*sizes, largest][max(indices) + 1]

        reaches = [
            feature.distance_deg(member) + CENTRE_ERROR_PER_SIZE * sizes[member.filter]
            for member in feature.near_members()
        ]
        radius = max([centre_error_deg(feature, min(size_max, largest)), *reaches])
        return Extent(radius, size_min, size_max)


def threshold_rules(grids: SearchGrids, settings: SearchSettings) -> list[ThresholdRule]:
    """For each model, with its own thresholds or recalibrated ones. Every MPI rank calls it."""
    instrument = grids.inverse.instrument
    banks = [filter_bank(instrument, model, grids.shares[model.name]) for model in grids.models]
    if settings.recalibrate is None:
        thresholds = [np.array([*model.thresholds_by_size.values()]) for model in grids.models]
    else:
        thresholds = recalibrate(
            grids.inverse,
            banks,
            settings.recalibrate,
            min_share=settings.min_unmasked_share,
            seed=grids.seed,
        )
    return [ThresholdRule(*each) for each in zip(banks, thresholds, strict=True)]


def recalibrate(
    inverse: InverseCovariance,
    banks: Sequence[FilterBank],
    settings: ThresholdSettings,
    *,
    min_share: float,
    seed: int,
) -> list[Real]:
    """For each bank, the thresholds that a null sky passes `false_per_size` times at each size.

    Peaks are counted before they are merged. Every MPI rank calls it.
    """

    def peak_heights(sky: NullSky) -> list[list[Real]]:
        filtered = sky.filtered(inverse)
        return [_peak_heights(bank, filtered, min_share) for bank in banks]

    by_sky = NullSkies(inverse.instrument, seed, "thresholds").each(
        peak_heights, settings.skies, key="peaks", label="Null skies for the thresholds"
    )
    false_alarms = int(settings.false_per_size * settings.skies)

    def threshold(heights: Sequence[Real]) -> float:
        falling = np.sort(np.concatenate(heights))[::-1]
        return float(falling[false_alarms]) if falling.size > false_alarms else LOWEST_THRESHOLD

    return [
        np.array([threshold(at_size) for at_size in zip(*of_bank, strict=True)])
        for of_bank in zip(*by_sky, strict=True)
    ]


def _peak_heights(bank: FilterBank, filtered: Complex, min_share: float) -> list[Real]:
    """For each filter, those of the peaks that are not masked."""
    heights = []
    for index, significance in enumerate(bank.significance(filtered)):
        pixels = local_maxima(bank, index, significance, LOWEST_THRESHOLD)
        unmasked = pixels[bank.unmasked_shares(index, pixels) >= min_share]
        heights.append(np.abs(significance[unmasked]))
    return heights
