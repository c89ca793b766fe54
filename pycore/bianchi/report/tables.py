"""The result as its part of summary.json, as a table of models, and as text for the screen."""

import textwrap
from typing import Any

import numpy as np
from astropy.table import Table

from pycore.bianchi import constraints
from pycore.bianchi.report import words
from pycore.bianchi.results import BianchiResult, FamilyResult, PatternResult, Posterior
from pycore.bianchi.settings import PATTERN_NAMES, Priors

# The keys of a model's summary that the table of models has as columns.
MODEL_COLUMNS = (
    "ln_evidence",
    "ln_evidence_error",
    "ln_bayes_factor",
    "ln_bayes_factor_error",
    "verdict",
    "vorticity_kind",
    "vorticity_upper95",
    "vorticity_upper95_error",
)
SCREEN_WIDTH = 100


def summarise(result: BianchiResult) -> dict[str, Any]:
    """The first family's patterns stand at the top too, under "left" and "right"."""
    settings = result.settings
    models = {name: _family(family, settings.priors) for name, family in result.models.items()}
    first = settings.model[0]
    return {
        "model": first,
        **{hand: models[first][hand] for hand in settings.handedness},
        "prior_vorticity_upper95": result.prior_vorticity_upper95,
        "emission_redshift": settings.emission_redshift,
        "nside": result.nside,
        "models": models,
    }


def model_table(result: BianchiResult) -> Table:
    """A row for each model. A cell is empty if the model has no pattern, or no limit."""
    rows = []
    for name, family in summarise(result)["models"].items():
        for hand in (*result.settings.handedness, "none"):
            values = [family[hand].get(key) for key in MODEL_COLUMNS]
            rows.append([name, hand, *(np.ma.masked if each is None else each for each in values)])
    meta = {"prior_vorticity_upper95": result.prior_vorticity_upper95}
    return Table(rows=rows, names=("model", "handedness", *MODEL_COLUMNS), meta=meta)


def describe(result: BianchiResult) -> str:
    """For each family, a row for each hand, and then what each row does and does not show."""
    settings = result.settings
    lines = [f"bianchi: patterns to l = {settings.lmax}, with their best fits within the priors"]
    for name, family in result.models.items():
        lines.append(f"  {name}")
        lines += _aligned([_cells(found) for found in family.patterns.values()])
        for hand, found in family.patterns.items():
            sentences = [f"{hand}: {words.verdict(found)}."]
            if constraints.vorticity_kind(found, settings.priors) != "piled":  # or a caveat says it
                sentences.append(words.vorticity_statement(found, settings.priors))
            sentences += words.caveats(found, family, settings.priors)
            lines += textwrap.wrap(
                " ".join(sentences),
                SCREEN_WIDTH,
                initial_indent="    ",
                subsequent_indent="      ",
                break_on_hyphens=False,
            )
    return "\n".join(lines)


def _cells(found: PatternResult) -> dict[str, str]:
    best = found.best_fit
    return {
        "hand": best.handedness,
        "ln Bayes factor": f"{found.ln_bayes_factor:+.2f} +- {found.ln_bayes_factor_error:.2f}",
        "omega_m": f"{best.omega_m:.3f}",
        "omega_lambda": f"{best.omega_lambda:.3f}",
        "x": f"{best.x:.2f}",
        "vorticity": f"{best.vorticity:.1e}",
        "angles (deg)": f"{best.alpha_deg:.0f}, {best.beta_deg:.0f}, {best.gamma_deg:.0f}",
        "delta chi2": f"{found.delta_chi_squared:.1f}",
    }


def _aligned(rows: list[dict[str, str]]) -> list[str]:
    """The rows under their headings, each column as wide as it needs."""
    headings = {heading: heading for heading in rows[0]}
    table = [headings, *rows]
    widths = {heading: max(len(row[heading]) for row in table) for heading in headings}
    return ["    " + "  ".join(row[key].rjust(widths[key]) for key in headings) for row in table]


def _family(family: FamilyResult, priors: Priors) -> dict[str, Any]:
    return {
        "none": _posterior(family.without_pattern, priors),
        **{hand: _pattern(found, family, priors) for hand, found in family.patterns.items()},
        "emulator_error": family.emulator_error,
    }


def _pattern(found: PatternResult, family: FamilyResult, priors: Priors) -> dict[str, Any]:
    widened = None
    if found.widened is not None:
        wider = found.widened.priors
        ranges = {name: list(getattr(wider, name)) for name in words.WIDENED_NAMES}
        widened = {"priors": ranges, **_pattern(found.widened.result, family, wider)}
    return {
        "ln_bayes_factor": found.ln_bayes_factor,
        "ln_bayes_factor_error": found.ln_bayes_factor_error,
        "verdict": words.verdict(found),
        "caveats": words.caveats(found, family, priors),
        **_vorticity(found, priors),
        "best_fit": found.best_fit.model_dump(include=set(PATTERN_NAMES)),
        "delta_chi_squared": found.delta_chi_squared,
        **_posterior(found.posterior, priors),
        "widened": widened,
    }


def _vorticity(found: PatternResult, priors: Priors) -> dict[str, Any]:
    kind = constraints.vorticity_kind(found, priors)
    interval = list(found.posterior.interval95("vorticity")) if kind == "interval" else None
    # A result of format 1 may hold a limit that only its prior's edge set.
    is_outside = constraints.vorticity_is_outside(found, priors)
    return {
        "vorticity_kind": kind,
        "vorticity_statement": words.vorticity_statement(found, priors),
        "vorticity_interval95": interval,
        "vorticity_upper95": None if is_outside else found.vorticity_upper95,
        "vorticity_upper95_error": None if is_outside else found.vorticity_upper95_error,
    }


def _posterior(posterior: Posterior, priors: Priors) -> dict[str, Any]:
    estimates = {
        name: {
            "peak": peak,
            "mean": posterior.mean(name),
            "sd": posterior.sd(name),
            "constraint": constraints.constraint(posterior, priors, name),
        }
        for name, peak in posterior.peak.items()
    }
    return {
        "ln_evidence": posterior.ln_evidence,
        "ln_evidence_error": posterior.ln_evidence_error,
        "effective_samples": posterior.effective_samples,
        "estimates": estimates,
    }
