"""What a posterior says of a parameter, as against what only its prior says."""

from typing import Literal

import numpy as np

from pycore.bianchi.results import PatternResult, Posterior
from pycore.bianchi.settings import Priors

Constraint = Literal["measured", "prior", "piled_low", "piled_high"]
VorticityKind = Literal["interval", "lower_limit", "upper_limit", "prior", "piled"]

ANGLE_RANGES = {"alpha_deg": (0.0, 360.0), "beta_deg": (0.0, 180.0), "gamma_deg": (0.0, 360.0)}
# A posterior is mostly the prior's if its spread is over this share of a uniform distribution's.
PRIOR_SPREAD = 0.6
# Of the distance from an end that holds nine tenths of a posterior, the first tenth holds 0.09 if it is flat,
# 0.13 if it is a Gaussian that peaks on the end, and 0.21 if it is an exponential.
PILED_SHARE = 0.12
# A posterior has died away before its prior's end if the top twentieth of the range holds less than this.
CLEAR_SHARE = 0.0025
# Moderate evidence, on the Jeffreys scale.
DETECTION_LN_BAYES_FACTOR = 2.5


def is_derived(posterior: Posterior, name: str) -> bool:
    """Whether it is a density of a coupled pattern, which the cosmology sets."""
    return name in ("omega_m", "omega_lambda") and "lcdm_omega_k" in posterior.samples


def prior_range(posterior: Posterior, priors: Priors, name: str) -> tuple[float, float]:
    if not is_derived(posterior, name):
        return ANGLE_RANGES.get(name) or getattr(priors, name)
    return priors.lcdm_omega_m if name == "omega_m" else priors.lcdm_omega_lambda


def constraint(posterior: Posterior, priors: Priors, name: str) -> Constraint:
    """Whether the parameter is measured, is left nearly as its prior had it, or is piled on one of the prior's ends."""
    low, high = prior_range(posterior, priors, name)
    if posterior.sd(name) > PRIOR_SPREAD * (high - low) / np.sqrt(12):
        return "prior"
    if name in ANGLE_RANGES:
        return "measured"
    if _is_piled(posterior, name, low):
        return "piled_low"
    return "piled_high" if _is_piled(posterior, name, high) else "measured"


def cutting_end(posterior: Posterior, priors: Priors, name: str) -> float | None:
    """The end that the posterior is piled on, if the parameter could lie beyond it. None can lie below zero."""
    low, high = prior_range(posterior, priors, name)
    return {"piled_low": low, "piled_high": high}.get(constraint(posterior, priors, name)) or None


def is_detected(found: PatternResult) -> bool:
    return found.ln_bayes_factor >= DETECTION_LN_BAYES_FACTOR


def reaches_highest_vorticity(posterior: Posterior, priors: Priors) -> bool:
    low, high = priors.vorticity
    return bool(
        posterior.weights[posterior.samples["vorticity"] > high - (high - low) / 20].sum()
        > CLEAR_SHARE
    )


def vorticity_kind(found: PatternResult, priors: Priors) -> VorticityKind:
    """The statement about the vorticity that the data support."""
    if cutting_end(found.posterior, priors, "vorticity") is not None:
        return "piled"
    if reaches_highest_vorticity(found.posterior, priors):
        return "lower_limit" if is_detected(found) else "prior"
    return "interval" if is_detected(found) else "upper_limit"


def vorticity_is_outside(found: PatternResult, priors: Priors) -> bool:
    """Whether the posterior is piled on an end, and no wider prior shows that the data allow a value within it."""
    if vorticity_kind(found, priors) != "piled":
        return False
    if found.widened is None:
        return True
    low, high = found.widened.result.posterior.interval95("vorticity")
    return low > priors.vorticity[1] or high < priors.vorticity[0]


def _is_piled(posterior: Posterior, name: str, end: float) -> bool:
    distances = np.abs(posterior.samples[name] - end)
    reach = np.quantile(distances, 0.9, weights=posterior.weights, method="inverted_cdf")
    return bool(posterior.weights[distances <= reach / 10].sum() > PILED_SHARE)
