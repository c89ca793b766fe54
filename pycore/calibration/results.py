"""What a calibration returns."""

from dataclasses import dataclass, field

from pycore.arrays import Real
from pycore.calibration.settings import CalibrationSettings
from pycore.contract import Description, Result
from pycore.runtime.storage import stored
from pycore.significance.results import PValue, ScanResult, StatisticResult
from pycore.simulations.results import UsedSimulations

CALIBRATION = "calibration"
"""Its name among a run's results."""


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
