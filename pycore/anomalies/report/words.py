"""The sentences that the screen, summary.json and the report share."""

from pycore.anomalies.results import AnomalyResult, AnomalyScan
from pycore.anomalies.settings import CLASSIC
from pycore.significance.shown import p_label, p_summary, p_text, skies_name

CHOSEN_AFTERWARDS = (
    "The built-in statistics were chosen after the real sky was seen, from among many that could "
    "have been. No p-value can allow for that, so for that sky they overstate the surprise."
)


def listed(names: list[str]) -> str:
    """As in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def skies_text(result: AnomalyResult, count: int) -> str:
    """So many of its null skies."""
    return f"{count:,} {skies_name(result.simulations is not None)}"


def place(direction: tuple[float, float]) -> str:
    """A Galactic longitude and latitude."""
    lon, lat = direction
    return f"({round(lon) % 360}°, {round(lat):+d}°)"


def best_cut(scan: AnomalyScan) -> str:
    """Where the map stands out most."""
    if scan.directions is None:
        return f"{scan.point.value:g}"
    return place(scan.directions[scan.best])


def subject(result: AnomalyResult) -> str:
    """What the verdict is about. One statistic cannot speak for all, nor a user's for the rest."""
    first, *others = result.statistics.values()
    if not others:
        return f"the test for {first.description.title}"
    if result.statistics.keys() & set(CLASSIC):
        return "the classic anomalies"
    return "your own statistics"


def scope(result: AnomalyResult) -> str:
    """What was tested."""
    titles = [each.description.title for each in result.statistics.values()]
    among = f"{subject(result)}, among {skies_text(result, result.skies)}"
    return f"{among}: {listed(titles)}" if len(titles) > 1 else among


def caveats(result: AnomalyResult) -> list[str]:
    """Sentences that change how the numbers may be read."""
    sentences = list(result.caveats)
    if result.statistics.keys() & set(CLASSIC):
        sentences.append(CHOSEN_AFTERWARDS)
    if result.simulations:
        sentences += result.simulations.caveats
    return sentences


def opening(result: AnomalyResult) -> list[str]:
    """The answer, for the top of the report."""
    best = min(result.statistics.values(), key=lambda each: each.p.value)
    among = f"Among {skies_text(result, result.skies)}"
    count = len(result.statistics)
    # Only the p-value that allows for the most has its interval here.
    joint = p_label(result.joint) if result.joint_with_scans else p_text(p_summary(result.joint))
    sentences = [f"{among}, {subject(result)} gives {joint}."]
    if count > 1:
        sentences = [
            f"{among}, the least p-value of {subject(result)} is that for "
            f"{best.description.title}, {p_label(best.p)}.",
            f"Allowing for having tried these {count} statistics, {joint}.",
        ]
    if result.joint_with_scans:
        p = p_summary(result.joint_with_scans)
        scans = "the scans of their cuts too" if count > 1 else "the scan of its cut"
        sentences.append(f"Allowing for {scans}, {p_text(p)}.")
    if result.skipped:
        sentences.append(
            f"This map is too coarse or too masked for {listed(list(result.skipped))}."
        )
    return sentences


def beaten_text(result: AnomalyResult) -> str:
    """The count of skies that beat the map in a set, and what it is not."""
    beaten = result.beaten_in_all
    assert beaten is not None
    skies = skies_text(result, result.skies)
    low, high = beaten.interval95
    fraction = f"under {high:.2g} at 95%"
    if beaten.sky_count:
        fraction = f"of {beaten.fraction:.2g} ({low:.2g} to {high:.2g} at 95%)"
    return (
        f"Of {skies}, {beaten.sky_count or 'none'} beat the map in all of "
        f"{listed(list(beaten.statistics))} at once, a fraction {fraction}. That is no p-value, "
        "since it tends to be small for an isotropic map too."
    )
