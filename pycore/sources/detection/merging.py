"""Counting each feature once, where measured candidates overlap or prove to be the same."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pycore.sky.geometry import from_galactic, separation
from pycore.sources.detection.features import SAME_FEATURE_CORRELATION
from pycore.sources.grid.filters import Filters
from pycore.sources.results import Candidate, Dropped

# A candidate with more than this of its posterior in a better one's limits is the same feature.
SAME_FEATURE_OVERLAP = 0.5
# A candidate's errors come from its own limits, so they are cut if it gains this much from others'.
NOTABLE_GAIN = 0.05


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """By falling evidence ratio."""
    return sorted(candidates, key=lambda each: -each.ln_evidence_ratio)


def are_alike(filters: Filters, first: Candidate, second: Candidate | Dropped) -> bool:
    """Whether two templates are so alike that they can only show one feature."""

    def nearest_filter(size_deg: float) -> int:
        return int(np.argmin(np.abs(np.log(filters.sizes_deg / size_deg))))

    angle = separation(
        from_galactic(first.lon_deg, first.lat_deg), from_galactic(second.lon_deg, second.lat_deg)
    )
    indices = nearest_filter(first.size_deg), nearest_filter(second.size_deg)
    return bool(filters.correlation(*indices, angle) > SAME_FEATURE_CORRELATION)


def repeats(filters: Filters, found: Candidate | Dropped, earlier: Iterable[Candidate]) -> bool:
    """Whether it is like any of the earlier ones."""
    return any(are_alike(filters, each, found) for each in earlier)


def distinct(
    filters: Filters, candidates: Iterable[Candidate]
) -> tuple[list[Candidate], list[Candidate]]:
    """The first candidate of each feature, and the duplicates."""
    kept: list[Candidate] = []
    duplicates = []
    for candidate in candidates:
        if repeats(filters, candidate, kept):
            duplicates.append(candidate)
        else:
            kept.append(candidate)
    return kept, duplicates


def merge_overlaps(
    filters: Filters, candidates: Iterable[Candidate], subtracted: Sequence[Candidate]
) -> tuple[list[Candidate], list[Candidate]]:
    """The candidates that count, and the duplicates of those or of the subtracted sources.

    The overlap of two candidates' limits counts for the better one alone.
    """
    kept: list[Candidate] = []
    duplicates = []
    for candidate in best_first(candidates):
        own_probability = 1 - _probability_within(candidate, kept)
        if own_probability == 0 or repeats(filters, candidate, subtracted):
            duplicates.append(candidate)
            continue

        ln_ratio = candidate.ln_evidence_ratio + float(np.log(own_probability))
        rest = replace(candidate, ln_evidence_ratio=ln_ratio)
        for index, better in enumerate(kept):
            overlap = _probability_within(candidate, [better])
            if overlap > SAME_FEATURE_OVERLAP or are_alike(filters, better, candidate):
                kept[index] = _merged(better, rest)
                break
        else:
            kept.append(rest)
    return kept, duplicates


def _probability_within(candidate: Candidate, others: Sequence[Candidate]) -> float:
    """The part of a candidate's posterior that lies within the others' limits."""
    inside = np.zeros(candidate.draws.sizes_deg.size, bool)
    for other in others:
        for limits in other.limits, *other.merged_limits:
            inside |= limits.contains(candidate.draws.directions, candidate.draws.sizes_deg)
    return float(inside.mean())


def _merged(better: Candidate, rest: Candidate) -> Candidate:
    """The better one, with the evidence of both."""
    ln_total = float(np.logaddexp(better.ln_evidence_ratio, rest.ln_evidence_ratio))
    ln_better = better.ln_evidence_ratio - ln_total
    ln_rest = rest.ln_evidence_ratio - ln_total
    error = (
        np.exp(ln_better) * better.ln_evidence_ratio_error
        + np.exp(ln_rest) * rest.ln_evidence_ratio_error
    )

    curve = None
    if better.ln_magnitude_ratio is not None and rest.ln_magnitude_ratio is not None:
        curve = np.logaddexp(
            ln_better + better.ln_magnitude_ratio, ln_rest + rest.ln_magnitude_ratio
        )

    errors = better.errors
    if errors is not None and np.exp(ln_rest) > NOTABLE_GAIN:
        errors = replace(
            errors,
            position_cut_by=errors.position_cut_by or "limits",
            size_cut_by=errors.size_cut_by or "limits",
        )
    return replace(
        better,
        errors=errors,
        ln_evidence_ratio=ln_total,
        ln_evidence_ratio_error=float(error),
        ln_magnitude_ratio=curve,
        merged_limits=(*better.merged_limits, rest.limits),
    )
