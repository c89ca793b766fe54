"""What a calibration returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.calibration.settings import CalibrationSettings
from pycore.contract import Description, Result, ScanPoint
from pycore.runtime.storage import stored, stored_as

CALIBRATION = "calibration"
"""Its name among a run's results."""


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


@stored
@dataclass(frozen=True)
class ScanResult:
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
class Recovery:
    """Of one kind of planted signal, by one statistic.

    Attributes
    ----------
    amplitude_name, size_name : str
        What the amplitudes and the sizes are, with their units.
    amplitudes, sizes : ndarray
        Those that were planted.
    values : ndarray
        The statistic, [sky, size, amplitude]. It is negated if its tail is the lower one.
    threshold : float
        A signal is detected if its value is above this.
    places : dict
        For each parameter, and each sky with a random truth, the posterior probability of lying
        below the truth.
    """

    amplitude_name: str
    amplitudes: Real
    size_name: str
    sizes: Real
    values: Real = field(repr=False)
    threshold: float
    places: dict[str, Real] = field(repr=False)

    @property
    def detected(self) -> Real:
        """The fraction of the skies in which the signal was detected, [size, amplitude]."""
        return (self.values > self.threshold).mean(axis=0)

    def covered(self, parameter: str, level: float) -> float:
        """The fraction of the skies whose central interval holds the truth.

        Parameters
        ----------
        parameter : str
            A key of `places`.
        level : float
            The probability within the interval, such as 0.95.
        """
        return float((abs(self.places[parameter] - 0.5) <= level / 2).mean())


@stored
class UsedMap(NamedTuple):
    """One of your own simulations, or its noise.

    Attributes
    ----------
    name : str
        Its file, or its place in a script's sequence.
    sha256 : str
        Of that file, or of that array.
    """

    name: str
    sha256: str


@stored
class MeanPower(NamedTuple):
    """Your own simulations' power in a band of multipoles.

    Attributes
    ----------
    first, last : int
        Its lowest and highest multipole.
    ratio : float
        Their mean, over that of skies drawn from the map's spectrum, beam and noise.
    """

    first: int
    last: int
    ratio: float


@stored
@dataclass(frozen=True)
class UsedSimulations:
    """The null skies that you supplied.

    Attributes
    ----------
    cmb : list of UsedMap
        One for each null sky, in order.
    noise : list of UsedMap
        Those that were added, in turn. It is empty if `cmb` holds both.
    mean_power : list of MeanPower
        For each band.
    notes : list of str
        Sentences on what was done to them.
    caveats : list of str
        A sentence for each doubt that was too slight to refuse them.
    """

    cmb: list[UsedMap] = field(repr=False)
    noise: list[UsedMap] = field(repr=False)
    mean_power: list[MeanPower]
    notes: list[str]
    caveats: list[str]


@stored
@dataclass(frozen=True, repr=False)
class CalibrationResult(Result):
    """The map among isotropic skies.

    Attributes
    ----------
    settings : CalibrationSettings
        Those that it ran with, but for `simulations`.
    statistics : dict of StatisticResult
        By name. The points of a scan are not among them.
    joint : PValue
        For the most unusual of the statistics and scans, allowing for having tried them all.
    recoveries : dict of Recovery
        By the statistic's name. It is empty unless `settings.inject` was given.
    data_sha256 : str or None
        Of the analysed map that the p-values belong to. None in results of format 1.
    scans : dict of ScanResult
        By name.
    simulations : UsedSimulations or None
        None if pycore drew the null skies.
    """

    settings: CalibrationSettings
    statistics: dict[str, StatisticResult]
    joint: PValue
    recoveries: dict[str, Recovery]
    data_sha256: str | None = None
    scans: dict[str, ScanResult] = field(default_factory=dict)
    simulations: UsedSimulations | None = None

    @property
    def descriptions(self) -> list[Description]:
        """One for each test: each statistic, and then each scan."""
        return [each.description for each in self._tests]

    @property
    def skies(self) -> int:
        """The number of null skies."""
        return len(self._tests[0].null_values)

    @property
    def _tests(self) -> list[StatisticResult | ScanResult]:
        return [*self.statistics.values(), *self.scans.values()]
