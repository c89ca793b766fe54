"""The calibration as JSON, as a table of the null skies, and as text to read."""

from typing import Any

from astropy.table import Table

from pycore.calibration.p_values import share_interval
from pycore.calibration.report.words import p_text, small_p_note
from pycore.calibration.results import CalibrationResult, PValue, Recovery

LEVELS = (0.68, 0.95)


def _p(p: PValue) -> dict[str, Any]:
    return {"p_value": p.value, "p_interval95": p.interval95, "exceeding": p.exceeding}


def _share(share: float, total: int) -> dict[str, Any]:
    return {"share": share, "interval95": share_interval(round(share * total), total)}


def _recovery(recovery: Recovery) -> dict[str, Any]:
    return {
        "amplitude_name": recovery.amplitude_name,
        "amplitudes": recovery.amplitudes.tolist(),
        "size_name": recovery.size_name,
        "sizes": recovery.sizes.tolist(),
        "threshold": recovery.threshold,
        "detected": [
            [_share(share, len(recovery.values)) for share in row]
            for row in recovery.detected.tolist()
        ],
        "coverage": [
            {
                "parameter": name,
                "level": level,
                **_share(recovery.covered(name, level), places.size),
            }
            for name, places in recovery.places.items()
            for level in LEVELS
        ],
    }


def summarise(result: CalibrationResult) -> dict[str, Any]:
    """Only a run knows which Bayes factors the statistics stand for, and it fills those in."""
    statistics = {
        name: {
            **{
                key: getattr(each.description, key)
                for key in ("analysis", "title", "quantity", "method", "tail")
            },
            "stands_for": [],
            "value": each.value,
            **_p(each.p),
            "recovery": _recovery(result.recoveries[name]) if name in result.recoveries else None,
        }
        for name, each in result.statistics.items()
    }
    inject = result.settings.inject
    return {
        "skies": result.settings.skies,
        "joint": _p(result.joint),
        "statistics": statistics,
        "inject": inject and inject.model_dump(include={"skies", "coverage_skies", "false_alarm"}),
    }


def null_table(result: CalibrationResult) -> Table:
    columns = {name: each.null_values for name, each in result.statistics.items()}
    return Table(
        columns, meta={"data": {name: each.value for name, each in result.statistics.items()}}
    )


def describe(result: CalibrationResult) -> str:
    """The short table on the screen."""
    skies = result.settings.skies
    lines = [f"calibration: {skies} isotropic skies, through fast stand-ins for the analyses"]
    for each in result.statistics.values():
        about = each.description
        p = _p(each.p)
        lines.append(f"  {about.title}: {about.quantity} = {each.value:.3g}, {p_text(p)}")
        if about.quantity == "ln B" and (note := small_p_note(about.title, p, each.value)):
            lines.append(f"    {note}")
    lines.append(f"  all together: {p_text(_p(result.joint))}")
    return "\n".join(lines)
