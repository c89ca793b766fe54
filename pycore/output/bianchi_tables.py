"""The Bianchi analysis as JSON, as a table of models, and as text to read."""

from typing import Any

from astropy.table import Table

from pycore.bianchi import BianchiResult, PatternResult, Posterior
from pycore.bianchi.model import PATTERN_NAMES
from pycore.output.verdict import jeffreys_verdict


def _posterior(posterior: Posterior) -> dict[str, Any]:
    estimates = {
        name: {"peak": peak, "mean": posterior.mean(name), "sd": posterior.sd(name)}
        for name, peak in posterior.peak.items()
    }
    return {
        "ln_evidence": posterior.ln_evidence,
        "ln_evidence_error": posterior.ln_evidence_error,
        "effective_samples": float(1 / (posterior.weights**2).sum()),
        "estimates": estimates,
    }


def _pattern(result: PatternResult) -> dict[str, Any]:
    return {
        "ln_bayes_factor": result.ln_bayes_factor,
        "ln_bayes_factor_error": result.ln_bayes_factor_error,
        "verdict": jeffreys_verdict(result.ln_bayes_factor, "the pattern"),
        "vorticity_upper95": result.vorticity_upper95,
        "vorticity_upper95_error": result.vorticity_upper95_error,
        "best_fit": result.best_fit.model_dump(include=set(PATTERN_NAMES)),
        "delta_chi_squared": result.delta_chi_squared,
        **_posterior(result.posterior),
    }


def summarise(result: BianchiResult) -> dict[str, Any]:
    models: dict[str, dict[str, Any]] = {
        name: {
            "none": _posterior(family.without_pattern),
            **{hand: _pattern(each) for hand, each in family.patterns.items()},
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
    """Rows without a pattern leave its columns empty."""
    keys = (
        "ln_evidence",
        "ln_evidence_error",
        "ln_bayes_factor",
        "ln_bayes_factor_error",
        "verdict",
        "vorticity_upper95",
        "vorticity_upper95_error",
    )
    rows = [
        {"model": name, "handedness": hand} | {key: models[hand][key] for key in keys if key in models[hand]}
        for name, models in summarise(result)["models"].items()
        for hand in (*result.settings.handedness, "none")
    ]
    return Table(rows, meta={"prior_vorticity_upper95": result.prior_vorticity_upper95})


def print_results(result: BianchiResult) -> None:
    prior_limit = result.prior_vorticity_upper95
    print(f"bianchi: l <= {result.settings.lmax}; the prior alone gives a vorticity under {prior_limit:.2e}")
    for name, family in result.models.items():
        for hand, found in family.patterns.items():
            best, verdict = found.best_fit, jeffreys_verdict(found.ln_bayes_factor, "the pattern")
            print(f"  {name}, {hand}-handed")
            print(f"    ln Bayes factor {found.ln_bayes_factor:+.2f} +- {found.ln_bayes_factor_error:.2f}: {verdict}")
            print(f"    vorticity under {found.vorticity_upper95:.2e} +- {found.vorticity_upper95_error:.0e} at 95%")
            print(
                f"    best fit: omega_m {best.omega_m:.3f}, omega_lambda {best.omega_lambda:.3f}, x {best.x:.2f}, "
                f"vorticity {best.vorticity:.1e}, angles ({best.alpha_deg:.0f}, {best.beta_deg:.0f}, "
                f"{best.gamma_deg:.0f}); chi2 falls by {found.delta_chi_squared:.1f}"
            )
    print()
