"""Several measures of the same maps."""

from collections.abc import Sequence

import numpy as np

from pycore.anomalies.measure import Measure
from pycore.arrays import Floats, Real
from pycore.sky.averaging import Averager
from pycore.sky.instrument import Instrument


class MeasureSet:
    def __init__(self, measures: Sequence[Measure], instrument: Instrument) -> None:
        self._measures = measures
        described = [each for measure in measures for each in measure.descriptions]
        self.statistics = tuple(each for each in described if each.scan is None)
        self.scan_points = tuple(each for each in described if each.scan is not None)
        coarser = {measure.instrument.nside for measure in measures} - {instrument.nside}
        self._averagers = {nside: Averager(instrument, nside) for nside in coarser}

    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        statistics = []
        points = []
        for measure in self._measures:
            average = self._averagers.get(measure.instrument.nside)
            seen = np.array([average(each) for each in maps], maps.dtype) if average else maps
            values = measure.measure_maps(seen, scans=scans)
            count = sum(each.scan is None for each in measure.descriptions)
            statistics.append(values[:, :count])
            points.append(values[:, count:])
        return np.hstack(statistics + points)
