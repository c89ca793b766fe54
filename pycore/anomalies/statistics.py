"""The statistics that the settings ask for, made for one map."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pycore.anomalies.large_angle import measure as large_angle
from pycore.anomalies.large_angle.kinematic import kinematic_quadrupole
from pycore.anomalies.local_variance import LocalVariance, why_skipped
from pycore.anomalies.measure import Measure
from pycore.anomalies.own_statistic import OwnMeasure, own_measures
from pycore.anomalies.settings import ECLIPTIC_NORTH, AnomalySettings
from pycore.anomalies.skies import BulkSkies
from pycore.arrays import Floats, Real
from pycore.contract import SkyView, Statistic
from pycore.errors import InputError
from pycore.runtime import ranks
from pycore.runtime.identity import fingerprint
from pycore.sky.cleaning import cleaned
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.marginalised import DipoleFit
from pycore.sky.observation import Observation
from pycore.sky.view import MapView

# No classic statistic is defined on a finer map.
CLASSIC_NSIDE = 128
LOCAL_VARIANCE = "local_variance_dipole"


class Statistics:
    """For a screened observation. Under MPI every rank makes one.

    Attributes
    ----------
    observation : Observation
        The screened one, at up to Nside 512.
    instrument : Instrument
        Its average, of which each measure's own is an average in one step. The null skies are
        drawn with it, so that they are averaged just as the map is.
    measures : list of Measure
        Those that have something to measure.
    descriptions : list of Description
        Those of each measure in turn.
    key : str
        Tells their pieces from those of other statistics.
    skipped : dict
        For each statistic that the map does not allow, a sentence that says why.
    """

    def __init__(
        self, observation: Observation, settings: AnomalySettings, seed: int, *, scans: bool
    ) -> None:
        self.observation = degrade(observation, FINEST_NSIDE)
        self.instrument = _finest_needed(observation, settings).workspace.instrument
        self._seed = seed
        self._has_own = bool(settings.own)
        self._library = self.null_skies(self.instrument)
        self._is_kinematic = settings.kinematic_quadrupole

        own = ranks.on_each(lambda: tried_own(observation, settings, scans=scans))
        made = [*_classic(_classic_instrument(observation, settings), settings, seed, scans), *own]
        self.measures = [measure for measure in made if measure.descriptions]
        self.skipped = {name: why for measure in made for name, why in measure.skipped.items()}
        self.descriptions = [each for measure in self.measures for each in measure.descriptions]
        self.key = ranks.from_root(
            fingerprint({each.name: each.method for each in self.descriptions})
        )
        self._large = next(
            (each for each in self.measures if isinstance(each, large_angle.LargeAngles)), None
        )

    @property
    def scan_directions(self) -> dict[str, Real]:
        """By the name of each scan over directions, its Galactic longitudes and latitudes."""
        if self._large is None:
            return {}
        return {name: np.array(each) for name, each in self._large.scan_directions.items()}

    @property
    def curves_instrument(self) -> Instrument | None:
        """That of the maps which `curves` takes. None if no figure has a band."""
        return self._large.instrument if self._large else None

    def null_skies(self, instrument: Instrument) -> BulkSkies:
        """As it sees them. Only a user's statistic may look at the finest scales."""
        return BulkSkies(instrument, self._seed, "anomalies", finest_scales=self._has_own)

    def view(self, pixels: Real) -> MapView:
        """A map of `observation`'s Nside in µK: masked, and less any fitted templates."""
        sky = cleaned(self.observation.with_data(pixels))
        return MapView(sky.workspace.instrument, sky.data)

    def of_the_map(self, sky: SkyView) -> SkyView:
        """Less the kinematic quadrupole, if that is asked for. No null sky holds one."""
        if not self._is_kinematic:
            return sky
        return MapView(sky.instrument, sky.pixels - kinematic_quadrupole(self.observation))

    def averaged(self, sky: SkyView) -> MapView:
        """As `instrument` sees it, and less the very fit of templates that its null skies lose."""
        # Averaged under a mask, a dipole ceases to be one, and no later fit could remove it.
        if any(each.instrument.nside < sky.instrument.nside for each in self.measures):
            pixels = _dipole_fit(sky.instrument).removed(sky.pixels)
            sky = MapView(sky.instrument, pixels * sky.instrument.mask)
        [pixels] = self._library.cleaned(sky.pixels_at(self.instrument)[None])
        return MapView(self.instrument, pixels)

    def map_of(self, observation: Observation) -> MapView:
        """What is measured of a screened sky that is seen like `observation`."""
        sky = degrade(observation, FINEST_NSIDE)
        return self.averaged(self.of_the_map(MapView(sky.workspace.instrument, sky.data)))

    def curves(self, maps: Floats) -> Real:
        """[sky, number]: what the figures' bands need of these null skies."""
        assert self._large is not None
        return self._large.curves(maps)

    def directions(self) -> dict[str, tuple[float, float]]:
        """The map's Galactic longitude and latitude in degrees, for each statistic that has any."""
        sky = self.map_of(self.observation)
        found = [each.directions(sky.pixels_at(each.instrument)) for each in self.measures]
        return {name: direction for each in found for name, direction in each.items()}

    def details(self, null_curves: Real) -> dict[str, Any]:
        """The arrays for the figures, from the map and the null skies' `curves`."""
        sky = self.map_of(self.observation)
        details: dict[str, Any] = {}
        for measure in self.measures:
            pixels = sky.pixels_at(measure.instrument)
            if isinstance(measure, large_angle.LargeAngles):
                details |= measure.details_among(pixels, null_curves)
            else:
                details |= measure.details(pixels, np.zeros((0, pixels.size)))
        return details

    def for_calibration(self) -> list[Statistic]:
        """The measures, for skies of `observation`'s Nside."""
        return [_Calibrated(self, measure) for measure in self.measures]


