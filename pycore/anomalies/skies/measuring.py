"""Several measures of the same maps."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from pycore.anomalies.measure import Measure
from pycore.arrays import Floats, Real
from pycore.sky.averaging import child_pixels
from pycore.sky.instrument import Instrument


class MeasureSet:
    """Measures that each see an instrument's maps, or their average in one step.

    Attributes
    ----------
    statistics, scan_points : tuple of Description
        Those of each measure in turn.
    """

    def __init__(self, measures: Sequence[Measure], instrument: Instrument) -> None:
        self._measures = measures
        described = [each for measure in measures for each in measure.descriptions]
        self.statistics = tuple(each for each in described if each.scan is None)
        self.scan_points = tuple(each for each in described if each.scan is not None)

        by_nside = {measure.instrument.nside: measure.instrument for measure in measures}
        if max(by_nside) > instrument.nside:
            raise ValueError("a measure needs finer maps than the instrument's")
        self._averages = {
            nside: _averaging_matrix(instrument, coarse)
            for nside, coarse in by_nside.items()
            if nside < instrument.nside
        }

    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        """[sky, number]: the statistics, and then any scans' points, of `maps` [sky, pixel]."""
        averaged = {
            nside: np.array([matrix @ pixels for pixels in maps])
            for nside, matrix in self._averages.items()
        }
        statistics = []
        points = []
        for measure in self._measures:
            values = measure.measure_maps(averaged.get(measure.instrument.nside, maps), scans=scans)
            count = sum(each.scan is None for each in measure.descriptions)
            statistics.append(values[:, :count])
            points.append(values[:, count:])
        return np.hstack(statistics + points)


def _averaging_matrix(fine: Instrument, coarse: Instrument) -> csr_array:
    """`averaging.Averager` as [coarse pixel, fine pixel] in single precision, which is faster."""
    children = child_pixels(fine.nside, coarse.nside)
    used = fine.mask[children] & coarse.mask[:, None]
    counts = used.sum(axis=1)
    weights = (1 / np.repeat(counts, counts)).astype(np.float32)
    starts = np.r_[0, np.cumsum(counts)].astype(children.dtype)
    return csr_array((weights, children[used], starts), shape=(coarse.mask.size, fine.mask.size))
