"""The loop over null skies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycore.anomalies.measure import Measure
from pycore.anomalies.skies.measuring import MeasureSet
from pycore.anomalies.skies.provider import BulkSkies
from pycore.arrays import Single
from pycore.runtime import ranks


class Measured(NamedTuple):
    statistics: Single
    scan_points: Single


def measure_skies(
    measures: Sequence[Measure], skies: BulkSkies, count: int, *, scanned: int, key: str, label: str
) -> Measured:
    together = MeasureSet(measures, skies.instrument)

    def task(numbers: range) -> Single:
        return np.vstack([together.measure_maps(maps) for maps in skies.blocks(numbers)], dtype="f4")

    values = np.vstack(ranks.map_tasks(task, ranks.batches(range(count), 256), label=label))
    width = len(together.statistics)
    return Measured(values[:, :width], values[:scanned, width:])
