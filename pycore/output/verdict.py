"""Results in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Tree = Mapping[str, Any]
ANALYSES = {"sources": "source search", "dipole": "dipole analysis", "bianchi": "Bianchi analysis"}
SMALL_P, TINY_P = 0.05, 0.01
# The Jeffreys scale's steps in ln B.
WEAK, MODERATE, STRONG = 1.0, 2.5, 5.0


class Finding(NamedTuple):
    """A row of the report's first table: a Bayes factor, the statistic that calibrates it, or both."""

    anomaly: str
    ln_bayes_factor: float | None = None
    error: float | None = None
    statistic: Tree | None = None
    caveats: Sequence[str] = ()


class Answer(NamedTuple):
    headline: str
    sentences: list[str]
    warnings: list[str]
    notes: list[str]
    """They explain the table."""


def jeffreys_verdict(ln_bayes_factor: float, anomaly: str) -> str:
    size = abs(ln_bayes_factor)
    if size < WEAK:
        return "inconclusive"
    strength = "weak" if size < MODERATE else "moderate" if size < STRONG else "strong"
    return f"{strength} evidence {'for' if ln_bayes_factor > 0 else 'against'} {anomaly}".rstrip()


def p_text(p: Tree) -> str:
    low, high = p["p_interval95"]
    if not p["exceeding"]:
        return f"p = {p['p_value']:.2g}, the least that these skies can give (under {high:.2g} at 95%)"
    return f"p = {p['p_value']:.2g} ({low:.2g} to {high:.2g} at 95%)"


def small_p_note(anomaly: str, statistic: Tree, ln_bayes_factor: float) -> str | None:
    """Why a small p-value can stand beside a Bayes factor that does not favour the anomaly, if it does here."""
    if statistic["p_value"] > SMALL_P or ln_bayes_factor >= 0:
        return None
    return (
        f"For {anomaly}, p = {statistic['p_value']:.2g} is small and yet ln B = {ln_bayes_factor:+.2f} is negative. "
        "They answer different questions. p says that few isotropic skies look so much like this anomaly. B also "
        "charges the model for its whole prior, most of which predicts a stronger signal than the map has."
    )


def findings(summary: Tree) -> Iterator[Finding]:
    statistics = list(summary.get("calibration", {}).get("statistics", {}).values())
    unpaired = list(statistics)
    for anomaly, key, tree in _bayes_factors(summary):
        statistic = next((each for each in statistics if f"{key}.ln_bayes_factor" in each["stands_for"]), None)
        if statistic in unpaired:
            unpaired.remove(statistic)
        yield Finding(anomaly, tree["ln_bayes_factor"], tree["ln_bayes_factor_error"], statistic, tree["caveats"])
    for statistic in unpaired:
        yield Finding(statistic["title"], statistic=statistic)


def _bayes_factors(summary: Tree) -> Iterator[tuple[str, str, Tree]]:
    """Those that carry a verdict: the anomaly, and the key and content of its part of the summary."""
    for name, tree in summary.get("sources", {}).items():
        if tree["verdict"] is not None:
            yield f"{name} sources", f"sources.{name}", tree
    if (dipole := summary.get("dipole")) and dipole["converged"] and dipole.get("ln_bayes_factor") is not None:
        yield "dipole modulation", "dipole", dipole
    for family, trees in summary.get("bianchi", {}).get("models", {}).items():
        for hand in filter(trees.__contains__, ("left", "right")):
            anomaly = f"{hand}-handed rotation ({family.replace('_', ' ')})"
            yield anomaly, f"bianchi.models.{family}.{hand}", trees[hand]


def answer(summary: Tree) -> Answer:
    rows = list(findings(summary))
    judged = [(each.ln_bayes_factor, each.anomaly) for each in rows if each.ln_bayes_factor is not None]
    favoured = [jeffreys_verdict(*each) for each in sorted(judged, reverse=True) if each[0] >= WEAK]

    sentences = []
    if favoured:
        sentences.append(f"Under the stated priors, the Bayes factors give {'; '.join(favoured)}.")
    elif judged:
        sentences.append("Under the stated priors, no Bayes factor favours an anomaly by as much as e to 1.")
    for name, tree in summary.get("sources", {}).items():
        if tree["verdict"] is None:
            sentences.append(f"For {name} sources: {tree['no_verdict_reason']}")

    calibration = summary.get("calibration")
    if calibration:
        sentences = [*_by_null_skies(calibration), *sentences]
    else:
        sentences.append("No isotropic skies were simulated. A calibrate section would say how often one does as well.")
    return Answer(_headline(calibration, favoured, len(judged), rows), sentences, _warnings(summary), _notes(rows))


def _headline(calibration: Tree | None, favoured: Sequence[str], judged: int, rows: Sequence[Finding]) -> str:
    joint = calibration["joint"] if calibration else None
    if calibration and joint and not joint["exceeding"]:
        return f"This map is more unusual than all {calibration['skies']} simulated isotropic skies."
    if joint and joint["p_value"] <= TINY_P:
        return "This map is unusual for an isotropic Gaussian sky."
    if joint and joint["p_value"] <= SMALL_P:
        return "This map is somewhat unusual for an isotropic Gaussian sky."
    if favoured and joint:
        return f"This map gives {favoured[0]}, but isotropic skies often stand out as much."
    if favoured:
        return f"This map gives {favoured[0]}."
    if not judged and not joint:
        return "This run gives no verdict."
    return f"No anomaly was found by {_tests_in_brief(rows)}."


def _tests_in_brief(rows: Sequence[Finding]) -> str:
    if len(rows) == 1:
        return f"the test for {rows[0].anomaly}"
    return f"these {len(rows)} tests"


def _by_null_skies(calibration: Tree) -> list[str]:
    joint, skies, statistics = calibration["joint"], calibration["skies"], calibration["statistics"].values()
    fewest = min(each["exceeding"] for each in statistics)
    *others, last = (each["title"] for each in statistics if each["exceeding"] == fewest)
    tests = f"tests for {', '.join(others)} and {last}" if others else f"test for {last}"
    sentences = [
        f"Of {skies} isotropic skies with the same mask, beam and noise, {joint['exceeding'] or 'none'} stood out as "
        f"much in any of the ways tried. That gives a joint {p_text(joint)}.",
        f"The map stands out most in the {tests}, where {fewest or 'none'} did as well.",
    ]
    if joint["p_value"] <= SMALL_P or not joint["exceeding"]:
        sentences.append(
            "One strong feature can show in several tests, and so can a foreground, or a wrong beam, noise or spectrum."
        )
    return sentences


def _warnings(summary: Tree) -> list[str]:
    warnings = [f"The {ANALYSES.get(name, name)} gave no result: {why}" for name, why in summary["failures"].items()]
    if "dipole" in summary and not summary["dipole"]["converged"]:
        warnings.append("The dipole analysis did not converge, so its numbers must not be used.")
    return [*warnings, *summary["sky"].get("caveats", ())]


def _notes(rows: Sequence[Finding]) -> list[str]:
    notes = []
    for row in rows:
        notes += [f"{row.anomaly[0].upper()}{row.anomaly[1:]}: {caveat}" for caveat in row.caveats]
        if row.statistic is None:
            continue
        value = row.ln_bayes_factor
        if value is None and row.statistic["quantity"] == "ln B":
            value = row.statistic["value"]
        if value is not None and (note := small_p_note(row.anomaly, row.statistic, value)):
            notes.append(note)
    return notes
