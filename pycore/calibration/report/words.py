"""p-values in words. They are read from the summary, which the screen and the report share."""

from collections.abc import Iterator, Mapping
from typing import Any

from pycore.significance.shown import SMALL_P, p_text, skies_name


def skies_text(calibration: Mapping[str, Any]) -> str:
    """The null skies: how many, and whose."""
    return f"{calibration['skies']} {skies_name(bool(calibration.get('simulations')))}"


def scan_text(scan: Mapping[str, Any]) -> str:
    """Where the map stands out most, and what is left of that after the scan."""
    cut = scan["cut"]
    cuts = scan["cuts"]
    local = scan["local"]
    relation = "=" if local["exceeding"] else "≲"
    return (
        f"the map stands out most at {cut} = {scan['best_cut']:g}, where {scan['quantity']} = "
        f"{scan['value']:.3g} and the local p {relation} {local['p_value']:.2g}; "
        f"allowing for every {cut} tried, from {cuts[0]:g} to {cuts[-1]:g}, {p_text(scan)}"
    )


def fixed_cut_notes(calibration: Mapping[str, Any]) -> Iterator[str]:
    """The joint p-value may pass for the one that allows for a scan, beside tests at one cut."""
    analyses = {each["analysis"] for each in calibration["statistics"].values()}
    scans = calibration.get("scans", {}).values()
    for cut in dict.fromkeys(scan["cut"] for scan in scans if scan["analysis"] in analyses):
        yield (
            f"The joint p-value counts the tests at a fixed {cut} too, and cannot allow for how "
            "that was chosen. If it was chosen by eye, quote the scan's."
        )


def small_p_note(anomaly: str, p: Mapping[str, Any], ln_bayes_factor: float) -> str | None:
    """Why a small p-value can stand beside a Bayes factor against the anomaly, if it does here."""
    if p["p_value"] > SMALL_P or ln_bayes_factor >= 0:
        return None
    return (
        f"For {anomaly}, p = {p['p_value']:.2g} is small and yet ln B = {ln_bayes_factor:+.2f} is "
        "negative. They answer different questions. p says that few isotropic skies look so much "
        "like this anomaly. B also charges the model for its whole prior, most of which predicts a "
        "stronger signal than the map has."
    )
