"""Stage 4, as the search runs it: what the candidates and the census say of each population."""

from collections.abc import Mapping, Sequence

from pycore.arrays import Complex, Real
from pycore.errors import ConvergenceError
from pycore.runtime import checkpoint, ranks
from pycore.runtime.streams import stream
from pycore.sources.census import take_census
from pycore.sources.grid.evidence_grid import SearchGrids
from pycore.sources.model.models import SourceModel
from pycore.sources.population.from_candidates import infer_population, magnitudes, with_census
from pycore.sources.request import SearchRequest
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Census, Population
from pycore.sources.settings import SearchSettings

HAS_AN_EDGE = (
    "A model with an edge gets no verdict on the population: a step's peaks are too narrow to sum "
    "over the sky."
)
HAS_A_SECOND_MAP = (
    "A search with confirm_with gives no verdict on the population: counting every source in one "
    "map would also count what the second map rejects."
)


def population_of_candidates(
    sky: Resolutions, model: SourceModel, candidates: Sequence[Candidate], settings: SearchSettings
) -> Population:
    """The population if the candidates are all that is counted (Feeney et al. 2013, eq. 31)."""

    def ln_ratio(candidate: Candidate) -> Real | float:
        """At each magnitude, if the sources share one."""
        if candidate.ln_magnitude_ratio is None:
            return candidate.ln_evidence_ratio
        return candidate.ln_evidence_ratio + candidate.ln_magnitude_ratio

    return infer_population(
        [ln_ratio(candidate) for candidate in candidates],
        [candidate.ln_evidence_ratio_error for candidate in candidates],
        f_sky=sky.f_sky,
        expected_number_max=settings.expected_number_max,
        amplitudes=magnitudes(model) if model.shared_amplitude else None,
    )


def judge_populations(
    sky: Resolutions,
    grids: SearchGrids,
    filtered: Complex,
    candidates: Mapping[str, Sequence[Candidate]],
    request: SearchRequest,
    seed: int,
) -> list[Population]:
    """Each model's population after a blind search, with its census or the reason for none.

    `candidates` are by each model's name. Every MPI rank calls it.
    """
    settings = request.settings
    names = [model.name for model in request.models]
    populations = [
        population_of_candidates(sky, model, candidates[model.name], settings)
        for model in request.models
    ]
    if request.confirm_with is not None:
        return [with_census(population, HAS_A_SECOND_MAP) for population in populations]

    by_name = grids.by_name  # on every rank, before they part

    def census(name: str) -> Census | str:
        if name not in by_name:
            return HAS_AN_EDGE
        rng = stream(seed, f"census of {name}")
        try:
            return take_census(sky, by_name[name], filtered, settings, rng, candidates[name])
        except ConvergenceError as error:  # the candidates are still worth having
            return f"There is no verdict on the population, since {error}."

    def remembered_census(name: str) -> Census | str:
        return checkpoint.remembered(f"census-{name}", lambda: census(name))

    censuses = ranks.map_tasks(remembered_census, names, label="Populations")
    return [with_census(*each) for each in zip(populations, censuses, strict=True)]
