"""The source search, as the table of analyses holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pycore.contract import Analysis, Calibration, Cost, Planting, Statistic, StatisticCost
from pycore.contract.cost import USUAL_NSIDE, iteration_seconds, solve_seconds, solver_gigabytes
from pycore.errors import InputError
from pycore.inputs.load import load_sky
from pycore.runtime import checkpoint
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.observation import Observation
from pycore.sources import pipeline
from pycore.sources.candidate_list import read_candidates
from pycore.sources.grid.evidence_grid import build_grids, require_one_profile
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.model.templates import Source, plant
from pycore.sources.report.presentation import PRESENTATION
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import SearchResult
from pycore.sources.settings import PlantedSource, SearchSettings, SourcesSection
from pycore.sources.statistic import SourceStatistic


@dataclass(frozen=True)
class SearchRequest:
    """The arguments of `search`."""

    models: Sequence[SourceModel]
    settings: SearchSettings
    candidates: dict[str, list[Limits]] | None = None
    confirm_with: Observation | None = None


def _load(section: SourcesSection) -> SearchRequest:
    builtin = _builtin_models(edge=section.bubble_edge)
    candidates: dict[str, list[Limits]] | None = None
    if section.candidates is not None:
        listed = read_candidates(section.candidates, builtin)
        candidates = {name: listed[name] for name in section.models}
    confirm_with = (
        None if section.confirm_with is None else load_sky(section.confirm_with, seed=0)[0]
    )
    models = [builtin[name] for name in section.models]
    return SearchRequest(models, section.narrowed_to(SearchSettings), candidates, confirm_with)


def _check(observation: Observation, request: SearchRequest) -> None:
    pipeline.check_request(
        observation, request.models, request.settings, request.candidates, request.confirm_with
    )


def _run(observation: Observation, request: SearchRequest, seed: int) -> SearchResult:
    def search() -> SearchResult:
        return pipeline.search(
            observation,
            request.models,
            settings=request.settings,
            candidates=request.candidates,
            confirm_with=request.confirm_with,
            seed=seed,
        )

    return SearchResult(checkpoint.remembered_by_all("result", search))


def _cost(sky: Observation, request: SearchRequest) -> Cost:
    section, listed, nside = request.settings, request.candidates, min(sky.nside, FINEST_NSIDE)
    count = 15 * len(request.models) if listed is None else sum(map(len, listed.values()))
    work = "a blind search" if listed is None else f"{count} listed candidates"
    null_skies = (
        0
        if listed
        else section.variance_skies + (section.recalibrate.skies if section.recalibrate else 0)
    )
    null_skies = section.information_skies if section.method == "whole_sky" else null_skies
    null_skies = (
        min(null_skies, 8) if sky.is_full_and_even and not section.recalibrate else null_skies
    )
    each = (
        (0.4 if sky.is_full_and_even else 1.5)
        + 15 * iteration_seconds(nside)
        + 5 * (section.method == "paper")
        + 10 * (section.integrator == "multinest")
    )
    census = (
        0
        if listed
        else len(request.models) * (3 + 400 * iteration_seconds(min(nside, USUAL_NSIDE)))
    )
    names = " and ".join(model.name for model in request.models)
    return Cost(
        f"Sources: {names}; {work}; {section.method} method, {section.integrator}",
        count * each + census + null_skies * solve_seconds(nside) + 150 * iteration_seconds(nside),
        solver_gigabytes(nside) + 2 * section.patch_bytes / 1e9,
    )


def _calibrated_request(
    models: Sequence[SourceModel], source_settings: SearchSettings | None = None
) -> SearchRequest:
    return SearchRequest(models, source_settings or SearchSettings())


def _check_statistics(observation: Observation, request: SearchRequest) -> None:
    if len({model.name for model in request.models}) < len(request.models):
        raise InputError("each source model needs a name of its own")
    require_one_profile(request.models, "calibrate")


def _statistics(observation: Observation, request: SearchRequest, seed: int) -> list[Statistic]:
    inverse = Resolutions(observation).coarse_inverse
    grids = build_grids(
        inverse, request.models, skies=request.settings.information_skies, seed=seed
    )
    return [SourceStatistic(inverse, grid) for grid in grids]


def _statistic_cost(sky: Observation, request: SearchRequest) -> StatisticCost:
    solve = solve_seconds(sky.nside)
    return StatisticCost(300 * solve, (solve / 4,) * len(request.models))


def _plant(observation: Observation, wanted: Sequence[PlantedSource], seed: int) -> Observation:
    models = _builtin_models(edge=True)
    return plant(
        observation,
        [Source(models[each.model], **each.model_dump(exclude={"model"})) for each in wanted],
    )


def _builtin_models(*, edge: bool) -> dict[str, SourceModel]:
    return {"bubble": bubble(edge=edge), "texture": texture()}


ANALYSIS = Analysis(
    name="sources",
    title="Localised sources",
    section=SourcesSection,
    load=_load,
    check=_check,
    run=_run,
    cost=_cost,
    presentation=PRESENTATION,
    calibration=Calibration(
        request=_calibrated_request,
        keywords=("source_settings",),
        applies=lambda request: bool(request.models),
        check=_check_statistics,
        statistics=_statistics,
        cost=_statistic_cost,
        injection_limits=lambda request: ((0, 0.01), (0.1, 180)),
    ),
    planting=Planting(
        key="sources",
        annotation=Annotated[tuple[PlantedSource, ...], Field(max_length=1000)],
        default=(),
        plant=_plant,
        stage=2,
    ),
)
