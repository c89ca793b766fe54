"""The classic anomalies as their part of summary.json, and as tables."""

from typing import Any

import numpy as np
from astropy.table import Table

from pycore.anomalies.report import words
from pycore.anomalies.results import Anomaly, AnomalyResult
from pycore.significance.shown import (
    description_summary,
    p_summary,
    scan_summary,
    simulations_summary,
)

# The endings of the names of the columns that hold `BAND_LEVELS`.
BAND_ENDINGS = ("low95", "low68", "median", "high68", "high95")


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
        "beaten_in_all": beaten and beaten._asdict(),
        "explanations": [],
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
        "scan": anomaly.scan and scan_summary(anomaly.scan),
        **description_summary(anomaly.description),
    }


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
                "exceeding": each.p.exceeding,
                "p_value": each.p.value,
                "p_low95": each.p.interval95[0],
                "p_high95": each.p.interval95[1],
                "scan_p_value": each.scan.p.value if each.scan else np.nan,
                "lon_deg": lon,
                "lat_deg": lat,
                **{f"null_{ending}": value for ending, value in band},
            }
        )
    meta = {"skies": result.skies, "scanned_skies": result.scanned_skies}
    return Table(rows, units={"lon_deg": "deg", "lat_deg": "deg"}, meta=meta)
