"""The short table that the command and `print(result)` show."""

from collections.abc import Iterator

from pycore.anomalies.explanations.results import Explained
from pycore.anomalies.report import words
from pycore.anomalies.results import Anomaly, AnomalyResult
from pycore.output.text import INDENT, aligned, digits, wrapped
from pycore.significance.results import PValue
from pycore.significance.shown import p_summary, p_text


def describe(result: AnomalyResult) -> str:
    """A row for each statistic, and then what they say together."""
    rows = [_row(name, each) for name, each in result.statistics.items()]
    filled = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = aligned([{heading: row[heading] for heading in filled} for row in rows])
    heading = f"anomalies: among {words.skies_text(result, result.skies)}"
    sentences = map(wrapped, _sentences(result))
    return "\n".join([heading, *map(str.rstrip, table), *sentences, *_explanation_lines(result)])


def _row(name: str, anomaly: Anomaly) -> dict[str, str]:
    low, high = anomaly.p.interval95
    return {
        "statistic": name,
        "value": digits(anomaly.value),
        "p": _p_cell(anomaly.p),
        "95% interval": f"{low:.2g} to {high:.2g}",
        "p after scan": _p_cell(anomaly.scan.p) if anomaly.scan else "",
        "direction": words.place(anomaly.direction) if anomaly.direction else "",
    }


def _p_cell(p: PValue) -> str:
    return f"{'' if p.exceeding else '≲ '}{p.value:.2g}"


def _sentences(result: AnomalyResult) -> Iterator[str]:
    if (count := len(result.statistics)) > 1:
        joint = p_text(p_summary(result.joint))
        yield f"joint, for the most unusual of these {count}: {joint}"
    if result.joint_with_scans:
        skies = words.skies_text(result, result.scanned_skies)
        yield f"with the scans, on {skies}: {p_text(p_summary(result.joint_with_scans))}"
    if result.beaten_in_all:
        yield words.beaten_text(result)
    for name, reason in result.skipped.items():
        yield f"{name} is skipped. {reason}"
    if result.simulations:
        yield from result.simulations.notes
    yield from words.caveats(result)


def _explanation_lines(result: AnomalyResult) -> Iterator[str]:
    """Their labels are too long to head columns, so each has a number."""
    explanations = result.explanations
    numbered = {f"({number})": each for number, each in enumerate(explanations.tried.values(), 1)}
    if numbered:
        yield wrapped("p-values if an explanation is granted:")
        for number, each in numbered.items():
            yield wrapped(f"{number} {each.label} ({_support(each)})", 2 * INDENT)
        rows = [
            {"statistic": name, "as it is": _p_cell(anomaly.p)}
            | {number: _p_cell(each.p_values[name]) for number, each in numbered.items()}
            for name, anomaly in result.statistics.items()
        ]
        together = {"statistic": "joint", "as it is": _p_cell(result.joint)}
        together |= {number: _p_cell(each.joint) for number, each in numbered.items()}
        yield from aligned([*rows, together])
        yield wrapped(" ".join(explanations.caveats))
    yield from map(wrapped, explanations.absent.values())


def _support(explained: Explained) -> str:
    if explained.ln_bayes_factor is None:
        return "no verdict"
    return f"ln B = {explained.ln_bayes_factor:+.2f}"
