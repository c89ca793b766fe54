"""The Bianchi analysis as JSON, as a table of models, and as text to read."""

import textwrap
from typing import Any

import numpy as np
from astropy.table import Table

from pycore.bianchi import (
    BianchiResult,
    FamilyResult,
    PatternResult,
    Posterior,
    Priors,
    constraints,
)
from pycore.bianchi.evidence.model import PATTERN_NAMES
from pycore.bianchi.report import words
from pycore.inference.jeffreys import jeffreys_verdict

LINE_WIDTH = 116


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
        "effective_samples": float(1 / (posterior.weights**2).sum()),
        "estimates": estimates,
    }


def _vorticity(result: PatternResult, priors: Priors) -> dict[str, Any]:
    kind, outside = (
        constraints.vorticity_kind(result, priors),
        constraints.vorticity_is_outside(result, priors),
    )
    return {
        "vorticity_kind": kind,
        "vorticity_statement": words.vorticity_statement(result, priors),
        "vorticity_interval95": list(result.posterior.interval95("vorticity"))
        if kind == "interval"
        else None,
        "vorticity_upper95": None if outside else result.vorticity_upper95,
        "vorticity_upper95_error": None if outside else result.vorticity_upper95_error,
    }


def _pattern(result: PatternResult, family: FamilyResult, priors: Priors) -> dict[str, Any]:
    widened = None
    if result.widened is not None:
        ranges = {name: list(getattr(result.widened.priors, name)) for name in ("vorticity", "x")}
        widened = {
            "priors": ranges,
            **_pattern(result.widened.result, family, result.widened.priors),
        }
    return {
        "ln_bayes_factor": result.ln_bayes_factor,
        "ln_bayes_factor_error": result.ln_bayes_factor_error,
        "verdict": jeffreys_verdict(result.ln_bayes_factor, "the pattern"),
        "caveats": words.caveats(result, family, priors),
        **_vorticity(result, priors),
        "best_fit": result.best_fit.model_dump(include=set(PATTERN_NAMES)),
        "delta_chi_squared": result.delta_chi_squared,
        **_posterior(result.posterior, priors),
        "widened": widened,
    }


def summarise(result: BianchiResult) -> dict[str, Any]:
    priors = result.settings.priors
    models: dict[str, dict[str, Any]] = {
        name: {
            "none": _posterior(family.without_pattern, priors),
            **{hand: _pattern(each, family, priors) for hand, each in family.patterns.items()},
            "emulator_error": family.emulator_error,
        }
        for name, family in result.models.items()
    }
    first = result.settings.model[0]
    return {
        "model": first,
        **{hand: models[first][hand] for hand in result.settings.handedness},
        "prior_vorticity_upper95": result.prior_vorticity_upper95,
        "emission_redshift": result.settings.emission_redshift,
        "nside": result.nside,
        "models": models,
    }


def model_table(result: BianchiResult) -> Table:
    """Rows without a pattern leave its columns empty, and so do those without a limit."""
    keys = (
        "ln_evidence",
        "ln_evidence_error",
        "ln_bayes_factor",
        "ln_bayes_factor_error",
        "verdict",
        "vorticity_kind",
        "vorticity_upper95",
        "vorticity_upper95_error",
    )
    rows = [
        [
            name,
            hand,
            *(np.ma.masked if models[hand].get(key) is None else models[hand][key] for key in keys),
        ]
        for name, models in summarise(result)["models"].items()
        for hand in (*result.settings.handedness, "none")
    ]
    meta = {"prior_vorticity_upper95": result.prior_vorticity_upper95}
    return Table(rows=rows, names=("model", "handedness", *keys), meta=meta)


def describe(result: BianchiResult) -> str:
    lines: list[str] = []
    priors = result.settings.priors
    lines.append(f"bianchi: l <= {result.settings.lmax}")
    for name, family in result.models.items():
        for hand, found in family.patterns.items():
            best, verdict = found.best_fit, jeffreys_verdict(found.ln_bayes_factor, "the pattern")
            lines.append(f"  {name}, {hand}-handed")
            lines.append(
                f"    ln Bayes factor {found.ln_bayes_factor:+.2f} +- {found.ln_bayes_factor_error:.2f}: {verdict}"
            )
            lines.append(
                f"    best fit within the priors: omega_m {best.omega_m:.3f}, omega_lambda {best.omega_lambda:.3f}, "
                f"x {best.x:.2f}, vorticity {best.vorticity:.1e}, angles ({best.alpha_deg:.0f}, {best.beta_deg:.0f}, "
                f"{best.gamma_deg:.0f}); chi2 falls by {found.delta_chi_squared:.1f}"
            )
            sentences = words.caveats(found, family, priors)
            if constraints.vorticity_kind(found, priors) != "piled":  # or the first caveat says it
                sentences.insert(0, words.vorticity_statement(found, priors))
            for sentence in sentences:
                lines.append(
                    textwrap.fill(
                        sentence, LINE_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 6
                    )
                )
    return "\n".join(lines)
