"""p-values as parts of summary.json, as tables and in words, for every result that has them."""

from collections.abc import Mapping
from typing import Any, Protocol

from astropy.table import Table, vstack

from pycore.arrays import Real
from pycore.contract import Curve, Description, Quantity, ScanPoint
from pycore.significance.results import PValue
from pycore.simulations.results import UsedSimulations

SMALL_P = 0.05
TINY_P = 0.01
DESCRIPTION_KEYS = ("analysis", "title", "quantity", "method", "tail")


class Scan(Protocol):
    """The map along a scan, as any result holds it."""

    @property
    def description(self) -> Description: ...
    @property
    def point(self) -> ScanPoint: ...
    @property
    def best(self) -> int: ...
    @property
    def cuts(self) -> Real: ...
    @property
    def values(self) -> Real: ...
    @property
    def local(self) -> list[PValue]: ...
    @property
    def local_p_values(self) -> Real: ...
    @property
    def p(self) -> PValue: ...


def p_summary(p: PValue) -> dict[str, Any]:
    """The three keys that every p-value has."""
    return {"p_value": p.value, "p_interval95": p.interval95, "exceeding": p.exceeding}


def description_summary(about: Description) -> dict[str, Any]:
    """What a statistic is."""
    return {key: getattr(about, key) for key in DESCRIPTION_KEYS}


def scan_summary(scan: Scan) -> dict[str, Any]:
    """Its own p-value allows for the scan, and `local` does not."""
    return {
        **description_summary(scan.description),
        "title": scan.point.title,
        "cut": scan.point.cut,
        "best_cut": scan.point.value,
        "value": float(scan.values[scan.best]),
        "local": p_summary(scan.local[scan.best]),
        **p_summary(scan.p),
        "cuts": scan.cuts.tolist(),
        "values": scan.values.tolist(),
        "local_p_values": scan.local_p_values.tolist(),
    }


def simulations_summary(used: UsedSimulations) -> dict[str, Any]:
    """The user's own null skies."""
    return {
        "notes": used.notes,
        "caveats": used.caveats,
        "mean_power": [band._asdict() for band in used.mean_power],
        "cmb": [each._asdict() for each in used.cmb],
        "noise": [each._asdict() for each in used.noise],
    }


def scan_table(scans: Mapping[str, Scan]) -> Table:
    """A row for each cut of each scan, with the map's value and its local p-value."""
    parts = []
    for name, scan in scans.items():
        columns = {
            "scan": [name] * scan.cuts.size,
            "cut": scan.cuts.astype(float),
            "value": scan.values,
            "exceeding": [each.exceeding for each in scan.local],
            "local_p_value": scan.local_p_values,
            "local_p_low95": [each.interval95[0] for each in scan.local],
            "local_p_high95": [each.interval95[1] for each in scan.local],
        }
        parts.append(Table(columns))
    return vstack(parts)


def p_quantity(key: str, name: str, p: PValue) -> Quantity:
    """For a comparison of runs. `key` is where its three keys stand in summary.json."""
    low, high = p.interval95
    return Quantity(
        f"{key}.p_value",
        name,
        p.value,
        lower95=low,
        upper95=high,
        is_least=not p.exceeding,
        is_probability=True,
    )


def scan_comparison(key: str, scan: Scan) -> tuple[Quantity, Curve]:
    """For a comparison of runs: the p-value after the scan, and the local ones along it."""
    curve = Curve(
        f"{key}.local_p_values",
        f"local p, {scan.point.title}",
        scan.point.cut,
        cuts=scan.cuts.tolist(),
        values=scan.local_p_values.tolist(),
        is_probability=True,
    )
    return p_quantity(key, f"p after the scan, {scan.point.title}", scan.p), curve


def skies_name(are_supplied: bool) -> str:
    """What the null skies are called, if they are the user's or pycore's."""
    return "supplied simulations" if are_supplied else "isotropic skies"


def p_label(p: PValue) -> str:
    """Without its interval. One that no sky reached is a bound."""
    return f"p {'=' if p.exceeding else '≲'} {p.value:.2g}"


def p_text(p: Mapping[str, Any]) -> str:
    """A p-value of the summary, with its interval."""
    value = p["p_value"]
    low, high = p["p_interval95"]
    if not p["exceeding"]:
        return f"p = {value:.2g}, the least that these skies can give (under {high:.2g} at 95%)"
    return f"p = {value:.2g} ({low:.2g} to {high:.2g} at 95%)"
