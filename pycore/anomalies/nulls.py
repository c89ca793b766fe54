"""The values on the map and on its null skies, which are pycore's or the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pycore.anomalies.joint import Columns
from pycore.anomalies.request import Supplied
from pycore.anomalies.settings import MOST_SCANNED_SKIES, AnomalySettings
from pycore.anomalies.skies import BulkSkies, Measured, MeasureSet, measure_skies
from pycore.anomalies.statistics import Statistics
from pycore.arrays import Real, read_only
from pycore.contract import SkyView
from pycore.errors import ConvergenceError
from pycore.runtime import ranks
from pycore.runtime.identity import fingerprint
from pycore.simulations.measuring import mean_of_others, measure_simulations
from pycore.simulations.results import UsedSimulations
from pycore.sky.instrument import Instrument, instrument_fields, once_per_instrument
from pycore.sky.observation import Observation

# Enough for the 95% band of a figure.
SKIES_FOR_BANDS = 512
SKIES_IN_TASK = 128


@dataclass(frozen=True)
class Comparison:
    """The map beside its null skies.

    Attributes
    ----------
    statistics, scan_points : Columns
        The points have only the first skies.
    null_curves : ndarray
        `Statistics.curves` of the first null skies.
    values_of : callable
        From another screened sky to its values [statistic]. Every MPI rank calls it.
    simulations : UsedSimulations or None
        None if pycore drew the skies.
    """

    statistics: Columns
    scan_points: Columns
    null_curves: Real
    values_of: Callable[[Observation], Real]
    simulations: UsedSimulations | None = None


def among_drawn(statistics: Statistics, settings: AnomalySettings, seed: int) -> Comparison:
    """Every MPI rank calls it."""
    together = MeasureSet(statistics.measures, statistics.instrument)
    width = len(together.statistics)
    values = _measure_map(statistics, statistics.observation, scans=True)
    skies = statistics.null_skies(statistics.instrument)
    nulls = _shared_values(statistics, skies, settings, seed)
    count = min(settings.drawn_skies, SKIES_FOR_BANDS)
    return Comparison(
        statistics=_checked(Columns(together.statistics, values[:width], nulls.statistics)),
        scan_points=_checked(Columns(together.scan_points, values[width:], nulls.scan_points)),
        null_curves=_drawn_curves(statistics, count),
        values_of=partial(plain_values, statistics),
    )


def plain_values(statistics: Statistics, observation: Observation) -> Real:
    """[statistic] of a screened sky, to compare with skies that pycore draws. All ranks call it."""
    return _measure_map(statistics, observation, scans=False)


def _measure_map(statistics: Statistics, observation: Observation, *, scans: bool) -> Real:
    together = MeasureSet(statistics.measures, statistics.instrument)

    def measure() -> Real:
        return together.measure_maps(statistics.map_of(observation).pixels[None], scans=scans)[0]

    return ranks.on_root(measure)


@once_per_instrument
def _latest_values(instrument: Instrument) -> dict[str, Measured]:
    """Empty, or those of one analysis, by the fingerprint of all that fixes them."""
    return {}


def _shared_values(
    statistics: Statistics, skies: BulkSkies, settings: AnomalySettings, seed: int
) -> Measured:
    """Maps that are seen alike have the same null skies, so a loop over maps draws them once."""
    count = settings.drawn_skies

    def measure() -> Measured:
        return measure_skies(
            statistics.measures,
            skies,
            count,
            scanned=MOST_SCANNED_SKIES,
            key=f"nulls-{statistics.key}",
            label="Anomalies: batches of null skies",
        )

    if settings.own:  # a user's function may depend on anything
        return measure()

    fixed = settings.model_dump(exclude=set(settings.FREE_ON_RESUME))
    key = fingerprint({**instrument_fields(skies.instrument), **fixed, "skies": (seed, count)})
    latest = _latest_values(statistics.instrument)
    # A rank that has worked alone may hold values that the others lack.
    if not all(ranks.from_each(key in latest)):
        latest.clear()
        latest[key] = Measured(*map(read_only, measure()))
    return latest[key]


def _drawn_curves(statistics: Statistics, count: int) -> Real:
    instrument = statistics.curves_instrument
    if instrument is None:
        return np.zeros((count, 0))
    skies = statistics.null_skies(instrument)
    parts = ranks.map_tasks(
        lambda numbers: np.vstack([statistics.curves(maps) for maps in skies.blocks(numbers)]),
        ranks.batches(range(count), SKIES_IN_TASK),
        label=None,
    )
    return np.vstack(parts)


def among_simulations(statistics: Statistics, supplied: Supplied) -> Comparison:
    """Every MPI rank calls it."""
    simulations = supplied.simulations
    measuring = _Measuring(statistics)
    values, nulls, used = measure_simulations(
        measuring, supplied.observation, simulations, "Anomalies"
    )
    described = statistics.descriptions
    whole = _checked(Columns(described, values, nulls.astype(np.float32)))
    is_fixed = np.array([each.scan is None for each in described])

    def values_of(observation: Observation) -> Real:
        means = partial(mean_of_others, simulations.noise_count)
        return ranks.on_root(lambda: measuring.in_place_of_map(observation, means)[is_fixed])

    return Comparison(
        statistics=whole.only([each.name for each in described if each.scan is None]),
        scan_points=whole.only([each.name for each in described if each.scan is not None]),
        null_curves=ranks.on_root(measuring.null_curves),
        values_of=values_of,
        simulations=used,
    )


class _Measuring:
    """What `measure_simulations` needs. A sky is reduced for each measure, and then to curves."""

    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._measures = statistics.measures
        self._reduced: Sequence[Real] = ()  # of the map and each simulation, on rank 0
        self.observation = statistics.observation
        self.view = statistics.view
        self.key = statistics.key

    def reduce(self, skies: Sequence[SkyView]) -> list[Real]:
        return self._reduce([self._statistics.averaged(sky) for sky in skies])

    def reduce_map(self) -> list[Real]:
        return self._reduce([self._statistics.map_of(self.observation)])

    def values_among(self, reduced: Sequence[Real], mean_of_others: Callable[[Real], Real]) -> Real:
        self._reduced = reduced
        return self._values(reduced, mean_of_others)

    def in_place_of_map(self, sky: Observation, mean_of_others: Callable[[Real], Real]) -> Real:
        """[description] of another screened sky, with the simulations' mean fields."""
        pairs = zip(self._reduce([self._statistics.map_of(sky)]), self._reduced, strict=True)
        return self._values([np.vstack([own, all_[1:]]) for own, all_ in pairs], mean_of_others)[0]

    def null_curves(self) -> Real:
        return self._reduced[-1][1:]

    def _reduce(self, skies: Sequence[SkyView]) -> list[Real]:
        curves = np.zeros((len(skies), 0))
        if instrument := self._statistics.curves_instrument:
            curves = self._statistics.curves(np.array([sky.pixels_at(instrument) for sky in skies]))
        return [*(measure.reduce_block(skies) for measure in self._measures), curves]

    def _values(self, reduced: Sequence[Real], mean_of_others: Callable[[Real], Real]) -> Real:
        pairs = zip(self._measures, reduced, strict=False)
        return np.hstack([measure.values_among(own, mean_of_others) for measure, own in pairs])


def _checked(columns: Columns) -> Columns:
    is_finite = np.isfinite(columns.values) & np.isfinite(columns.null_values).all(axis=0)
    if not is_finite.all():
        name = columns.descriptions[int(np.argmin(is_finite))].name
        raise ConvergenceError(f"anomalies: {name} is not finite on the map or on a null sky")
    return columns
