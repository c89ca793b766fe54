"""An integral over the unit cube, by importance sampling from a proposal that adapts until it is efficient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from pycore.arrays import Real
from pycore.bianchi.proposals import EDGE, Proposal, fit_mixture
from pycore.errors import ConvergenceError

Integrand = Callable[[Real], tuple[Real, Real]]
"""From points, to the integrand's logarithm and a row to keep for each."""
BATCH, CHUNK, MOST_DRAWS = 4096, 256, 2_000_000
FEWEST_EFFECTIVE = 1000
# The share of the draws that must count. Each adaptation lowers it, so that a plateau ends the adapting.
WANTED_EFFICIENCY, RELAXATION = 0.3, 0.9
# The first proposal keeps this share, and so goes on looking for peaks that the others have lost.
FIRST_SHARE = 0.15


@dataclass(frozen=True)
class Integral:
    ln_value: float
    error: float
    cube: Real
    rows: Real
    weights: Real
    """They sum to 1."""


def effective_size(ln_weights: Real) -> float:
    return float(1 / np.sum(softmax(ln_weights) ** 2))


def integrate(integrand: Integrand, first: Proposal, tolerance: float, rng: np.random.Generator) -> Integral:
    """Only draws from the last proposal count, so the adaptation adds nothing to the error."""
    proposal, wanted, batches = first, WANTED_EFFICIENCY, []
    for _ in range(MOST_DRAWS // BATCH):
        batches.append(_batch(integrand, proposal, rng))
        ln_weights = np.concatenate([batch[0] for batch in batches])
        if np.isnan(ln_weights).any() or np.isposinf(ln_weights).any():
            raise ConvergenceError("the Bianchi likelihood is not a number")
        if np.isfinite(ln_weights).sum() < 50:
            continue
        effective = effective_size(ln_weights)
        error = np.sqrt(max(1 / effective - 1 / ln_weights.size, 0.0))
        done = error <= tolerance and effective >= FEWEST_EFFECTIVE
        if not done and effective >= wanted * ln_weights.size:
            continue
        cube, rows = (np.concatenate([batch[part] for batch in batches]) for part in (1, 2))
        if done:
            weights = softmax(ln_weights)
            ln_value, used = logsumexp(ln_weights) - np.log(ln_weights.size), weights > 1e-15
            return Integral(float(ln_value), float(error), cube[used], rows[used], weights[used])
        proposal = fit_mixture(first, cube, _tempered(ln_weights, 100 + 40 * first.dimensions), FIRST_SHARE, rng)
        wanted, batches = wanted * RELAXATION, []
    raise ConvergenceError(f"a Bianchi evidence did not reach an error of {tolerance} in {MOST_DRAWS} draws")


def _batch(integrand: Integrand, proposal: Proposal, rng: np.random.Generator) -> tuple[Real, Real, Real]:
    drawn = proposal.draw(BATCH, rng)
    cube = np.clip(drawn, EDGE, 1 - EDGE)
    parts = [integrand(cube[start : start + CHUNK]) for start in range(0, BATCH, CHUNK)]
    ln_values, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
    return np.where(np.all(cube == drawn, axis=1), ln_values - proposal.ln_density(cube), -np.inf), cube, rows


def _tempered(ln_weights: Real, effective: float) -> Real:
    """The weights, to the highest power up to 1 that leaves enough effective points to fit."""
    effective, lowest = min(effective, np.isfinite(ln_weights).sum() / 2), -40.0

    def excess(ln_power: float) -> float:
        return effective_size(np.exp(ln_power) * ln_weights) - effective

    ln_power = 0.0 if excess(0.0) >= 0 else lowest if excess(lowest) <= 0 else brentq(excess, lowest, 0.0, xtol=1e-10)
    return softmax(np.exp(ln_power) * ln_weights)
