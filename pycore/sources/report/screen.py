"""The source search's results as text, for the command, `print` and a notebook."""

from collections.abc import Mapping
from typing import Any

from pycore.output.text import aligned, signed, wrapped
from pycore.sources.report import words
from pycore.sources.report.tables import candidate_rows
from pycore.sources.results import ModelResult

STAR = "* An amplitude outside the prior, or a size at the end of its range, which is not measured."
KEY = (
    "Columns: lon and lat are the Galactic longitude and latitude. ΔT/T is the fitted amplitude "
    "over the CMB's mean temperature, and S/N the signal-to-noise ratio of the whole fit. The "
    "mask, the noise and any marginalised templates leave the unmasked share of the information on "
    "it. ρ is the evidence ratio, of a source there over none. "
    "P(source) is the probability of a source there, if the population exists."
)
ERRORS_KEY = (
    "Errors hold 68% of the posterior, if the candidate is a source. One that is marked (limits) "
    "or (prior) is cut by the candidate's limits or by the prior, and is no measurement."
)


def describe(results: Mapping[str, ModelResult]) -> str:
    """For each model, its candidates and what is known of its population."""
    blocks = [_describe_model(name, result) for name, result in results.items()]
    if any(result.candidates for result in results.values()):
        blocks.append(wrapped(KEY, indent=""))
    if any(each.errors for result in results.values() for each in result.candidates):
        blocks.append(wrapped(ERRORS_KEY, indent=""))
    return "\n\n".join(blocks) or "no source model"


def _describe_model(name: str, result: ModelResult) -> str:
    rows = candidate_rows(result)
    noun = "candidate" if len(rows) == 1 else "candidates"
    lines = [f"{name}: {len(rows)} {noun}"]
    if rows:
        lines += aligned([_cells(row) for row in rows])
        if any(row["at_prior_end"] for row in rows):
            lines.append(wrapped(STAR))
        lines.append("")
    if errors := [_error_cells(row) for row in rows if row["errors"]]:
        lines += [*aligned(errors), ""]

    sentences = words.statements(result) + words.caveats(result) + words.dropped_statements(result)
    lines += [wrapped(sentence) for sentence in sentences]
    return "\n".join(lines)


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """One candidate, by the table's headings."""
    star = "*" if "size_deg" in row["at_prior_end"] else ""
    return {
        "no.": str(row["number"]),
        "lon (°)": f"{row['lon_deg']:.1f}",
        "lat (°)": f"{row['lat_deg']:.1f}",
        "size (°)": _aligned_star(f"{row['size_deg']:.1f}{star}"),
        "ΔT/T ": _aligned_star(row["amplitude_text"]),
        "S/N": f"{abs(row['significance']):.1f}",
        "unmasked": f"{row['unmasked_share']:.2f}",
        "ln ρ": signed(row["ln_evidence_ratio"], row["ln_evidence_ratio_error"]),
        "P(source)": f"{row['probability']:.3f}",
    }


def _error_cells(row: dict[str, Any]) -> dict[str, str]:
    text = row["errors_text"]
    return {
        "no.": str(row["number"]),
        "centre within (°)": text["position"],
        "size at 68% (°)": text["size"],
        "ΔT/T at 68% (1e-5)": text["amplitude"],
    }


def _aligned_star(cell: str) -> str:
    """With room for a star, so that a column's digits line up."""
    return cell if cell.endswith("*") else f"{cell} "
