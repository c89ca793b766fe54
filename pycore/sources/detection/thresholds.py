"""Thresholds recalibrated on null skies of the user's own observation."""

from collections.abc import Sequence

import numpy as np

from pycore.arrays import Real
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.detection.features import local_maxima
from pycore.sources.grid.filters import FilterBank
from pycore.sources.settings import ThresholdSettings

LOWEST_THRESHOLD = 2.0


def recalibrate(
    inverse: InverseCovariance,
    banks: Sequence[FilterBank],
    settings: ThresholdSettings,
    *,
    min_share: float,
    seed: int,
) -> list[Real]:
    """For each bank, the thresholds that a null sky passes `false_per_size` times at each size, before merging."""

    def peak_heights(sky: NullSky) -> list[list[Real]]:
        filtered = sky.filtered(inverse)
        return [_heights(bank, bank.significance(filtered), min_share) for bank in banks]

    skies = NullSkies(inverse.instrument, seed, "thresholds").each(
        peak_heights, settings.skies, key="peaks", label="Null skies for the thresholds"
    )
    allowed = int(settings.false_per_size * settings.skies)

    def threshold(heights: Sequence[Real]) -> float:
        falling = np.sort(np.concatenate(heights))[::-1]
        return float(falling[allowed]) if falling.size > allowed else LOWEST_THRESHOLD

    return [
        np.array([threshold(size) for size in zip(*bank, strict=True)])
        for bank in zip(*skies, strict=True)
    ]


def _heights(bank: FilterBank, significance: Real, min_share: float) -> list[Real]:
    heights = []
    for index, values in enumerate(significance):
        pixels = local_maxima(bank, index, values, LOWEST_THRESHOLD)
        heights.append(
            np.abs(
                values[
                    pixels[
                        bank.variance[index, pixels] >= min_share * bank.unmasked_variance[index]
                    ]
                ]
            )
        )
    return heights
