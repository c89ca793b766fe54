"""What a search and its statistics will cost, for a run's plan. Times are in core-seconds."""

from pycore.contract import Cost, StatisticCost
from pycore.contract.cost import (
    ITERATIONS_PER_SOLVE,
    USUAL_NSIDE,
    iteration_seconds,
    solve_seconds,
    solver_gigabytes,
)
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.instrument import Instrument, without_templates
from pycore.sources.grid.shares import ISOTROPIC_SKIES
from pycore.sources.request import SearchRequest
from pycore.sources.settings import SearchSettings

# Iterations of C⁻¹ that make it and filter the map.
SET_UP_ITERATIONS = 120
# And those that weigh each marginalised template.
FOREGROUND_ITERATIONS = 30
# Each is held in about seven forms, and in four more while it is weighed.
FOREGROUND_BYTES_PER_PIXEL = 90
CANDIDATES_PER_MODEL = 15
# For each candidate, beside its solves for F. It takes so many, and about one more if the map is
# finer than they are.
CANDIDATE_SECONDS = 0.25
CANDIDATE_SOLVES = 8
PAPER_SECONDS = 5
MULTINEST_SECONDS = 10
PATCHES_IN_MEMORY = 2
# For each model's census: its chain, and the solves that correct it.
CENSUS_SECONDS = 1
CENSUS_SOLVES = 80
# A null sky's filters cost about as much as its solve.
SOLVES_PER_NULL_SKY = 2
# For calibration, in solves: to make the grids, and to sum one of them on one sky.
GRID_SOLVES = 300
SOLVES_PER_SUM = 0.25


def search_cost(instrument: Instrument, request: SearchRequest) -> Cost:
    """The search's line of the plan."""
    settings = request.settings
    nside = min(instrument.nside, FINEST_NSIDE)
    if request.candidates is None:
        work = "a blind search"
        count = CANDIDATES_PER_MODEL * len(request.models)
        per_census = CENSUS_SECONDS + CENSUS_SOLVES * solve_seconds(nside)
        census_seconds = len(request.models) * per_census
    else:
        count = sum(map(len, request.candidates.values()))
        work = f"{count} listed candidates"
        census_seconds = 0.0

    foregrounds = len(instrument.template_names)
    seconds = (
        count * _candidate_seconds(instrument, settings, nside)
        + census_seconds
        + _null_skies(instrument, request) * SOLVES_PER_NULL_SKY * solve_seconds(nside)
        + SET_UP_ITERATIONS * iteration_seconds(nside)
        + foregrounds * FOREGROUND_ITERATIONS * iteration_seconds(nside)
    )
    gigabytes = solver_gigabytes(nside) + PATCHES_IN_MEMORY * settings.patch_bytes / 1e9
    gigabytes += foregrounds * FOREGROUND_BYTES_PER_PIXEL * 12 * nside**2 / 1e9
    names = " and ".join(model.name for model in request.models)
    text = f"Sources: {names}; {work}; {settings.method} method, {settings.integrator}"
    return Cost(text, seconds, gigabytes)


def statistic_cost(instrument: Instrument, request: SearchRequest) -> StatisticCost:
    """The sources' part of a calibration."""
    solve = solve_seconds(instrument.nside)
    return StatisticCost(GRID_SOLVES * solve, (SOLVES_PER_SUM * solve,) * len(request.models))


def _candidate_seconds(instrument: Instrument, settings: SearchSettings, nside: int) -> float:
    seconds = CANDIDATE_SECONDS + CANDIDATE_SOLVES * solve_seconds(nside)
    if nside > USUAL_NSIDE and not without_templates(instrument).is_full_and_even:
        seconds += ITERATIONS_PER_SOLVE * iteration_seconds(nside)
    if settings.method == "paper":
        seconds += PAPER_SECONDS
    if settings.integrator == "multinest":
        seconds += MULTINEST_SECONDS
    return seconds


def _null_skies(instrument: Instrument, request: SearchRequest) -> int:
    settings = request.settings
    if request.candidates is not None and settings.method != "whole_sky":
        return 0
    if settings.recalibrate is not None:
        return settings.share_skies + settings.recalibrate.skies
    is_even = without_templates(instrument).is_full_and_even
    return ISOTROPIC_SKIES if is_even else settings.share_skies
