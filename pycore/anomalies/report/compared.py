"""What a comparison of runs shows of the classic anomalies."""

from collections.abc import Iterator

from pycore.anomalies.results import AnomalyResult
from pycore.contract import Curve, Quantity
from pycore.significance.shown import p_quantity, scan_comparison


def compared(result: AnomalyResult) -> Iterator[Quantity | Curve]:
    """Each statistic's value and p-values, and the joint ones."""
    for name, each in result.statistics.items():
        key = f"anomalies.{name}"
        about = each.description
        yield Quantity(f"{key}.value", about.quantity, each.value, form=".4g")
        yield p_quantity(key, f"p, {about.title}", each.p)
        if each.scan:
            after_scan, curve = scan_comparison(f"{key}.scan", each.scan)
            yield after_scan
            if each.scan.directions is None:  # else its cuts lie along no line
                yield curve
    yield p_quantity("anomalies.joint", "joint p", result.joint)
    if result.joint_with_scans:
        name = "joint p, after the scans"
        yield p_quantity("anomalies.joint_with_scans", name, result.joint_with_scans)
