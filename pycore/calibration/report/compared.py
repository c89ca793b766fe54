"""What a comparison of runs shows of a calibration."""

from collections.abc import Iterator

from pycore.calibration.results import CalibrationResult
from pycore.contract import Curve, Quantity
from pycore.significance.results import PValue


def compared(result: CalibrationResult) -> Iterator[Quantity | Curve]:
    """Each p-value, the joint one, and the local ones along each scan."""
    for name, statistic in result.statistics.items():
        yield _quantity(f"statistics.{name}", f"p, {statistic.description.title}", statistic.p)
    for name, scan in result.scans.items():
        yield _quantity(f"scans.{name}", f"p after the scan, {scan.point.title}", scan.p)
        yield Curve(
            f"calibration.scans.{name}.local_p_values",
            f"local p, {scan.point.title}",
            scan.point.cut,
            cuts=scan.cuts.tolist(),
            values=scan.local_p_values.tolist(),
            is_probability=True,
        )
    yield _quantity("joint", "joint p", result.joint)


def _quantity(key: str, name: str, p: PValue) -> Quantity:
    low, high = p.interval95
    return Quantity(
        f"calibration.{key}.p_value",
        name,
        p.value,
        lower95=low,
        upper95=high,
        is_least=not p.exceeding,
        is_probability=True,
    )
