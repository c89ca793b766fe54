"""The two ways to a null sky's values: by its map, or straight from their joint distribution."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycore.anomalies.large_angle.direct import PILOT_SKIES, direct_draws
from pycore.anomalies.large_angle.measure import LargeAngles
from pycore.anomalies.measure import Measure
from pycore.anomalies.skies.measuring import MeasureSet
from pycore.anomalies.skies.provider import BulkSkies
from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.sky.template_fit import fit_weights

# So many skies always have maps, which cost about as much as to prepare the direct draws. The way
# then depends on a sky's number, and not on the length of the run.
SKIES_WITH_MAPS = 10_000
DIRECT_BLOCK_LENGTH = 256


class Method(NamedTuple):
    """One way to the values.

    Attributes
    ----------
    block_length : int
        So many skies share their work.
    values : callable
        From the skies' numbers, and whether to scan them, to [sky, number].
    """

    block_length: int
    values: Callable[[range, bool], Real]


class Methods:
    """The way to take for each sky.

    Attributes
    ----------
    together : MeasureSet
        It gives the order of the values.
    """

    def __init__(self, measures: Sequence[Measure], skies: BulkSkies) -> None:
        self.together = MeasureSet(measures, skies.instrument)
        self._measures = measures
        self._skies = skies

    def for_first_of(self, numbers: range) -> tuple[Method, range]:
        """The first sky's method, and those of the skies that share it. Every MPI rank calls it."""
        by_maps = Method(self._skies.block_length, self._values_of_maps)
        if numbers.start < SKIES_WITH_MAPS:
            return by_maps, numbers[: SKIES_WITH_MAPS - numbers.start]
        return self._direct or by_maps, numbers

    def _values_of_maps(self, numbers: range, scans: bool) -> Real:
        blocks = self._skies.blocks(numbers)
        return np.vstack([self.together.measure_maps(maps, scans=scans) for maps in blocks])

    @cached_property
    def _direct(self) -> Method | None:
        """None unless the large angles alone are measured, on the isotropic skies as drawn."""
        skies = self._skies
        measure, *others = self._measures
        if others or skies.change or not isinstance(measure, LargeAngles):
            return None
        if measure.instrument.nside != skies.instrument.nside:
            return None
        pilot = skies.blocks(range(PILOT_SKIES))
        draws = direct_draws(measure, fit_weights(skies.instrument), pilot)
        if draws is None:
            return None

        def values(numbers: range, scans: bool) -> Real:
            blocks = ranks.batches(numbers, DIRECT_BLOCK_LENGTH)
            normals = (skies.normals(block, draws.size) for block in blocks)
            return np.vstack([draws.measure_normals(each, scans=scans) for each in normals])

        return Method(DIRECT_BLOCK_LENGTH, values)
