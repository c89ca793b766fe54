"""What a search returns.

Positions are Galactic, angles are in degrees, and amplitudes are in ΔT/T. For a template t of unit
amplitude, the map d and its covariance C, q = tᵀC⁻¹d is the matched filter and F = tᵀC⁻¹t the
Fisher information. N̄ is the expected number of sources on the whole sphere. Two results are equal
if their numbers are: their arrays and their models' functions are not compared.
"""

from pycore.sources.results.candidate import (
    Candidate,
    CandidateErrors,
    Cut,
    Draws,
    Dropped,
    PatchShape,
    Reason,
)
from pycore.sources.results.population import Census, OneSource, Population
from pycore.sources.results.search import ModelResult, SearchResult

__all__ = [
    "Candidate",
    "CandidateErrors",
    "Census",
    "Cut",
    "Draws",
    "Dropped",
    "ModelResult",
    "OneSource",
    "PatchShape",
    "Population",
    "Reason",
    "SearchResult",
]
