"""The result as its part of summary.json, and as a table of models."""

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
