"""Thresholds recalibrated on null skies of the user's own observation."""

from collections.abc import Sequence

import numpy as np

from pycore.arrays import Real
from pycore.config.sources import ThresholdSettings
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.streams import stream
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.null_skies import filter_null_sky
from pycore.sky.simulate import draw_sky
from pycore.sources.detection import local_maxima
from pycore.sources.filters import FilterBank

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

    def peak_heights(index: int) -> list[list[Real]]:
        filtered = filter_null_sky(inverse, draw_sky(inverse.observation, stream(seed, "thresholds", index))[0])
        return [_heights(bank, bank.significance(filtered), min_share) for bank in banks]

    skies = ranks.map_tasks(
        lambda index: remembered(f"peaks-{index}", lambda: peak_heights(index)),
        range(settings.skies),
        label="Null skies for the thresholds",
    )
    allowed = int(settings.false_per_size * settings.skies)

    def threshold(heights: Sequence[Real]) -> float:
        falling = np.sort(np.concatenate(heights))[::-1]
        return float(falling[allowed]) if falling.size > allowed else LOWEST_THRESHOLD

    return [np.array([threshold(size) for size in zip(*bank, strict=True)]) for bank in zip(*skies, strict=True)]


def _heights(bank: FilterBank, significance: Real, min_share: float) -> list[Real]:
    heights = []
    for index, values in enumerate(significance):
        pixels = local_maxima(bank, index, values, LOWEST_THRESHOLD)
        heights.append(
            np.abs(values[pixels[bank.variance[index, pixels] >= min_share * bank.unmasked_variance[index]]])
        )
    return heights
