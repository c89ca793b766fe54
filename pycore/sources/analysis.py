"""The source search, as the table of analyses holds it."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from pycore.contract import Analysis, Calibration, Planting, Statistic
from pycore.errors import InputError
from pycore.inputs.load import load_sky
from pycore.runtime import checkpoint
from pycore.sky.observation import Observation
from pycore.sources import pipeline
from pycore.sources.candidate_list import read_candidates
from pycore.sources.cost import search_cost, statistic_cost
from pycore.sources.explanations import EXPLAINING
from pycore.sources.grid.evidence_grid import build_grids, require_one_profile
from pycore.sources.model.models import SourceModel, builtin_models
from pycore.sources.model.templates import Source, plant
from pycore.sources.report.presentation import PRESENTATION
from pycore.sources.request import SearchRequest, check_request
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import SearchResult
from pycore.sources.settings import PlantedSource, SearchSettings, SourcesSection
from pycore.sources.statistic import SourceStatistic

# What `calibrate.inject` may ask for.
INJECTED_AMPLITUDES = (0, 0.01)
INJECTED_SIZES_DEG = (0.1, 180)
MOST_PLANTED = 1000


def _load(section: SourcesSection) -> SearchRequest:
    builtin = builtin_models(edge=section.bubble_edge)
    models = [builtin[name] for name in section.models]

    candidates = None
    if section.candidates is not None:
        candidates = read_candidates(section.candidates, models)
    confirm_with = None
    if section.confirm_with is not None:
        confirm_with = load_sky(section.confirm_with, seed=0)[0]
    return SearchRequest(models, section.narrowed_to(SearchSettings), candidates, confirm_with)


def _run(observation: Observation, request: SearchRequest, seed: int) -> SearchResult:
    def search() -> SearchResult:
        return pipeline.search(observation, **vars(request), seed=seed)

    return SearchResult(checkpoint.remembered_by_all("result", search))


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
    skies = request.settings.information_skies
    grids = build_grids(inverse, request.models, skies=skies, seed=seed)
    return [SourceStatistic(inverse, grid) for grid in grids]


def _plant(observation: Observation, wanted: Sequence[PlantedSource], seed: int) -> Observation:
    models = builtin_models(edge=True)
    sources = [Source(models[each.model], **each.model_dump(exclude={"model"})) for each in wanted]
    return plant(observation, sources)


ANALYSIS = Analysis(
    name="sources",
    title="Localised sources",
    section=SourcesSection,
    load=_load,
    check=check_request,
    run=_run,
    cost=search_cost,
    presentation=PRESENTATION,
    explaining=EXPLAINING,
    has_disposable_pieces=True,
    calibration=Calibration(
        request=_calibrated_request,
        keywords=("source_settings",),
        applies=lambda request: bool(request.models),
        check=_check_statistics,
        statistics=_statistics,
        cost=statistic_cost,
        injection_limits=lambda request: (INJECTED_AMPLITUDES, INJECTED_SIZES_DEG),
    ),
    planting=Planting(
        key="sources",
        annotation=Annotated[tuple[PlantedSource, ...], Field(max_length=MOST_PLANTED)],
        default=(),
        plant=_plant,
        stage=2,
    ),
)
