"""The whole search, stage by stage.

1. `grid`: matched filters, and their Fisher information F at every centre and size.
2. `detection`: the filters' peaks become candidates. A list of candidates skips this.
3. `evidence`: each candidate's evidence ratio.
4. `population` and `census`, through `verdict`: how many sources the sky holds.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from pycore.contract import public_call
from pycore.runtime import ranks
from pycore.runtime.progress import log
from pycore.sky.checks.screening import screened
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored
from pycore.sources import verdict
from pycore.sources.detection.blind import BlindSearch, find_candidates
from pycore.sources.detection.confirmation import filter_second_map
from pycore.sources.detection.detector import Detector, PeakRule
from pycore.sources.detection.threshold_rule import threshold_rules
from pycore.sources.detection.weight_rule import WeightRule
from pycore.sources.evidence.candidate import EvidenceTask, evaluate
from pycore.sources.evidence.measurer import Measurer
from pycore.sources.grid.evidence_grid import SearchGrids
from pycore.sources.grid.one_source import one_source
from pycore.sources.model.limits import Limits, SearchRegion
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.paper import recipe
from pycore.sources.request import CandidateList, SearchRequest, check_request, listed_limits
from pycore.sources.resolutions import FilteredSky, Resolutions
from pycore.sources.results import ModelResult, SearchResult
from pycore.sources.settings import SearchSettings


def search(
    observation: Observation,
    models: Sequence[SourceModel] | None = None,
    *,
    settings: SearchSettings | None = None,
    candidates: Mapping[str, Sequence[Limits]] | None = None,
    confirm_with: Observation | None = None,
    seed: int = 0,
) -> SearchResult:
    """Search a map for localised sources, and weigh each population (Feeney et al. 2013).

    Under MPI every rank calls it, and gets the result. Skies that come from one Observation share
    C⁻¹, and also the null skies for F while the models and the seed stay the same.

    Parameters
    ----------
    observation : Observation
        The map.
    models : sequence of SourceModel, optional
        Each is searched for on its own. By default they are `bubble` and `texture`.
    settings : SearchSettings, optional
        The method and its accuracy.
    candidates : mapping, optional
        For each model's name, the `Limits` to measure, as `read_candidates` gives them. Detection
        is then skipped, the results keep this order, and the population gets no verdict.
    confirm_with : Observation, optional
        Another frequency's map, in which each candidate must pass a threshold too. The population
        then gets no verdict.
    seed : int
        Of all random numbers.

    Returns
    -------
    SearchResult
        A dict of each model's `ModelResult`, by the model's name.

    Raises
    ------
    InputError
        If a map is far from its description, or the arguments do not fit together.
    ConvergenceError
        If a candidate's integral does not converge, or strong features cannot be subtracted.
    """
    models = [bubble(), texture()] if models is None else models
    request = SearchRequest(models, settings or SearchSettings(), candidates, confirm_with)
    with public_call("sources", observation=observation, **vars(request), seed=seed):
        check_request(observation, request)
        stages = _Stages(screened(observation), request, seed)
        results = stages.search_blind() if candidates is None else stages.measure_list(candidates)
    return SearchResult({result.model.name: result for result in results})


def _filtered_meanwhile(sky: Resolutions, shared_work: Callable[[], object]) -> FilteredSky:
    """The map through the fine C⁻¹, which one rank solves while all share some coarse work."""
    inverse = sky.inverse  # every rank will need it, so all make it at once
    if ranks.size() == 1 or not sky.has_two:
        return FilteredSky.of(sky.observation, inverse)

    # The solve takes that rank's time from its part of the work, which the others then take on.
    with ThreadPoolExecutor(1) as pool:
        solving = pool.submit(inverse.filter, sky.observation.data) if ranks.is_root() else Future()
        shared_work()
        return FilteredSky(sky.observation, ranks.on_root(solving.result))


class _Stages:
    def __init__(self, observation: Observation, request: SearchRequest, seed: int) -> None:
        self.request = request
        self.models = request.models
        self.settings = request.settings
        self.seed = seed
        self.data_sha256 = as_stored(observation).data_sha256
        self.is_whole_sky = self.settings.method == "whole_sky"

        log.info("Filtering the whole sky")
        self.sky = Resolutions(observation)
        self.grids = SearchGrids(
            self.sky.coarse_inverse, self.models, self.settings.share_skies, seed
        )
        needs_shares = self.is_whole_sky or request.candidates is None
        self.filtered = _filtered_meanwhile(
            self.sky, lambda: self.grids.shares if needs_shares else None
        )
        self.measurer = Measurer(
            sky=self.sky,
            settings=self.settings,
            seed=seed,
            evaluate=recipe.evaluate if self.settings.method == "paper" else evaluate,
            share_maps=self.grids.shares if self.is_whole_sky else {},
        )

    def measure_list(self, candidates: CandidateList) -> list[ModelResult]:
        tasks = [
            [
                EvidenceTask(model, SearchRegion(limits), self.filtered)
                for limits in listed_limits(model, candidates)
            ]
            for model in self.models
        ]
        measured = self.measurer.measure(tasks, label="Listed candidates")
        return [
            ModelResult(
                model=model,
                candidates=tuple(own),
                dropped=(),
                thresholds=model.thresholds_by_size,
                population=verdict.population_of_candidates(self.sky, model, own, self.settings),
                settings=self.settings,
                data_sha256=self.data_sha256,
            )
            for model, own in zip(self.models, measured, strict=True)
        ]

    def search_blind(self) -> list[ModelResult]:
        # The filters, at the coarse resolution unless the foregrounds would hide more there.
        coarse = self.filtered
        if self.sky.has_two and not self.grids.suit_fine_sky(self.sky):
            coarse = FilteredSky.of(self.sky.coarse, self.sky.coarse_inverse)
        rules = self._peak_rules()

        # Detection and evidence take turns, as strong sources are subtracted.
        searches = self._blind_searches(rules, coarse)
        found = find_candidates(searches, self.measurer)

        candidates = {
            model.name: own.candidates for model, own in zip(self.models, found, strict=True)
        }
        populations = verdict.judge_populations(
            self.sky, self.grids, self.filtered.alm, candidates, self.request, self.seed
        )

        results = []
        for model, rule, own, population in zip(
            self.models, rules, found, populations, strict=True
        ):
            anywhere = None
            if self.is_whole_sky:
                grid = self.grids.by_name[model.name]
                anywhere = one_source(self.sky, grid, coarse.alm, own.unsubtracted)
            results.append(
                ModelResult(
                    model=model,
                    candidates=own.candidates,
                    dropped=own.dropped,
                    thresholds=rule.thresholds_by_size,
                    population=population,
                    one_source=anywhere,
                    blind=True,
                    settings=self.settings,
                    data_sha256=self.data_sha256,
                )
            )
        return results

    def _peak_rules(self) -> Sequence[PeakRule]:
        if self.is_whole_sky:
            grids = self.grids.by_name.values()
            return [WeightRule(grid, self.settings.ln_peak_floor) for grid in grids]
        return threshold_rules(self.grids, self.settings)

    def _blind_searches(self, rules: Sequence[PeakRule], coarse: FilteredSky) -> list[BlindSearch]:
        second_maps = {}
        if self.request.confirm_with is not None:
            second = screened(self.request.confirm_with)
            second_maps = filter_second_map(second, self.models, self.settings, self.seed)

        searches = []
        for model, rule in zip(self.models, rules, strict=True):
            detector = Detector(rule, self.settings.min_unmasked_share)
            second_map = second_maps.get(model.name)
            searches.append(BlindSearch(self.sky, detector, self.filtered, coarse, second_map))
        return searches
