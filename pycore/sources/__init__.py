"""The search for localised sources of Feeney et al. 2013."""

from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.model.templates import Source, plant
from pycore.sources.pipeline import search
from pycore.sources.results import Candidate, ModelResult, Population
from pycore.sources.settings import SearchSettings

__all__ = [
    "Candidate",
    "Limits",
    "ModelResult",
    "Population",
    "SearchSettings",
    "Source",
    "SourceModel",
    "bubble",
    "plant",
    "search",
    "texture",
]
