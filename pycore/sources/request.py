"""What a search is asked, and all that can be known to be wrong with it before the work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pycore.errors import InputError
from pycore.inference.multinest import require_multinest
from pycore.sky.checks.screening import screened
from pycore.sky.observation import Observation
from pycore.sources.evidence.quadrature import first_edges
from pycore.sources.grid.evidence_grid import require_one_profile
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.settings import LIST_SKIPS_DETECTION, SearchSettings

CandidateList = Mapping[str, Sequence[Limits]]


@dataclass(frozen=True)
class SearchRequest:
    """The arguments of `search`."""

    models: Sequence[SourceModel]
    settings: SearchSettings
    candidates: CandidateList | None = None
    confirm_with: Observation | None = None


def check_request(observation: Observation, request: SearchRequest) -> None:
    """Raise InputError if the search cannot be run."""
    names = [model.name for model in request.models]
    if not names or len(set(names)) < len(names):
        raise InputError("give at least one source model, each with a name of its own")

    screened(observation)
    if request.confirm_with is not None:
        screened(request.confirm_with)
    if request.settings.method == "whole_sky":
        require_one_profile(request.models, "method: whole_sky")
    if request.settings.integrator == "multinest":
        require_multinest()
    if request.candidates is None:
        return

    if request.confirm_with is not None or request.settings.recalibrate is not None:
        raise InputError(LIST_SKIPS_DETECTION)
    unknown = set(request.candidates) - set(names)
    if unknown:
        raise InputError(
            f"candidates are listed for {min(unknown)!r}, which is not among the models"
        )
    for model in request.models:
        if not listed_limits(model, request.candidates):
            raise InputError(
                f"no {model.name} is listed: list one, or leave {model.name} out of the models"
            )


def listed_limits(model: SourceModel, candidates: CandidateList) -> list[Limits]:
    """A model's listed limits, cut to its prior."""
    listed = []
    for number, limits in enumerate(candidates.get(model.name, ()), start=1):
        try:
            listed.append(_integrable(model, limits))
        except InputError as error:
            raise InputError(f"{model.name} candidate {number}: {error}") from None
    return listed


def _integrable(model: SourceModel, limits: Limits) -> Limits:
    within = limits.within_prior(model)
    if within is None:
        smallest, largest = model.size_range_deg
        raise InputError(f"its sizes lie outside the prior, {smallest:g} to {largest:g} deg")
    first_edges(within.bands()[0])  # which refuses a disc that is too wide
    return within
