"""The anomalies' part of the plan."""

from pycore.anomalies.explanations.drawing import posterior_skies
from pycore.anomalies.local_variance.resolution import needs_smoothing
from pycore.anomalies.local_variance.statistic import REFERENCE_SKIES
from pycore.anomalies.own_statistic import OwnMeasure
from pycore.anomalies.request import Request
from pycore.anomalies.settings import MOST_SCANNED_SKIES, AnomalySettings
from pycore.anomalies.skies.methods import SKIES_WITH_MAPS
from pycore.anomalies.statistics import CLASSIC_NSIDE, LOCAL_VARIANCE, tried_own
from pycore.contract import Cost, StatisticCost
from pycore.contract.cost import solve_seconds, solver_gigabytes
from pycore.errors import InputError
from pycore.simulations.cost import reading_cost
from pycore.sky.checks.screening import screened
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation

# Core-seconds for one sky at Nside 128: to draw its map, and then to measure it.
MAP_SECONDS = 9e-4
LARGE_ANGLE_SECONDS = 6e-4
LOCAL_VARIANCE_SECONDS = 3.5e-4
SMOOTHING_SECONDS = 2e-3
# No sky takes less to measure, however coarse it is.
LEAST_SECONDS = 1e-4
# The large angles alone can do without most skies' maps. This is what each then takes in all.
DIRECT_SECONDS = 1e-4
DIRECT_SET_UP_SECONDS = 9.0
# For the filters of the quadrupole and the octopole.
ALIGNMENT_SOLVES = 12
SCAN_POINTS = 90
# To sort and rank one value, and to hold it meanwhile with its copies.
RANKING_SECONDS = 2e-7
BYTES_PER_VALUE = 12
# What the ranking of one statistic holds for each sky.
RANKING_BYTES = 80
BLOCK_GIGABYTES = 0.1


def of_analysis(sky: Observation, request: Request) -> Cost:
    """Roughly, as if no statistic were skipped."""
    settings = request.settings
    skies = request.skies
    own = _timed_own(sky, settings, scans=settings.scans)
    measuring = _classic_seconds(sky, settings) + sum(each.seconds_per_sky for each in own)
    scanning = sum(each.seconds_per_scanned_sky - each.seconds_per_sky for each in own)
    finest = max([min(sky.nside, CLASSIC_NSIDE), *(each.instrument.nside for each in own)])
    drawing = MAP_SECONDS * (finest / CLASSIC_NSIDE) ** 2

    values = skies * len(settings.names)
    if settings.scans:
        values += min(skies, MOST_SCANNED_SKIES) * SCAN_POINTS
    seconds = _set_up_seconds(sky, settings) + values * RANKING_SECONDS
    seconds += min(skies, MOST_SCANNED_SKIES) * scanning
    gigabytes = BLOCK_GIGABYTES + (values * BYTES_PER_VALUE + skies * RANKING_BYTES) / 1e9
    if "alignment" in settings.statistics:
        gigabytes += solver_gigabytes(min(sky.nside, CLASSIC_NSIDE))

    count = len(settings.names)
    text = f"Anomalies: {count} statistic{'s' * (count > 1)} among "
    if request.supplied:
        reading = reading_cost(sky, request.supplied.simulations)
        text += reading.text
        seconds += reading.core_seconds + skies * measuring
        gigabytes += reading.gigabytes
    else:
        text += f"{skies:,} isotropic skies"
        needs_maps = settings.own or LOCAL_VARIANCE in settings.statistics
        mapped = skies if needs_maps else min(skies, SKIES_WITH_MAPS)
        seconds += mapped * (drawing + measuring)
        if mapped < skies:
            seconds += DIRECT_SET_UP_SECONDS * _pixel_share(sky) + (skies - mapped) * DIRECT_SECONDS

    if settings.explain and (ensembles := request.earlier.planned_ensembles):
        drawn = ensembles * posterior_skies(settings, skies)
        text += f"; {drawn:,} skies from a posterior"
        seconds += drawn * (drawing + measuring)
    return Cost(text, seconds, gigabytes)


def of_statistics(sky: Observation, request: Request) -> StatisticCost:
    """Under `calibrate`."""
    settings = request.settings
    own = _timed_own(sky, settings, scans=False)
    measuring = _classic_seconds(sky, settings) + sum(each.seconds_per_sky for each in own)
    return StatisticCost(_set_up_seconds(sky, settings), (measuring,))


def _timed_own(sky: Observation, settings: AnomalySettings, *, scans: bool) -> list[OwnMeasure]:
    try:
        return tried_own(screened(sky), settings, scans=scans)
    except InputError:  # the checks raise it, after the plan has shown what was read
        return []


def _pixel_share(sky: Observation) -> float:
    return min(sky.nside / CLASSIC_NSIDE, 1) ** 2


def _classic_seconds(sky: Observation, settings: AnomalySettings) -> float:
    seconds = 0.0
    if LOCAL_VARIANCE in settings.statistics:
        seconds += _local_variance_seconds(sky)
    if set(settings.statistics) - {LOCAL_VARIANCE}:
        seconds += max(LARGE_ANGLE_SECONDS * _pixel_share(sky), LEAST_SECONDS)
    return seconds


def _local_variance_seconds(sky: Observation) -> float:
    is_sharp = needs_smoothing(degrade(sky, CLASSIC_NSIDE))
    return LOCAL_VARIANCE_SECONDS + (SMOOTHING_SECONDS if is_sharp else 0.0)


def _set_up_seconds(sky: Observation, settings: AnomalySettings) -> float:
    seconds = 0.0
    if "alignment" in settings.statistics:
        seconds += ALIGNMENT_SOLVES * solve_seconds(sky.nside)
    if LOCAL_VARIANCE in settings.statistics:
        seconds += REFERENCE_SKIES * (
            MAP_SECONDS * _pixel_share(sky) + _local_variance_seconds(sky)
        )
    return seconds
