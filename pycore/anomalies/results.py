"""What the analysis of the classic anomalies returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pycore.anomalies.explanations.results import Explanations
from pycore.anomalies.settings import AnomalySettings
from pycore.arrays import Floats, Real
from pycore.contract import Description, Result
from pycore.runtime.storage import stored
from pycore.significance.results import PValue, ScanCurve
from pycore.simulations.results import UsedSimulations

# A result keeps the values of the first so many null skies. Its p-values rest on them all.
MOST_KEPT_SKIES = 100_000
# The median, and the ends of the central 68% and 95%.
BAND_LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)


@stored
@dataclass(frozen=True)
class AnomalyScan(ScanCurve):
    """One statistic at many values of its cut.

    Attributes
    ----------
    description : Description
        That of the point where the map stands out most.
    cuts : ndarray
        The cut's values, in rising order.
    values : ndarray
        The statistic on the map, at each cut.
    null_bands : ndarray
        The null skies' 2.5, 16, 50, 84 and 97.5% quantiles, [level, cut].
    local : list of PValue
        At each cut, as if no other had been tried.
    p : PValue
        Allowing for the scan: how often a null sky stands out as much at any cut.
    directions : ndarray or None
        If the cuts number directions: each one's Galactic longitude and latitude in degrees.
    """

    description: Description
    cuts: Real = field(repr=False)
    values: Real = field(repr=False)
    null_bands: Real = field(repr=False)
    local: list[PValue] = field(repr=False)
    p: PValue
    directions: Real | None = field(default=None, repr=False)


@stored
@dataclass(frozen=True)
class Anomaly:
    """One statistic, on the map and among the null skies.

    Attributes
    ----------
    description : Description
        What it is, and which tail is the anomalous one.
    value : float
        On the map.
    p : PValue
        At the cut of the settings, as if that had been chosen before the map was seen.
    null_values : ndarray
        On the first 100,000 null skies, in single precision.
    null_band : ndarray
        All the null skies' 2.5, 16, 50, 84 and 97.5% quantiles.
    direction : (float, float) or None
        Galactic longitude and latitude in degrees, if it has one.
    scan : AnomalyScan or None
        Over its cut, if it has one and scans were asked for.
    """

    description: Description
    value: float
    p: PValue
    null_values: Floats = field(repr=False)
    null_band: Real = field(repr=False)
    direction: tuple[float, float] | None = None
    scan: AnomalyScan | None = None


@stored
class BeatenInAll(NamedTuple):
    """The null skies that beat the map in several statistics at once.

    Their fraction is no p-value: with four independent statistics, its median on isotropic skies
    is 0.025.

    Attributes
    ----------
    statistics : tuple of str
        Their names.
    sky_count : int
        The skies that do at least as well as the map in every one.
    fraction : float
        That count, over the number of null skies.
    interval95 : (float, float)
        The fraction's 95% interval.
    """

    statistics: tuple[str, ...]
    sky_count: int
    fraction: float
    interval95: tuple[float, float]


@stored
@dataclass(frozen=True, repr=False)
class AnomalyResult(Result):
    """The classic anomalies of a map.

    Attributes
    ----------
    settings : AnomalySettings
        Those that it ran with, but for `simulations`.
    skies : int
        The number of null skies.
    statistics : dict of Anomaly
        By name. There is at least one.
    skipped : dict of str
        For each statistic that the map does not allow, a sentence that says why.
    joint : PValue
        For the most unusual of the statistics at their fixed cuts, allowing for having tried all.
    joint_with_scans : PValue or None
        The same, with each scan in place of its fixed cut. None if nothing was scanned.
    scanned_skies : int
        The first so many null skies serve the scans and `joint_with_scans`. Zero if there is none.
    correlations : ndarray
        Spearman's, of the values on the first 100,000 null skies, in the order of `statistics`.
    beaten_in_all : BeatenInAll or None
        None if fewer than two of its statistics were measured.
    details : dict
        Arrays for the figures, such as the correlation function and its null band.
    explanations : Explanations
        The same tests, allowing for what each of the run's other analyses fits.
    simulations : UsedSimulations or None
        None if pycore drew the null skies.
    caveats : list of str
        Sentences that change how its numbers may be read.
    """

    settings: AnomalySettings
    skies: int
    statistics: dict[str, Anomaly]
    skipped: dict[str, str]
    joint: PValue
    joint_with_scans: PValue | None
    scanned_skies: int
    correlations: Real
    beaten_in_all: BeatenInAll | None
    details: dict[str, Any] = field(default_factory=dict)
    explanations: Explanations = field(default_factory=Explanations)
    simulations: UsedSimulations | None = None
    caveats: list[str] = field(default_factory=list)
