"""The calibration as JSON, as a table of the null skies, and as text to read."""

from typing import Any

from astropy.table import Table

from pycore.calibration.report.words import (
    fixed_cut_notes,
    scan_text,
    small_p_note,
)
from pycore.calibration.results import CalibrationResult, Recovery
from pycore.output.text import INDENT, wrapped
from pycore.significance.p_values import binomial_interval
from pycore.significance.shown import (
    description_summary,
    p_summary,
    p_text,
    scan_summary,
    simulations_summary,
    skies_name,
)

COVERAGE_LEVELS = (0.68, 0.95)
INJECTION_KEYS = {"skies", "coverage_skies", "false_alarm"}


def summarise(result: CalibrationResult) -> dict[str, Any]:
    """Its part of summary.json. Only a run knows each statistic's `stands_for`, and adds that."""
    statistics = {}
    for name, statistic in result.statistics.items():
        recovery = result.recoveries.get(name)
        statistics[name] = {
            **description_summary(statistic.description),
            "value": statistic.value,
            **p_summary(statistic.p),
            "recovery": recovery and _recovery(recovery),
        }
    inject = result.settings.inject
    return {
        "skies": result.skies,
        "joint": p_summary(result.joint),
        "statistics": statistics,
        "scans": {name: scan_summary(scan) for name, scan in result.scans.items()},
        "simulations": result.simulations and simulations_summary(result.simulations),
        "inject": inject and inject.model_dump(include=INJECTION_KEYS),
    }


def _recovery(recovery: Recovery) -> dict[str, Any]:
    skies = len(recovery.values)
    detected = [[_fraction(each, skies) for each in row] for row in recovery.detected.tolist()]
    coverage = []
    for parameter, places in recovery.places.items():
        for level in COVERAGE_LEVELS:
            covered = _fraction(recovery.covered(parameter, level), places.size)
            coverage.append({"parameter": parameter, "level": level, **covered})
    return {
        "amplitude_name": recovery.amplitude_name,
        "amplitudes": recovery.amplitudes.tolist(),
        "size_name": recovery.size_name,
        "sizes": recovery.sizes.tolist(),
        "threshold": recovery.threshold,
        "detected": detected,
        "coverage": coverage,
    }


def _fraction(fraction: float, total: int) -> dict[str, Any]:
    return {"share": fraction, "interval95": binomial_interval(round(fraction * total), total)}


def null_table(result: CalibrationResult) -> Table:
    """A column for each test and a row for each null sky, with the map's values as `meta`.

    A scan's column holds the least local p-value.
    """
    columns = {name: each.null_values for name, each in result.statistics.items()}
    map_values = {name: each.value for name, each in result.statistics.items()}
    for name, scan in result.scans.items():
        columns[f"{name}_least_p"] = scan.null_least_p_values
        map_values[f"{name}_least_p"] = float(scan.local_p_values.min())
    return Table(columns, meta={"data": map_values})


def describe(result: CalibrationResult) -> str:
    """The short table on the screen."""
    summary = summarise(result)
    used = result.simulations
    skies = f"{result.skies} {skies_name(used is not None)}"
    lines = [f"calibration: {skies}, through fast stand-ins for the analyses"]
    for each in result.statistics.values():
        about = each.description
        p = p_summary(each.p)
        lines.append(wrapped(f"{about.title}: {about.quantity} = {each.value:.3g}, {p_text(p)}"))
        if about.quantity == "ln B" and (note := small_p_note(about.title, p, each.value)):
            lines.append(wrapped(note, 2 * INDENT))
    for scan in summary["scans"].values():
        lines.append(wrapped(f"{scan['title']}: {scan_text(scan)}"))
    lines.append(wrapped(f"all together: {p_text(p_summary(result.joint))}"))
    lines += map(wrapped, fixed_cut_notes(summary))
    if used is not None:
        lines += map(wrapped, [*used.notes, *used.caveats])
    return "\n".join(lines)
