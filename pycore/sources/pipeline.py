"""The whole search: candidates, their evidence ratios, and the population."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.contract import public_call
from pycore.errors import ConvergenceError, InputError
from pycore.inference.multinest import require_multinest
from pycore.runtime import checkpoint, ranks
from pycore.runtime.progress import log
from pycore.runtime.streams import stream
from pycore.sky.checks.screening import screened
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.census import take_census
from pycore.sources.detection.blind import BlindSearch
from pycore.sources.detection.features import Detector, ThresholdDetector, is_confirmed
from pycore.sources.detection.peaks import PeakDetector
from pycore.sources.detection.thresholds import recalibrate
from pycore.sources.evidence.candidate import FilteredSky, evaluate
from pycore.sources.evidence.quadrature import first_edges
from pycore.sources.evidence.whole_sky_method import one_source
from pycore.sources.grid.evidence_grid import (
    EvidenceGrid,
    lay_out,
    measure_shares,
    require_one_profile,
)
from pycore.sources.grid.filters import FilterBank, filter_bank
from pycore.sources.grid.shares import ShareMaps
from pycore.sources.model.limits import Limits, SearchRegion
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.population.from_candidates import infer_population, magnitudes, with_census
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Census, ModelResult, Population, SearchResult
from pycore.sources.settings import SearchSettings

MAX_ROUNDS = 20
EDGE = "A model with an edge gets no verdict on the population: a step's peaks are too narrow to sum over the sky."
ONE_MAP = (
    "A search with confirm_with gives no verdict on the population: counting every source in one map would also count "
    "what the second map rejects."
)


def search(
    observation: Observation,
    models: Sequence[SourceModel] | None = None,
    *,
    settings: SearchSettings | None = None,
    candidates: Mapping[str, Sequence[Limits]] | None = None,
    confirm_with: Observation | None = None,
    seed: int = 0,
) -> SearchResult:
    """Search for each model (by default bubbles and textures). Under MPI every rank calls it, and gets the result.

    `candidates` maps models' names to limits: detection is then skipped, and the results keep their order.
    `confirm_with` is another frequency's map, in which each candidate must pass a threshold too.
    """
    models = [bubble(), texture()] if models is None else models
    settings = settings or SearchSettings()
    with public_call(
        "sources",
        observation=observation,
        models=models,
        settings=settings,
        candidates=candidates,
        confirm_with=confirm_with,
        seed=seed,
    ):
        results = _search(observation, models, settings, candidates, confirm_with, seed)
    return SearchResult({name: replace(each, settings=settings) for name, each in results.items()})


def _search(
    observation: Observation,
    models: Sequence[SourceModel],
    settings: SearchSettings,
    candidates: Mapping[str, Sequence[Limits]] | None,
    confirm_with: Observation | None,
    seed: int,
) -> dict[str, ModelResult]:
    check_request(observation, models, settings, candidates, confirm_with)
    observation, confirm_with = screened(observation), confirm_with and screened(confirm_with)
    log.info("Filtering the whole sky")
    run = _Run(Resolutions(observation), models, settings, seed)
    filtered = FilteredSky.of(run.sky.observation, run.sky.inverse)
    if candidates is None:
        return run.blind(filtered, confirm_with)
    tasks = [
        [_Task(model, SearchRegion(limits), filtered) for limits in _listed(model, candidates)]
        for model in models
    ]
    measured = run.measure(tasks, label="Listed candidates")
    return {
        model.name: ModelResult(
            model, tuple(found), (), _levels(model), run.paper_population(model, found)
        )
        for model, found in zip(models, measured, strict=True)
    }


def check_request(
    observation: Observation,
    models: Sequence[SourceModel],
    settings: SearchSettings,
    candidates: Mapping[str, Sequence[Limits]] | None,
    confirm_with: Observation | None,
) -> None:
    """Raise at once whatever can be known to be wrong before the work."""
    names = [model.name for model in models]
    if not names or len(set(names)) < len(names):
        raise InputError("give at least one source model, each with a name of its own")
    for each in filter(None, (observation, confirm_with)):
        screened(each)
    if settings.method == "whole_sky":
        require_one_profile(models, "method: whole_sky")
    if settings.integrator == "multinest":
        require_multinest()
    if candidates is not None:
        if confirm_with is not None or settings.recalibrate is not None:
            raise InputError(
                "confirm_with and recalibrate belong to detection, which a list of candidates skips"
            )
        if unknown := set(candidates) - set(names):
            raise InputError(
                f"candidates are listed for {min(unknown)!r}, which is not among the models"
            )
        for model in models:
            if not _listed(model, candidates):
                raise InputError(
                    f"no {model.name} is listed: list one, or leave {model.name} out of the models"
                )


def _listed(model: SourceModel, candidates: Mapping[str, Sequence[Limits]]) -> list[Limits]:
    listed = []
    for number, limits in enumerate(candidates.get(model.name, ()), start=1):
        try:
            if (within := limits.within_prior(model)) is None:
                raise InputError(
                    "its sizes lie outside the prior, {:g} to {:g} deg".format(
                        *model.size_range_deg
                    )
                )
            first_edges(within.bands()[0])
        except InputError as error:
            raise InputError(f"{model.name} candidate {number}: {error}") from None
        listed.append(within)
    return listed


def _levels(model: SourceModel) -> dict[float, float]:
    return {float(size): float(model.thresholds[size]) for size in sorted(model.thresholds)}


@dataclass(frozen=True)
class _Task:
    model: SourceModel
    region: SearchRegion
    filtered: FilteredSky

    def cost(self) -> float:
        """Each band has its own patches, and their nodes grow with the disc."""
        return sum(
            1 + min(band.radius_deg / band.size_min_deg, 2) for band in self.region.limits.bands()
        )


@dataclass
class _Run:
    sky: Resolutions
    models: Sequence[SourceModel]
    settings: SearchSettings
    seed: int
    measured: int = 0

    @property
    def by_grid(self) -> bool:
        return self.settings.method == "whole_sky"

    @functools.cached_property
    def shares(self) -> list[ShareMaps]:
        """One set of null skies serves the filters and the grids."""
        skies = self.settings.information_skies if self.by_grid else self.settings.variance_skies
        return measure_shares(self.sky.coarse_inverse, self.models, skies=skies, seed=self.seed)

    @functools.cached_property
    def grids(self) -> dict[str, EvidenceGrid]:
        """For the models that have no edge."""
        return {
            model.name: lay_out(self.sky.coarse_inverse.instrument, model, shares)
            for model, shares in zip(self.models, self.shares, strict=True)
            if model.edge_profile is None
        }

    def measure(self, groups: Sequence[Sequence[_Task]], *, label: str) -> list[list[Candidate]]:
        grids = self.grids if self.by_grid else {}

        def run_task(numbered: tuple[int, _Task]) -> Candidate:
            number, task = numbered
            rng = stream(self.seed, "evidence", number)
            place = f"{task.region.limits.lon_deg:.3f}-{task.region.limits.lat_deg:.3f}"
            arguments = (
                task.filtered,
                task.model,
                task.region,
                self.settings,
                rng,
                grids.get(task.model.name),
            )
            return checkpoint.remembered(
                f"evidence-{number}-{task.model.name}-{place}",
                lambda: evaluate(self.sky, *arguments),
            )

        tasks = list(enumerate((task for group in groups for task in group), start=self.measured))
        self.measured += len(tasks)
        results = iter(
            ranks.map_tasks(run_task, tasks, label=label, cost=lambda numbered: numbered[1].cost())
        )
        return [[next(results) for _ in group] for group in groups]

    def blind(self, fine: FilteredSky, confirm_with: Observation | None) -> dict[str, ModelResult]:
        sky = self.sky
        coarse = (
            fine
            if sky.inverse is sky.coarse_inverse
            else FilteredSky.of(sky.coarse, sky.coarse_inverse)
        )
        min_share, levels = self.settings.min_unmasked_share, dict[str, dict[float, float]]()
        detectors: list[Detector] = []
        if self.by_grid:
            detectors += [
                PeakDetector(grid, min_share, self.settings.ln_peak_floor)
                for grid in self.grids.values()
            ]
        else:
            for bank, thresholds in self._filters(sky.coarse_inverse, self.shares):
                detectors.append(ThresholdDetector(bank, thresholds, min_share))
                levels[bank.model.name] = dict(
                    zip(bank.sizes_deg.tolist(), thresholds.tolist(), strict=True)
                )
        searches = [
            BlindSearch(sky, detector, fine, coarse, confirm=confirm)
            for detector, confirm in zip(detectors, self._confirmations(confirm_with), strict=True)
        ]

        def measure(
            choose: Callable[[BlindSearch], list[SearchRegion]], label: str
        ) -> list[list[Candidate]]:
            tasks = [
                [
                    _Task(each.model, region, each.residual)
                    for region in ranks.from_root(choose(each))
                ]
                for each in searches
            ]
            return self.measure(tasks, label=label)

        # Those measured before anything is subtracted are parts of the integral for one source.
        unsubtracted: dict[str, list[Candidate]] = {}
        for _ in range(MAX_ROUNDS):
            strong = measure(BlindSearch.next_strong, "Strong candidates")
            if not any(strong):
                break
            for each, found in zip(searches, strong, strict=True):
                if found:
                    unsubtracted.setdefault(each.model.name, found)
                    each.subtract(found)
        else:
            raise ConvergenceError(
                f"strong features remain after {MAX_ROUNDS} rounds of subtraction, so the map is far from the model: "
                "check the beam, the noise and the mask"
            )
        results = []
        for each, weak in zip(searches, measure(BlindSearch.remaining, "Candidates"), strict=True):
            model, (found, dropped) = each.model, each.finish(weak)
            anywhere = None
            if self.by_grid:
                anywhere = one_source(
                    sky, self.grids[model.name], coarse.alm, unsubtracted.get(model.name, weak)
                )
            population, used_levels = (
                self.paper_population(model, found),
                levels.get(model.name, {}),
            )
            results.append(
                ModelResult(
                    model,
                    tuple(found),
                    tuple(dropped),
                    used_levels,
                    population,
                    anywhere,
                    blind=True,
                )
            )
        censuses = [ONE_MAP] * len(results) if confirm_with else self._censuses(results, fine)
        return {
            result.model.name: replace(result, population=with_census(result.population, census))
            for result, census in zip(results, censuses, strict=True)
        }

    def paper_population(self, model: SourceModel, candidates: Sequence[Candidate]) -> Population:
        return infer_population(
            [
                c.ln_evidence_ratio
                + (0.0 if c.ln_magnitude_ratio is None else c.ln_magnitude_ratio)
                for c in candidates
            ],
            [c.ln_evidence_ratio_error for c in candidates],
            f_sky=self.sky.f_sky,
            expected_number_max=self.settings.expected_number_max,
            amplitudes=magnitudes(model) if model.shared_amplitude else None,
        )

    def _censuses(
        self, results: Sequence[ModelResult], filtered: FilteredSky
    ) -> list[Census | str]:
        """For each model, its census or why it has none."""
        grids = self.grids

        def count(result: ModelResult) -> Census | str:
            if (name := result.model.name) not in grids:
                return EDGE
            rng = stream(self.seed, f"census of {name}")
            try:
                return take_census(
                    self.sky, grids[name], filtered.alm, self.settings, rng, result.candidates
                )
            except ConvergenceError as error:  # the candidates are still worth having
                return f"There is no verdict on the population, since {error}."

        return ranks.map_tasks(
            lambda result: checkpoint.remembered(
                f"census-{result.model.name}", lambda: count(result)
            ),
            results,
            label="Populations",
        )

    def _filters(
        self, inverse: InverseCovariance, shares: Sequence[ShareMaps]
    ) -> list[tuple[FilterBank, Real]]:
        settings, models = self.settings, self.models
        banks = [
            filter_bank(inverse.instrument, *each) for each in zip(models, shares, strict=True)
        ]
        if settings.recalibrate is None:
            thresholds = [
                np.array([model.thresholds[size] for size in sorted(model.thresholds)])
                for model in models
            ]
        else:
            min_share = settings.min_unmasked_share
            thresholds = recalibrate(
                inverse, banks, settings.recalibrate, min_share=min_share, seed=self.seed
            )
        return list(zip(banks, thresholds, strict=True))

    def _confirmations(
        self, observation: Observation | None
    ) -> list[Callable[[Limits, float], bool]]:
        if observation is None:
            return [lambda limits, sign: True] * len(self.models)
        second = Resolutions(observation)
        inverse = second.coarse_inverse
        filtered = FilteredSky.of(second.coarse, inverse).alm
        with checkpoint.within("second-map"):
            shares = measure_shares(
                inverse, self.models, skies=self.settings.variance_skies, seed=self.seed
            )
            filters = self._filters(inverse, shares)
        return [
            functools.partial(
                is_confirmed,
                bank=bank,
                significance=bank.significance(filtered),
                thresholds=thresholds,
            )
            for bank, thresholds in filters
        ]
