"""The source search's results as JSON, as a catalogue, and as tables to read."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from astropy.table import Table
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as TextTable

from pycore.sources.detection.features import STRONG
from pycore.sources.report import words
from pycore.sources.results import Candidate, ModelResult

NUMBERS = (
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
LIMITS = ("lon_deg", "lat_deg", "radius_deg", "size_min_deg", "size_max_deg")
FITS = (
    "fitted_amplitude",
    "fitted_amplitude_error",
    "fitted_edge_amplitude",
    "fitted_edge_amplitude_error",
)
POPULATION = (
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
)
STAR = "* An amplitude outside the prior, or a size at the end of its range, which is not measured."


def _rows(result: ModelResult) -> Iterator[dict[str, Any]]:
    for candidate, probability in zip(
        result.candidates, result.population.probabilities, strict=True
    ):
        piled = words.at_prior_end(result.model, candidate)
        yield {
            **{name: getattr(candidate, name) for name in (*NUMBERS, *FITS)},
            "at_prior_end": piled,
            "amplitude_text": _amplitude_text(candidate, "amplitude" in piled),
            "probability": probability,
            "limits": asdict(candidate.limits),
            "merged_limits": [asdict(limits) for limits in candidate.merged_limits],
            "patches": [asdict(patch) for patch in candidate.patches],
        }


def _amplitude_text(candidate: Candidate, piled: bool) -> str:
    if candidate.fitted_amplitude is None:
        return "*" if piled else f"{candidate.amplitude:+.1e}"
    return f"{candidate.fitted_amplitude:+.1e} ± {candidate.fitted_amplitude_error:.0e}{'*' if piled else ''}"


def summarise(results: Mapping[str, ModelResult]) -> dict[str, Any]:
    return {name: _summary(result) for name, result in results.items()}


def _summary(result: ModelResult) -> dict[str, Any]:
    population = result.population
    return {
        "blind": result.blind,
        "verdict": words.verdict(population),
        **{name: getattr(population, name) for name in POPULATION},
        "total_number_limit_is_priors": words.total_limit_is_priors(population),
        "expected_number_limit_is_priors": words.paper_limit_is_priors(population),
        "statements": words.statements(result),
        "caveats": words.caveats(result),
        "one_source": result.one_source and asdict(result.one_source),
        "candidates": list(_rows(result)),
        "dropped": [
            asdict(each) | {"is_strong": abs(each.significance) >= STRONG}
            for each in result.dropped
        ],
        "thresholds": [
            {"size_deg": size, "significance": level} for size, level in result.thresholds.items()
        ],
    }


def catalogue(results: Mapping[str, ModelResult]) -> Table:
    names = [
        "model",
        *NUMBERS,
        "probability",
        *(f"limits_{key}" for key in LIMITS),
        *FITS,
        "at_prior_end",
    ]
    rows = [
        [
            name,
            *(row[key] for key in (*NUMBERS, "probability")),
            *(row["limits"][key] for key in LIMITS),
            *(np.nan if row[key] is None else row[key] for key in FITS),
            " ".join(row["at_prior_end"]) or "none",
        ]
        for name, result in results.items()
        for row in _rows(result)
    ]
    units = {name: "deg" for name in names if name.endswith("_deg")}
    dtypes = [str, *[float] * (len(names) - 2), str]
    return Table(
        rows=rows or None, names=names, dtype=dtypes, units=units, meta={"frame": "galactic"}
    )


def describe(results: Mapping[str, ModelResult]) -> str:
    console = Console(
        file=(text := io.StringIO()),
        force_jupyter=False,
        color_system=None,
        markup=False,
        highlight=False,
        width=100,
    )
    for name, result in results.items():
        table = TextTable(
            title=f"{name}: {len(result.candidates)} candidates",
            title_justify="left",
            box=box.SIMPLE_HEAD,
        )
        for heading in (
            "lon",
            "lat",
            "size",
            "amplitude",
            "S/N",
            "unmasked",
            "ln evidence ratio",
            "P(source)",
        ):
            table.add_column(heading, justify="right")
        for row in _rows(result):
            table.add_row(
                *(f"{row[key]:.1f}" for key in ("lon_deg", "lat_deg")),
                f"{row['size_deg']:.1f}{'*' if 'size_deg' in row['at_prior_end'] else ''}",
                row["amplitude_text"],
                f"{abs(row['significance']):.1f}",
                f"{row['unmasked_share']:.2f}",
                f"{row['ln_evidence_ratio']:+.2f} ± {row['ln_evidence_ratio_error']:.2f}",
                f"{row['probability']:.3f}",
            )
        console.print(table)
        if any(words.at_prior_end(result.model, each) for each in result.candidates):
            console.print(f"  {STAR}")
        for sentence in (*words.statements(result), *words.caveats(result)):
            console.print(Padding(sentence, (0, 0, 0, 2), expand=False))
        for dropped in result.dropped:
            if abs(dropped.significance) >= STRONG and dropped.reason != "duplicate":
                console.print(
                    f"  not a candidate ({dropped.reason}): {abs(dropped.significance):.1f} sigma at "
                    f"({dropped.lon_deg:.1f}, {dropped.lat_deg:.1f}), size {dropped.size_deg:.1f}"
                )
        console.print()
    return text.getvalue().rstrip()
