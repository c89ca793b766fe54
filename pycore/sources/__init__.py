"""The search for localised sources of Feeney et al. 2013.

`model` says what a source is. `pipeline` takes a map through the stages: `grid`, `detection`,
`evidence`, and then `population` and `census`. `paper` holds the recipe of ``method: paper``.
Every stage allows for the marginalised `foregrounds`.
"""

from pycore.sources.candidate_list import read_candidates
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.model.templates import Source, plant
from pycore.sources.pipeline import search
from pycore.sources.results import Candidate, CandidateErrors, ModelResult, Population, SearchResult
from pycore.sources.settings import SearchSettings, ThresholdSettings

__all__ = [
    "Candidate",
    "CandidateErrors",
    "Limits",
    "ModelResult",
    "Population",
    "SearchResult",
    "SearchSettings",
    "Source",
    "SourceModel",
    "ThresholdSettings",
    "bubble",
    "plant",
    "read_candidates",
    "search",
    "texture",
]
