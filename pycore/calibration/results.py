"""What a calibration returns."""

from dataclasses import dataclass, field
from typing import Literal

from pycore.arrays import Real
from pycore.config.bianchi import BianchiSettings
from pycore.config.calibration import CalibrationSettings
from pycore.config.dipole import DipoleSettings
from pycore.runtime.storage import stored
from pycore.sources.models import SourceModel

Analysis = Literal["sources", "dipole", "bianchi"]


@stored
@dataclass(frozen=True)
class Description:
    name: str
    analysis: Analysis
    title: str
    quantity: str
    method: str
    """How it is computed, and how that differs from the analysis."""
    stands_for: tuple[str, ...]
    """Keys of summary.json."""


@stored
@dataclass(frozen=True)
class PValue:
    value: float
    interval95: tuple[float, float]
    """From the finite number of skies."""
    exceeding: int
    """The null skies that did at least as well as the data."""


@stored
@dataclass(frozen=True)
class Statistic:
    description: Description
    value: float
    null_values: Real = field(repr=False)
    p: PValue


@stored
@dataclass(frozen=True)
class Recovery:
    """Of one kind of planted signal, by one statistic."""

    amplitude_name: str
    amplitudes: Real
    size_name: str
    sizes: Real
    values: Real = field(repr=False)
    """The statistic, [sky, size, amplitude]."""
    threshold: float
    places: dict[str, Real] = field(repr=False)
    """For each parameter, the share of its posterior below the truth, on each sky with a random truth."""

    @property
    def detected(self) -> Real:
        """The share of the skies, [size, amplitude]."""
        return (self.values > self.threshold).mean(axis=0)

    def covered(self, parameter: str, level: float) -> float:
        """The share of the skies whose central interval of this level holds the truth."""
        return float((abs(self.places[parameter] - 0.5) <= level / 2).mean())


@stored
@dataclass(frozen=True)
class Searched:
    """The map and the searches that the p-values belong to."""

    data_sha256: str
    sources: tuple[SourceModel, ...]
    dipole: DipoleSettings | None
    bianchi: BianchiSettings | None


@stored
@dataclass(frozen=True)
class CalibrationResult:
    settings: CalibrationSettings
    statistics: dict[str, Statistic]
    joint: PValue
    recoveries: dict[str, Recovery]
    searched: Searched | None = field(default=None, repr=False)
    """None in results of format 1."""
