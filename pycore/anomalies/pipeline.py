"""The whole analysis: the map's statistics among null skies, and what might explain them."""

from dataclasses import replace
from typing import Any

from pycore.anomalies import joint, nulls
from pycore.anomalies.explanations import offers, trials
from pycore.anomalies.request import Request, Supplied
from pycore.anomalies.results import AnomalyResult
from pycore.anomalies.settings import ANOMALIES, AnomalySettings
from pycore.anomalies.statistics import Statistics, foreseen_skips, require_some, tried_own
from pycore.contract import Earlier, public_call
from pycore.errors import InputError
from pycore.runtime import ranks
from pycore.runtime.progress import log
from pycore.simulations.library import script_simulations
from pycore.simulations.measuring import check_simulations
from pycore.sky.checks.screening import screened
from pycore.sky.observation import Observation


def assess(
    observation: Observation,
    settings: AnomalySettings | None = None,
    *,
    seed: int = 0,
    simulations: Any = None,
    explained_by: offers.ExplainedBy = None,
) -> AnomalyResult:
    """How often an isotropic sky does as well as this map, in each classic statistic and in any.

    Under MPI every rank calls it, and gets the result.

    Parameters
    ----------
    observation : Observation
        The map. The null skies get its mask, beam, noise and spectrum.
    settings : AnomalySettings, optional
        By default, all seven statistics and their scans among 100,000 skies.
    seed : int, default 0
        Fixes the null skies, whatever the number of ranks.
    simulations : sequence, str or dict, optional
        Your own null skies, in any form that `calibration.calibrate` takes.
    explained_by : Result, Run or sequence of them, optional
        Results of other analyses of this map. The p-values are also given with what each has
        fitted taken for granted.

    Returns
    -------
    AnomalyResult
        Each statistic with its p-value, and the joint ones. `print` gives a short table.

    Raises
    ------
    InputError
        If the map is far from its description or allows none of the statistics, or the simulations
        or `explained_by` do not suit it.
    """
    settings = settings or AnomalySettings()
    if explained_by is not None and not settings.explain:
        raise InputError("explained_by is given, but the settings have explain=False")
    own = script_simulations(simulations, settings, ANOMALIES)
    supplied = None if own is None else Supplied(own, observation)
    earlier = offers.as_earlier(explained_by, observation)
    request = ranks.on_each(lambda: Request.loaded(settings))
    return run(observation, replace(request, supplied=supplied, earlier=earlier), seed)


def check(observation: Observation, request: Request) -> None:
    """Raise at once whatever can be known to be wrong before the work. Every MPI rank calls it."""
    settings = request.settings
    sky = screened(observation)
    require_some(foreseen_skips(sky, settings), settings)
    ranks.on_each(lambda: tried_own(sky, settings, scans=settings.scans))
    if request.supplied:
        check_simulations(request.supplied.observation, request.supplied.simulations)


def run(observation: Observation, request: Request, seed: int) -> AnomalyResult:
    """`assess`, for a request."""
    settings = request.settings
    if request.supplied:
        # The result says what they were, and it can hold no path.
        skies = None if request.supplied.simulations.is_whole else request.skies
        settings = settings.model_copy(update={"skies": skies, "simulations": None})

    with public_call(ANOMALIES, observation=observation, settings=settings, seed=seed):
        check(observation, request)
        offered = offers.gather(request.earlier if settings.explain else Earlier(), observation)

        log.info("Anomalies: the work that all skies share")
        statistics = Statistics(screened(observation), settings, seed, scans=settings.scans)
        require_some(statistics.skipped, settings)
        if request.supplied:
            comparison = nulls.among_simulations(statistics, request.supplied)
        else:
            comparison = nulls.among_drawn(statistics, settings, seed)

        noise_count = request.supplied.simulations.noise_count if request.supplied else 0
        result = ranks.on_root(lambda: _ranked(statistics, comparison, settings, noise_count))
        baseline = trials.Baseline(
            statistics=statistics,
            values_of=comparison.values_of,
            values=nulls.plain_values(statistics, statistics.observation),
            null_values=comparison.statistics.null_values,
            noise_count=noise_count,
            are_simulations=request.supplied is not None,
        )
        return replace(result, explanations=trials.explain(offered, baseline, settings, seed))


def _ranked(
    statistics: Statistics,
    comparison: nulls.Comparison,
    settings: AnomalySettings,
    noise_count: int,
) -> AnomalyResult:
    directions = statistics.directions()
    fixed = comparison.statistics
    anomalies, joint_p = joint.rank_statistics(fixed, noise_count)
    scans, with_scans = joint.rank_scans(
        fixed, comparison.scan_points, statistics.scan_directions, noise_count
    )
    own = tuple(each.as_record() for each in settings.own)
    return AnomalyResult(
        settings=settings.model_copy(update={"own": own}),
        skies=len(fixed.null_values),
        statistics={
            name: replace(
                each, direction=directions.get(name), scan=scans.get(joint.scan_name(name))
            )
            for name, each in anomalies.items()
        },
        skipped=statistics.skipped,
        joint=joint_p,
        joint_with_scans=with_scans,
        scanned_skies=len(comparison.scan_points.null_values) if scans else 0,
        correlations=joint.rank_correlations(fixed.null_values),
        beaten_in_all=joint.count_beating(fixed, settings.beaten_in_all),
        details=statistics.details(comparison.null_curves),
        simulations=comparison.simulations,
        caveats=_caveats(settings, statistics.skipped),
    )


def _caveats(settings: AnomalySettings, skipped: dict[str, str]) -> list[str]:
    if left_out := [name for name in settings.beaten_in_all or () if name in skipped]:
        return [f"beaten_in_all goes without {', '.join(left_out)}, which the map does not allow."]
    return []