def tried_own(
    observation: Observation, settings: AnomalySettings, *, scans: bool
) -> list[OwnMeasure]:
    """The user's statistics, or InputError for one that fails. A rank may call it alone."""
    if not settings.own:
        return []
    own = [each if scans else each.model_copy(update={"scan": None}) for each in settings.own]
    return own_measures(_finest_needed(observation, settings), own)


def foreseen_skips(observation: Observation, settings: AnomalySettings) -> dict[str, str]:
    """Those of `Statistics.skipped` that take no work to find."""
    instrument = _classic_instrument(observation, settings)
    skipped = large_angle.skipped(instrument, settings.statistics, _cuts(settings))
    is_wanted = LOCAL_VARIANCE in settings.statistics
    if is_wanted and (why := why_skipped(instrument, settings.disc_radius_deg)):
        skipped[LOCAL_VARIANCE] = why
    return skipped


def require_some(skipped: dict[str, str], settings: AnomalySettings) -> None:
    """Raise InputError if every statistic is skipped."""
    if skipped.keys() >= set(settings.names):
        reasons = " ".join(f"{name}: {why}" for name, why in skipped.items())
        raise InputError(f"anomalies: this map allows none of the statistics. {reasons}")


@once_per_instrument
def _dipole_fit(instrument: Instrument) -> DipoleFit:
    return DipoleFit(instrument.nside, instrument.mask.astype(float))


def _finest_needed(observation: Observation, settings: AnomalySettings) -> Observation:
    nsides = [each.nside or CLASSIC_NSIDE for each in settings.own]
    return degrade(observation, max([CLASSIC_NSIDE, *nsides]))


def _classic_instrument(observation: Observation, settings: AnomalySettings) -> Instrument:
    return degrade(_finest_needed(observation, settings), CLASSIC_NSIDE).workspace.instrument


def _classic(
    instrument: Instrument, settings: AnomalySettings, seed: int, scans: bool
) -> list[Measure]:
    measures: list[Measure] = []
    if names := [name for name in settings.names if name in large_angle.NAMES]:
        measures.append(large_angle.LargeAngles(instrument, names, _cuts(settings), scans=scans))
    if LOCAL_VARIANCE in settings.statistics:
        radius = settings.disc_radius_deg
        measures.append(LocalVariance(instrument, seed, radius_deg=radius, scans=scans))
    return measures


def _cuts(settings: AnomalySettings) -> large_angle.Cuts:
    pole = settings.hemisphere
    return large_angle.Cuts(
        angle_deg=settings.s_half_angle_deg,
        parity_lmax=settings.parity_lmax,
        pole=None if pole == ECLIPTIC_NORTH else (pole.lon_deg, pole.lat_deg),
    )


class _Calibrated(Statistic):
    """A measure's mask is that of two averages in turn, so a finer sky must go through both."""

    def __init__(self, statistics: Statistics, measure: Measure) -> None:
        self._statistics = statistics
        self._measure = measure
        self.descriptions = measure.descriptions
        self.fixed_by = measure.fixed_by

    def of_the_map(self, sky: SkyView) -> SkyView:
        return self._statistics.of_the_map(sky)

    def measure(self, sky: SkyView) -> Real:
        return self.measure_block([sky])[0]

    def measure_block(self, skies: Sequence[SkyView]) -> Real:
        return self._measure.measure_block([self._statistics.averaged(sky) for sky in skies])

    def reduce_block(self, skies: Sequence[SkyView]) -> Real:
        return self._measure.reduce_block([self._statistics.averaged(sky) for sky in skies])

    def values_among(self, reduced: Real, mean_of_others: Callable[[Real], Real]) -> Real:
        return self._measure.values_among(reduced, mean_of_others)
