"""What a comparison of runs shows of a calibration."""

from collections import defaultdict
from collections.abc import Iterator

from pycore.calibration.results import CalibrationResult, PValue
from pycore.contract import Curve, Quantity


def compared(result: CalibrationResult) -> Iterator[Quantity | Curve]:
    """Each p-value, the joint one, and the local ones along each scan."""
    scans = defaultdict(list)
    for name, statistic in result.statistics.items():
        about = statistic.description
        if about.scan is None:
            yield _quantity(f"statistics.{name}", f"p, {about.title}", statistic.p)
        else:
            scans[about.scan.name].append((about.scan, statistic.p.value))

    for name, points in scans.items():
        first, _ = points[0]
        # CALIBRATION: yield _quantity(f"scans.{name}", f"p after the scan, {first.title}", ITS GLOBAL PValue)
        yield Curve(
            f"calibration.scans.{name}.local_p_values",
            f"local p, {first.title}",
            first.cut,
            cuts=[point.value for point, _ in points],
            values=[p for _, p in points],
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
        note="" if p.exceeding else "the least that its skies can give",
        is_probability=True,
    )
