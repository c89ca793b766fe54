"""Markdown for the validation page."""

from collections.abc import Iterable, Sequence

import numpy as np

from pycore.bianchi import PatternResult, Posterior
from pycore.calibration import PValue
from pycore.sources import Candidate

# Parameters that are written in units of a power of ten.
EXPONENTS = {"a_s": -9, "vorticity": -10}

Row = Sequence[object]


def table(headings: Sequence[str], rows: Iterable[Row]) -> str:
    """A table whose cells are written by `str`."""
    rule = ["---"] * len(headings)
    lines = [" | ".join(map(str, row)) for row in (headings, rule, *rows)]
    return "\n".join(f"| {line} |" for line in lines)


def section(title: str, *paragraphs: str) -> str:
    """A second-level heading, and its text."""
    return "\n\n".join([f"## {title}", *paragraphs])


def evidence(candidate: Candidate) -> str:
    """A candidate's ln ρ, with its error."""
    return f"{candidate.ln_evidence_ratio:.2f} ± {candidate.ln_evidence_ratio_error:.2f}"


def bayes_factor(pattern: PatternResult) -> str:
    """A pattern's ln B, with its sign and its error."""
    return f"{pattern.ln_bayes_factor:+.2f} ± {pattern.ln_bayes_factor_error:.2f}"


def p_cells(p: PValue) -> Row:
    """The skies as high, the p-value and its 95% interval."""
    low, high = p.interval95
    return [p.exceeding, f"{p.value:.3f}", f"{low:.3f} to {high:.3f}"]


def estimate(posterior: Posterior, name: str) -> str:
    """A parameter's mean and standard deviation, to two digits of the latter."""
    exponent = EXPONENTS.get(name, 0)
    mean = posterior.mean(name) / 10.0**exponent
    sd = posterior.sd(name) / 10.0**exponent
    digits = max(1 - int(np.floor(np.log10(sd))), 0)
    text = f"{mean:.{digits}f} ± {sd:.{digits}f}"
    return f"({text})e{exponent}" if exponent else text
