"""The source search's results as its part of summary.json, and as a catalogue."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from astropy.table import Table

from pycore.sources.report import words
from pycore.sources.results import Candidate, CandidateErrors, ModelResult

# The ΔT/T in which an amplitude's interval is shown.
AMPLITUDE_UNIT = 1e-5
# A smaller error gets no more digits.
SMALLEST_SHOWN = 1e-3
# The attributes of a `Candidate`, its `Limits` and a `Population` that go by their own names.
PEAK_KEYS = (
    "lon_deg",
    "lat_deg",
    "size_deg",
    "amplitude",
    "edge_amplitude",
    "significance",
    "unmasked_share",
    "ln_evidence_ratio",
    "ln_evidence_ratio_error",
)
FIT_KEYS = (
    "fitted_amplitude",
    "fitted_amplitude_error",
    "fitted_edge_amplitude",
    "fitted_edge_amplitude_error",
)
LIMITS_KEYS = ("lon_deg", "lat_deg", "radius_deg", "size_min_deg", "size_max_deg")
POPULATION_KEYS = (
    "no_verdict_reason",
    "ln_bayes_factor",
    "ln_bayes_factor_error",
    "total_number_upper95",
    "total_number_upper95_error",
    "amplitude_interval95",
    "paper_ln_bayes_factor",
    "paper_ln_bayes_factor_error",
    "expected_number_upper95",
    "expected_number_interval68",
    "total_number_limit_is_priors",
    "expected_number_limit_is_priors",
)
ERROR_COLUMNS = (
    "position_radius68_deg",
    "size_lower68_deg",
    "size_upper68_deg",
    "amplitude_lower68",
    "amplitude_upper68",
)
CUT_COLUMNS = ("position_cut_by", "size_cut_by", "amplitude_cut_by")
CATALOGUE_COLUMNS: dict[str, type] = {
    "number": int,
    "model": str,
    **dict.fromkeys(PEAK_KEYS, float),
    "probability": float,
    **{f"limits_{key}": float for key in LIMITS_KEYS},
    **dict.fromkeys(FIT_KEYS, float),
    "at_prior_end": str,
    **dict.fromkeys(ERROR_COLUMNS, float),
    **dict.fromkeys(CUT_COLUMNS, str),
}


def summarise(results: Mapping[str, ModelResult]) -> dict[str, Any]:
    """The `sources` part of summary.json."""
    return {name: _summary(result) for name, result in results.items()}


def candidate_rows(result: ModelResult) -> list[dict[str, Any]]:
    """Each candidate's part of summary.json. Every table of candidates is made from these."""
    rows = []
    candidates = words.numbered(result).items()
    probabilities = result.population.probabilities
    for (number, candidate), probability in zip(candidates, probabilities, strict=True):
        unmeasured = words.at_prior_end(result.model, candidate)
        row = {
            "number": number,
            **{key: getattr(candidate, key) for key in (*PEAK_KEYS, *FIT_KEYS)},
            "at_prior_end": unmeasured,
            "amplitude_text": _amplitude_text(candidate, is_outside="amplitude" in unmeasured),
            "errors": None if candidate.errors is None else asdict(candidate.errors),
            "errors_text": None if candidate.errors is None else _errors_text(candidate.errors),
            "probability": probability,
            "limits": asdict(candidate.limits),
            "merged_limits": [asdict(limits) for limits in candidate.merged_limits],
            "patches": [asdict(patch) for patch in candidate.patches],
        }
        rows.append(row)
    return rows


def catalogue(results: Mapping[str, ModelResult]) -> Table:
    """The candidates of every model, one to a row. Each model's are numbered from 1."""
    rows = [
        _catalogue_row(name, row)
        for name, result in results.items()
        for row in candidate_rows(result)
    ]
    return Table(
        rows=rows or None,
        names=list(CATALOGUE_COLUMNS),
        dtype=list(CATALOGUE_COLUMNS.values()),
        units={name: "deg" for name in CATALOGUE_COLUMNS if name.endswith("_deg")},
        meta={"frame": "galactic"},
    )


def _summary(result: ModelResult) -> dict[str, Any]:
    population = result.population
    dropped = [asdict(peak) | {"is_strong": words.is_strong(peak)} for peak in result.dropped]
    thresholds = [
        {"size_deg": size_deg, "significance": significance}
        for size_deg, significance in result.thresholds.items()
    ]
    return {
        "blind": result.blind,
        "size_definition": words.size_definition(result.model),
        "shared_amplitude": result.model.shared_amplitude,
        "verdict": words.verdict(population),
        **{key: getattr(population, key) for key in POPULATION_KEYS},
        "statements": words.statements(result),
        "caveats": words.caveats(result),
        "one_source": None if result.one_source is None else asdict(result.one_source),
        "candidates": candidate_rows(result),
        "dropped": dropped,
        "dropped_statements": words.dropped_statements(result),
        "thresholds": thresholds,
    }


def _amplitude_text(candidate: Candidate, *, is_outside: bool) -> str:
    """The free fit, with a star if it is outside the prior."""
    if candidate.fitted_amplitude is None:  # format 1 kept only the peak within the prior
        return "*" if is_outside else f"{candidate.amplitude:+.1e}"
    star = "*" if is_outside else ""
    return f"{candidate.fitted_amplitude:+.1e} ± {candidate.fitted_amplitude_error:.0e}{star}"


def _errors_text(errors: CandidateErrors) -> dict[str, str]:
    """For the screen and the report. An error that is no measurement says what cuts it."""

    def marked(text: str, cut_by: str | None) -> str:
        return text if cut_by is None else f"{text} ({cut_by})"

    radius_deg = errors.position_radius68_deg
    smallest, largest = errors.size_interval68_deg
    lowest, highest = errors.amplitude_interval68
    decimals = _decimals((largest - smallest) / 2)
    sizes = f"{smallest:.{decimals}f} to {largest:.{decimals}f}"
    decimals = _decimals((highest - lowest) / 2 / AMPLITUDE_UNIT)
    amplitudes = (
        f"{lowest / AMPLITUDE_UNIT:+.{decimals}f} to {highest / AMPLITUDE_UNIT:+.{decimals}f}"
    )
    return {
        "position": marked(f"{radius_deg:.{_decimals(radius_deg)}f}", errors.position_cut_by),
        "size": marked(sizes, errors.size_cut_by),
        "amplitude": marked(amplitudes, errors.amplitude_cut_by),
    }


def _decimals(error: float) -> int:
    """Enough to show two digits of an error, and at least one."""
    return max(1 - int(np.floor(np.log10(max(error, SMALLEST_SHOWN)))), 1)


def _flat_errors(errors: dict[str, Any] | None) -> dict[str, Any]:
    if errors is None:
        return dict.fromkeys(ERROR_COLUMNS) | dict.fromkeys(CUT_COLUMNS, "unknown")
    numbers = [
        errors["position_radius68_deg"],
        *errors["size_interval68_deg"],
        *errors["amplitude_interval68"],
    ]
    cuts = {name: errors[name] or "none" for name in CUT_COLUMNS}
    return dict(zip(ERROR_COLUMNS, numbers, strict=True)) | cuts


def _catalogue_row(model: str, row: dict[str, Any]) -> list[Any]:
    flat = {
        **row,
        "model": model,
        **{f"limits_{key}": value for key, value in row["limits"].items()},
        "at_prior_end": " ".join(row["at_prior_end"]) or "none",
        **_flat_errors(row["errors"]),
    }
    return [np.nan if flat[name] is None else flat[name] for name in CATALOGUE_COLUMNS]
