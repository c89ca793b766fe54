"""The map among null skies, by one statistic or one scan."""

from dataclasses import dataclass, field

import numpy as np

from pycore.arrays import Real
from pycore.contract import Description, ScanPoint
from pycore.runtime.storage import stored, stored_as


@stored
@dataclass(frozen=True)
class PValue:
    """The chance that an isotropic sky does at least as well as the map.

    Attributes
    ----------
    value : float
        (exceeding + 1)/(skies + 1).
    interval95 : (float, float)
        Its 95% interval, from the finite number of skies.
    exceeding : int
        The null skies that did at least as well as the map.
    """

    value: float
    interval95: tuple[float, float]
    exceeding: int


@stored_as("Statistic")
@dataclass(frozen=True)
class StatisticResult:
    """One statistic, on the map and on the null skies.

    Attributes
    ----------
    description : Description
        What it is.
    value : float
        On the map.
    null_values : ndarray
        On each null sky.
    p : PValue
        Of `value` among them.
    """

    description: Description
    value: float
    null_values: Real = field(repr=False)
    p: PValue


class ScanCurve:
    """The map's side of a scan, whatever a result keeps of the null skies."""

    description: Description
    cuts: Real
    local: list[PValue]

    @property
    def point(self) -> ScanPoint:
        """The scan's name and title, and the cut where the map stands out most."""
        assert self.description.scan is not None
        return self.description.scan

    @property
    def best(self) -> int:
        """The index of that cut."""
        return int(np.searchsorted(self.cuts, self.point.value))

    @property
    def local_p_values(self) -> Real:
        """The values of `local`."""
        return np.array([each.value for each in self.local])


@stored
@dataclass(frozen=True)
class ScanResult(ScanCurve):
    """One statistic at many values of a cut, on the map and on the null skies.

    Attributes
    ----------
    description : Description
        That of the point where the map stands out most.
    cuts : ndarray
        The cut's values, in rising order.
    values : ndarray
        The statistic on the map, at each cut.
    null_values : ndarray
        On the null skies, [sky, cut].
    local : list of PValue
        At each cut, as if no other had been tried.
    null_least_p_values : ndarray
        Each null sky's least local p-value.
    p : PValue
        Allowing for the scan: how often a null sky stands out as much at any cut.
    """

    description: Description
    cuts: Real = field(repr=False)
    values: Real = field(repr=False)
    null_values: Real = field(repr=False)
    local: list[PValue] = field(repr=False)
    null_least_p_values: Real = field(repr=False)
    p: PValue
