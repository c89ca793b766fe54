"""Markdown for the validation page."""

from collections.abc import Iterable, Sequence

from pycore.sources import Candidate


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headings, ["---"] * len(headings), *rows))


def section(title: str, *paragraphs: str) -> str:
    return "\n\n".join([f"## {title}", *paragraphs])


def evidence(candidate: Candidate) -> str:
    return f"{candidate.ln_evidence_ratio:.2f} ± {candidate.ln_evidence_ratio_error:.2f}"
