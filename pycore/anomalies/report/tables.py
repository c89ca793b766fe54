"""The classic anomalies as their part of summary.json, and as tables."""

from typing import Any

import numpy as np
from astropy.table import Table

from pycore.anomalies.explanations.results import Explained, Explanations
from pycore.anomalies.report import words
from pycore.anomalies.results import Anomaly, AnomalyResult, AnomalyScan
from pycore.significance.results import PValue
from pycore.significance.shown import (
    description_summary,
    p_summary,
    scan_summary,
    scan_table,
    simulations_summary,
)

# The endings of the names of the columns that hold `BAND_LEVELS`.
BAND_ENDINGS = ("low95", "low68", "median", "high68", "high95")
EXPLAINED_KEYS = (
    "title",
    "label",
    "kind",
    "note",
    "caveat",
    "skies",
    "ln_bayes_factor",
    "ln_bayes_factor_error",
)


def summarise(result: AnomalyResult) -> dict[str, Any]:
    """docs/results.md explains each key. `SUMMARY_KEYS` keeps users' names clear of them."""
    names = list(result.statistics)
    with_scans = result.joint_with_scans
    beaten = result.beaten_in_all
    return {
        **{name: _statistic(each) for name, each in result.statistics.items()},
        "statistics": names,
        "skipped": result.skipped,
        "skies": result.skies,
        "scanned_skies": result.scanned_skies,
        "joint": p_summary(result.joint),
        "joint_with_scans": with_scans and p_summary(with_scans),
        "correlations": result.correlations.tolist(),
        "beaten_in_all": beaten and {**beaten._asdict(), "text": words.beaten_text(result)},
        "explanations": {
            "tried": {name: _explained(each) for name, each in result.explanations.tried.items()},
            "absent": result.explanations.absent,
            "caveats": result.explanations.caveats,
        },
        "simulations": result.simulations and simulations_summary(result.simulations),
        "caveats": words.caveats(result),
    }


def _statistic(anomaly: Anomaly) -> dict[str, Any]:
    lon, lat = anomaly.direction or (None, None)
    return {
        "value": anomaly.value,
        **p_summary(anomaly.p),
        "lon_deg": lon,
        "lat_deg": lat,
        "null": dict(zip(BAND_ENDINGS, anomaly.null_band.tolist(), strict=True)),
        "scan": anomaly.scan and _scan(anomaly.scan),
        **description_summary(anomaly.description),
    }


def _scan(scan: AnomalyScan) -> dict[str, Any]:
    directions = None if scan.directions is None else scan.directions.tolist()
    return {**scan_summary(scan), "directions": directions, "best_text": words.best_cut(scan)}


def _explained(explained: Explained) -> dict[str, Any]:
    statistics = {
        name: {"value": explained.values[name], **p_summary(p)}
        for name, p in explained.p_values.items()
    }
    return {
        **{key: getattr(explained, key) for key in EXPLAINED_KEYS},
        "statistics": statistics,
        "joint": p_summary(explained.joint),
    }


def _p_columns(p: PValue) -> dict[str, Any]:
    low, high = p.interval95
    return {"exceeding": p.exceeding, "p_value": p.value, "p_low95": low, "p_high95": high}


def by_statistic(result: AnomalyResult) -> Table:
    """A row for each statistic. NaN stands for a direction or a scan that it lacks."""
    rows = []
    for name, each in result.statistics.items():
        lon, lat = each.direction or (np.nan, np.nan)
        band = zip(BAND_ENDINGS, each.null_band, strict=True)
        rows.append(
            {
                "statistic": name,
                "quantity": each.description.quantity,
                "tail": each.description.tail,
                "value": each.value,
                **_p_columns(each.p),
                "scan_p_value": each.scan.p.value if each.scan else np.nan,
                "lon_deg": lon,
                "lat_deg": lat,
                **{f"null_{ending}": value for ending, value in band},
            }
        )
    meta = {
        "skies": result.skies,
        "scanned_skies": result.scanned_skies,
        "caveats": words.caveats(result),
    }
    return Table(rows, units={"lon_deg": "deg", "lat_deg": "deg"}, meta=meta)


def by_cut(scans: dict[str, AnomalyScan]) -> Table:
    """A row for each cut of each scan. NaN stands for the direction of a cut that is none."""
    table = scan_table(scans)
    directions = [
        np.full((scan.cuts.size, 2), np.nan) if scan.directions is None else scan.directions
        for scan in scans.values()
    ]
    table["lon_deg"], table["lat_deg"] = np.vstack(directions).T
    table["lon_deg"].unit = table["lat_deg"].unit = "deg"
    return table


def by_explanation(explanations: Explanations) -> Table:
    """For each explanation, a row for each statistic and one for their joint p-value."""
    rows = [
        {
            "explanation": name,
            "kind": each.kind,
            "skies": each.skies,
            "statistic": statistic,
            "value": each.values.get(statistic, np.nan),
            **_p_columns(p),
        }
        for name, each in explanations.tried.items()
        for statistic, p in (each.p_values | {"joint": each.joint}).items()
    ]
    return Table(rows, meta={"caveats": explanations.caveats})
