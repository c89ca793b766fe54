"""Markdown for the validation page."""

from collections.abc import Iterable, Sequence

import numpy as np

from pycore.bianchi import Posterior
from pycore.sources import Candidate


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |"
        for row in (headings, ["---"] * len(headings), *rows)
    )


def section(title: str, *paragraphs: str) -> str:
    return "\n\n".join([f"## {title}", *paragraphs])


def evidence(candidate: Candidate) -> str:
    return f"{candidate.ln_evidence_ratio:.2f} ± {candidate.ln_evidence_ratio_error:.2f}"


def estimate(posterior: Posterior, name: str) -> str:
    """The mean and standard deviation, to two digits of the latter."""
    unit, suffix = {"a_s": (1e-9, "e-9"), "vorticity": (1e-10, "e-10")}.get(name, (1, ""))
    mean, sd = posterior.mean(name) / unit, posterior.sd(name) / unit
    digits = max(1 - int(np.floor(np.log10(sd))), 0)
    return (
        f"({mean:.{digits}f} ± {sd:.{digits}f}){suffix}"
        if suffix
        else f"{mean:.{digits}f} ± {sd:.{digits}f}"
    )
