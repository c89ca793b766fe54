"""p-values: where the map's statistics lie among those of isotropic skies."""

from collections.abc import Mapping
from typing import Any

from pycore.analyses import ANALYSES
from pycore.arrays import Real
from pycore.calibration.battery import Battery, calibrated_parts
from pycore.calibration.injection import recover, threshold_skies
from pycore.calibration.results import CALIBRATION, CalibrationResult, Recovery
from pycore.calibration.settings import CalibrationSettings, InjectionSettings, PlantedRange
from pycore.contract import InjectableStatistic, public_call
from pycore.errors import InputError
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.runtime.progress import log
from pycore.significance.p_values import allowed_exceeding
from pycore.significance.ranking import rank_map
from pycore.simulations.library import Simulations, script_simulations
from pycore.simulations.measuring import check_simulations, measure_simulations
from pycore.sky.checks.screening import screened
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored


def calibrate(
    observation: Observation,
    settings: CalibrationSettings | None = None,
    *,
    seed: int = 0,
    simulations: Any = None,
    **searches: Any,
) -> CalibrationResult:
    """How often an isotropic sky stands out as much as this map, in each search and in any.

    Under MPI every rank calls it, and gets the result.

    Parameters
    ----------
    observation : Observation
        The map. The null skies get its mask, beam, noise and spectrum.
    settings : CalibrationSettings, optional
        The number of null skies, and any planting of signals.
    seed : int
        Of all random numbers.
    simulations : sequence, str or dict, optional
        Your own null skies, each with its noise: any sequence of maps in µK and RING order, of
        Observations or of paths, or one pattern of files. A sequence need only have a length and
        give an item by its index, so it may make each when asked. A dict takes the keys of
        `SimulationFiles`, with any of those forms for `cmb` and `noise`.
    **searches
        Each analysis to calibrate, under its name, as in ``dipole=DipoleSettings(lmax=32)``. The
        value is its settings, or for `sources` its list of models. Pass `source_settings` and
        `high_l` too if the analyses had them.

    Returns
    -------
    CalibrationResult
        A p-value for each statistic and each scan, and a joint one.

    Raises
    ------
    InputError
        If no search is named, or one does not suit the map, or the simulations do not.
    """
    settings = settings or CalibrationSettings()
    requests = requests_of(**searches)
    own = script_simulations(simulations, settings, "calibrate")
    return calibrate_requests(observation, settings, requests, seed, own)


def requests_of(**searches: Any) -> dict[str, Any]:
    """Each analysis' request, from the keywords of `calibrate`."""
    requests = {}
    known = []
    for name, analysis in ANALYSES.items():
        if (part := analysis.calibration) is None:
            continue
        known += [name, *part.keywords]
        if searches.get(name) is not None:
            further = {key: searches[key] for key in part.keywords if key in searches}
            requests[name] = part.request(searches[name], **further)
    if unknown := searches.keys() - known:
        raise InputError(f"calibrate knows no {min(unknown)!r}; it takes {', '.join(known)}")
    return requests


def calibrate_requests(
    observation: Observation,
    settings: CalibrationSettings,
    requests: Mapping[str, Any],
    seed: int,
    simulations: Simulations | None = None,
) -> CalibrationResult:
    """`calibrate`, for requests by their analyses' names. The observation is not screened yet."""
    if simulations is not None:
        # The result says what they were, and it can hold no path.
        skies = None if simulations.is_whole else simulations.count
        settings = settings.model_copy(update={"skies": skies, "simulations": None})
    with public_call(
        CALIBRATION, observation=observation, settings=settings, seed=seed, **requests
    ):
        check_request(observation, settings, requests, simulations)
        log.info("Calibration: the work that all skies share")
        battery = Battery(screened(observation), requests, seed)
        if simulations is None:
            used = None
            values = ranks.on_root(lambda: battery.measure(battery.observation.data))
            nulls = battery.null_values(settings.drawn_skies, seed)
        else:
            values, nulls, used = measure_simulations(
                battery, observation, simulations, "Calibration"
            )
        noise_count = 0 if simulations is None else simulations.noise_count
        ranking = rank_map(battery.descriptions, values, nulls, noise_count)

        recoveries = {}
        if (inject := settings.inject) is not None:
            # Signals are planted in pycore's own skies, so the threshold must come from those.
            drawn = nulls if used is None else battery.null_values(threshold_skies(inject), seed)
            recoveries = _recoveries(battery, drawn, inject, seed)
    return CalibrationResult(
        settings=settings,
        statistics=ranking.statistics,
        joint=ranking.joint,
        recoveries=recoveries,
        data_sha256=as_stored(observation).data_sha256,
        scans=ranking.scans,
        simulations=used,
    )


def _recoveries(
    battery: Battery, null_values: Real, settings: InjectionSettings, seed: int
) -> dict[str, Recovery]:
    recoveries = {}
    for statistic in battery.statistics:
        if isinstance(statistic, InjectableStatistic):
            about = statistic.descriptions[0]
            own = null_values[:, battery.descriptions.index(about)]
            # A resumed run may gain a scan, which changes how its analysis' statistics are made.
            methods = {
                each.name: each.method
                for each in battery.descriptions
                if each.analysis == about.analysis
            }
            with checkpoint.within(fingerprint(methods)):
                recoveries[about.name] = recover(statistic, own, settings, seed)
    return recoveries


def check_request(
    observation: Observation,
    settings: CalibrationSettings,
    requests: Mapping[str, Any],
    simulations: Simulations | None = None,
) -> None:
    """Raise at once whatever can be known to be wrong before the work. Every MPI rank calls it."""
    parts = list(calibrated_parts(requests))
    if not parts:
        raise InputError("there is nothing to calibrate: ask for a search for an anomaly")
    screened(observation)
    for _, part, request in parts:
        part.check(observation, request)

    if (inject := settings.inject) is not None:
        skies = settings.drawn_skies if simulations is None else threshold_skies(inject)
        if allowed_exceeding(skies, inject.false_alarm) < 0:
            raise InputError(
                f"a false_alarm of {inject.false_alarm:g} needs more null skies than {skies}"
            )
        for name, part, request in parts:
            if part.injection_limits is not None:
                _check_planted(inject, name, part.injection_limits(request))
    if simulations is not None:
        check_simulations(observation, simulations)


def _check_planted(
    inject: InjectionSettings, name: str, limits: tuple[tuple[float, float], ...]
) -> None:
    planted: PlantedRange = getattr(inject, name)
    for axis, (low, high) in zip(("amplitudes", "sizes"), limits, strict=True):
        values = getattr(planted, axis)
        if values and not low <= min(values) <= max(values) <= high:
            raise InputError(f"calibrate.inject.{name}.{axis} must lie within {low:g} to {high:g}")
