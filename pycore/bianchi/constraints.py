"""What a posterior says of a parameter, as against what only its prior says."""

from typing import Literal

import numpy as np

from pycore.bianchi.results import PatternResult, Posterior
from pycore.bianchi.settings import Priors
from pycore.inference import jeffreys

Constraint = Literal["measured", "prior", "piled_low", "piled_high"]
VorticityKind = Literal["interval", "lower_limit", "upper_limit", "prior", "piled"]

ANGLE_RANGES = {"alpha_deg": (0.0, 360.0), "beta_deg": (0.0, 180.0), "gamma_deg": (0.0, 360.0)}
# A posterior is mostly the prior's if its spread is over this fraction of a uniform distribution's.
PRIOR_SPREAD = 0.6
# Take the distance from an end that holds nine tenths of a posterior. Its first tenth holds 0.09 if
# the posterior is flat, 0.13 if it is a Gaussian that peaks on the end, and 0.21 if an exponential.
BULK_PROBABILITY = 0.9
PILE_PARTS = 10
PILED_PROBABILITY = 0.12
# A posterior has died away before its prior's end if the top twentieth of the range holds less.
TOP_PARTS = 20
CLEAR_PROBABILITY = 0.0025


def is_derived(posterior: Posterior, name: str) -> bool:
    """Whether it is a density of a coupled pattern, which the cosmology sets."""
    return name in ("omega_m", "omega_lambda") and "lcdm_omega_k" in posterior.samples


def prior_range(posterior: Posterior, priors: Priors, name: str) -> tuple[float, float]:
    """The ends of a parameter's prior, in the posterior's model."""
    if name in ANGLE_RANGES:
        return ANGLE_RANGES[name]
    if is_derived(posterior, name):
        return priors.lcdm_omega_m if name == "omega_m" else priors.lcdm_omega_lambda
    return getattr(priors, name)


def constraint(posterior: Posterior, priors: Priors, name: str) -> Constraint:
    """Whether the parameter is measured, is nearly as its prior had it, or is piled on an end."""
    low, high = prior_range(posterior, priors, name)
    if posterior.sd(name) > PRIOR_SPREAD * (high - low) / np.sqrt(12):
        return "prior"
    if name in ANGLE_RANGES:
        return "measured"
    if _is_piled(posterior, name, low):
        return "piled_low"
    if _is_piled(posterior, name, high):
        return "piled_high"
    return "measured"


def cutting_end(posterior: Posterior, priors: Priors, name: str) -> float | None:
    """The end that the posterior is piled on, if the parameter could lie beyond it."""
    low, high = prior_range(posterior, priors, name)
    state = constraint(posterior, priors, name)
    if state == "piled_high":
        return high
    # No parameter can lie below zero.
    return low if state == "piled_low" and low > 0 else None


def is_detected(found: PatternResult) -> bool:
    """Whether the evidence for the pattern is at least moderate."""
    return found.ln_bayes_factor >= jeffreys.MODERATE


def reaches_highest_vorticity(posterior: Posterior, priors: Priors) -> bool:
    """Whether only the prior's end bounds the vorticity above."""
    low, high = priors.vorticity
    in_top = posterior.samples["vorticity"] > high - (high - low) / TOP_PARTS
    return bool(posterior.weights[in_top].sum() > CLEAR_PROBABILITY)


def vorticity_kind(found: PatternResult, priors: Priors) -> VorticityKind:
    """The statement about the vorticity that the data support."""
    if cutting_end(found.posterior, priors, "vorticity") is not None:
        return "piled"
    if reaches_highest_vorticity(found.posterior, priors):
        return "lower_limit" if is_detected(found) else "prior"
    return "interval" if is_detected(found) else "upper_limit"


def vorticity_is_outside(found: PatternResult, priors: Priors) -> bool:
    """Whether it is piled on an end, and no wider fit shows that the data allow a value within."""
    if vorticity_kind(found, priors) != "piled":
        return False
    if found.widened is None:
        return True
    low, high = found.widened.result.posterior.interval95("vorticity")
    return low > priors.vorticity[1] or high < priors.vorticity[0]


def _is_piled(posterior: Posterior, name: str, end: float) -> bool:
    weights = posterior.weights
    distances = np.abs(posterior.samples[name] - end)
    bulk = np.quantile(distances, BULK_PROBABILITY, weights=weights, method="inverted_cdf")
    return bool(weights[distances <= bulk / PILE_PARTS].sum() > PILED_PROBABILITY)
