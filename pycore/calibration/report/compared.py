"""What a comparison of runs shows of a calibration."""

from collections.abc import Iterator

from pycore.calibration.results import CalibrationResult
from pycore.contract import Curve, Quantity
from pycore.significance.shown import p_quantity, scan_comparison


def compared(result: CalibrationResult) -> Iterator[Quantity | Curve]:
    """Each p-value, the joint one, and the local ones along each scan."""
    for name, each in result.statistics.items():
        yield p_quantity(f"calibration.statistics.{name}", f"p, {each.description.title}", each.p)
    for name, scan in result.scans.items():
        yield from scan_comparison(f"calibration.scans.{name}", scan)
    yield p_quantity("calibration.joint", "joint p", result.joint)
