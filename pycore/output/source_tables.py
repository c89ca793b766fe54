"""The source search's results as JSON, as a catalogue, and as tables to read."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from astropy.table import Table
from rich import box
from rich.console import Console
from rich.table import Table as TextTable

from pycore.output.verdict import jeffreys_verdict
from pycore.sources.detection import STRONG
from pycore.sources.results import ModelResult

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


def _rows(result: ModelResult) -> Iterator[dict[str, Any]]:
    for candidate, probability in zip(result.candidates, result.population.probabilities, strict=True):
        yield {
            **{name: getattr(candidate, name) for name in NUMBERS},
            "probability": probability,
            "limits": asdict(candidate.limits),
            "merged_limits": [asdict(limits) for limits in candidate.merged_limits],
            "patches": [asdict(patch) for patch in candidate.patches],
        }


def summarise(results: Mapping[str, ModelResult]) -> dict[str, Any]:
    return {
        name: {
            "expected_number_upper95": result.population.expected_number_upper95,
            "expected_number_interval68": result.population.expected_number_interval68,
            "amplitude_interval95": result.population.amplitude_interval95,
            "ln_bayes_factor": result.population.ln_bayes_factor,
            "ln_bayes_factor_error": result.population.ln_bayes_factor_error,
            "one_source": result.one_source and asdict(result.one_source),
            "candidates": list(_rows(result)),
            "dropped": [asdict(dropped) for dropped in result.dropped],
            "thresholds": [{"size_deg": size, "significance": level} for size, level in result.thresholds.items()],
        }
        for name, result in results.items()
    }


def catalogue(results: Mapping[str, ModelResult]) -> Table:
    names = ["model", *NUMBERS, "probability", *(f"limits_{key}" for key in LIMITS)]
    rows = [
        [name, *(row[key] for key in (*NUMBERS, "probability")), *(row["limits"][key] for key in LIMITS)]
        for name, result in results.items()
        for row in _rows(result)
    ]
    units = {name: "deg" for name in names if name.endswith("_deg")}
    dtypes = [str] + [float] * (len(names) - 1)
    return Table(rows=rows or None, names=names, dtype=dtypes, units=units, meta={"frame": "galactic"})


def print_results(results: Mapping[str, ModelResult]) -> None:
    console = Console(markup=False, highlight=False, width=100)
    for name, result in results.items():
        population = result.population
        table = TextTable(
            title=f"{name}: {len(result.candidates)} candidates", title_justify="left", box=box.SIMPLE_HEAD
        )
        for heading in "lon", "lat", "size", "amplitude", "S/N", "unmasked", "ln evidence ratio", "P(source)":
            table.add_column(heading, justify="right")
        for row in _rows(result):
            table.add_row(
                *(f"{row[key]:.1f}" for key in ("lon_deg", "lat_deg", "size_deg")),
                f"{row['amplitude']:+.1e}",
                f"{abs(row['significance']):.1f}",
                f"{row['unmasked_share']:.2f}",
                f"{row['ln_evidence_ratio']:+.2f} +- {row['ln_evidence_ratio_error']:.2f}",
                f"{row['probability']:.3f}",
            )
        console.print(table)
        verdict = jeffreys_verdict(population.ln_bayes_factor, "a population")
        console.print(
            f"  ln Bayes factor {population.ln_bayes_factor:+.2f} +- {population.ln_bayes_factor_error:.2f}: {verdict}"
        )
        console.print(
            f"  expected number < {population.expected_number_upper95:.2f} at 95% "
            f"(the prior ends at {population.expected_numbers[-1]:g})"
        )
        if one := result.one_source:
            console.print(f"  one source anywhere: ln B {one.ln_bayes_factor:+.2f} +- {one.ln_bayes_factor_error:.2f}")
        if population.amplitude_interval95:
            console.print("  amplitude {:.2e} to {:.2e} at 95%".format(*population.amplitude_interval95))
        for dropped in result.dropped:
            if abs(dropped.significance) >= STRONG and dropped.reason != "duplicate":
                console.print(
                    f"  not counted ({dropped.reason}): {abs(dropped.significance):.1f} sigma at "
                    f"({dropped.lon_deg:.1f}, {dropped.lat_deg:.1f}), size {dropped.size_deg:.1f}"
                )
        console.print()
