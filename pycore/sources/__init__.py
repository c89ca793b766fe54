"""The search for localised sources of Feeney et al. 2013."""

from pycore.config.sources import SearchSettings
from pycore.sources.limits import Limits
from pycore.sources.models import SourceModel, bubble, texture
from pycore.sources.pipeline import search
from pycore.sources.results import Candidate, ModelResult, Population
from pycore.sources.templates import Source, plant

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
