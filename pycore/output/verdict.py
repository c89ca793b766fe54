"""Results in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Tree = Mapping[str, Any]
ANALYSES = {"sources": "source search", "dipole": "dipole analysis", "bianchi": "Bianchi analysis"}


class Finding(NamedTuple):
    """One Bayes factor of a summary, with the statistic that calibrates it."""

    anomaly: str
    ln_bayes_factor: float
    error: float
    statistic: Tree | None


class Answer(NamedTuple):
    headline: str
    sentences: list[str]
    warnings: list[str]


def jeffreys_verdict(ln_bayes_factor: float, anomaly: str) -> str:
    """The Jeffreys scale, with its usual steps at 1, 2.5 and 5."""
    size = abs(ln_bayes_factor)
    if size < 1:
        return "inconclusive"
    strength = "weak" if size < 2.5 else "moderate" if size < 5 else "strong"
    return f"{strength} evidence {'for' if ln_bayes_factor > 0 else 'against'} {anomaly}".rstrip()


def p_text(p: Tree) -> str:
    low, high = p["p_interval95"]
    if not p["exceeding"]:
        return f"p = {p['p_value']:.2g}, the least that these skies can give (under {high:.2g} at 95%)"
    return f"p = {p['p_value']:.2g} ({low:.2g} to {high:.2g} at 95%)"


def findings(summary: Tree) -> Iterator[Finding]:
    statistics = summary.get("calibration", {}).get("statistics", {}).values()

    def finding(anomaly: str, key: str, tree: Tree) -> Finding:
        statistic = next((each for each in statistics if f"{key}.ln_bayes_factor" in each["stands_for"]), None)
        return Finding(anomaly, tree["ln_bayes_factor"], tree["ln_bayes_factor_error"], statistic)

    for name, tree in summary.get("sources", {}).items():
        yield finding(f"{name} sources", f"sources.{name}", tree)
    if (dipole := summary.get("dipole")) and dipole["converged"] and dipole.get("ln_bayes_factor") is not None:
        yield finding("dipole modulation", "dipole", dipole)
    for family, trees in summary.get("bianchi", {}).get("models", {}).items():
        for hand in filter(trees.__contains__, ("left", "right")):
            anomaly = f"{hand}-handed rotation ({family.replace('_', ' ')})"
            yield finding(anomaly, f"bianchi.models.{family}.{hand}", trees[hand])


def answer(summary: Tree) -> Answer:
    warnings = [f"The {ANALYSES.get(name, name)} gave no result: {why}" for name, why in summary["failures"].items()]
    if "dipole" in summary and not summary["dipole"]["converged"]:
        warnings.append("The dipole analysis did not converge, so its numbers must not be used.")
    found = sorted(findings(summary), key=lambda each: -each.ln_bayes_factor)
    favoured = [each for each in found if each.ln_bayes_factor >= 1]
    by_priors = "Under the stated priors, no Bayes factor favours an anomaly by as much as 3 to 1."
    if favoured:
        verdicts = "; ".join(jeffreys_verdict(each.ln_bayes_factor, each.anomaly) for each in favoured)
        by_priors = f"Under the stated priors, the Bayes factors give {verdicts}."
    sentences = [by_priors] if found else []
    if calibration := summary.get("calibration"):
        headline, by_skies = _calibrated(calibration)
        return Answer(headline, [*by_skies, *sentences], warnings)
    sentences.append("No isotropic skies were simulated. A calibrate section would say how often one does as well.")
    if favoured:
        headline = f"This map gives {jeffreys_verdict(favoured[0].ln_bayes_factor, favoured[0].anomaly)}."
    else:
        headline = "No anomaly is favoured in this map." if found else "This run gives no Bayes factor."
    return Answer(headline, sentences, warnings)


def _calibrated(calibration: Tree) -> tuple[str, list[str]]:
    joint, skies, statistics = calibration["joint"], calibration["skies"], calibration["statistics"].values()
    if not joint["exceeding"]:
        headline = f"This map is more unusual than all {skies} simulated isotropic skies."
    elif joint["p_value"] <= 0.01:
        headline = "This map is unusual for an isotropic Gaussian sky."
    elif joint["p_value"] <= 0.05:
        headline = "This map is somewhat unusual for an isotropic Gaussian sky."
    else:
        headline = "This map is consistent with an isotropic Gaussian sky."
    fewest = min(each["exceeding"] for each in statistics)
    *others, last = (each["title"] for each in statistics if each["exceeding"] == fewest)
    tests = f"tests for {', '.join(others)} and {last}" if others else f"test for {last}"
    sentences = [
        f"Of {skies} isotropic skies with the same mask, beam and noise, {joint['exceeding'] or 'none'} stood out as "
        f"much in any of the ways tried. That gives a joint {p_text(joint)}.",
        f"The map stands out most in the {tests}, where {fewest or 'none'} did as well.",
    ]
    if joint["p_value"] <= 0.05 or not joint["exceeding"]:
        sentences.append(
            "One strong feature can show in several tests, and so can a foreground, or a wrong beam, noise or spectrum."
        )
    return headline, sentences
