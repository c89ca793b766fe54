"""An integral over the unit cube, by importance sampling from a proposal that adapts until it is efficient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtri, softmax

from pycore.arrays import Real
from pycore.errors import ConvergenceError
from pycore.inference.proposals import EDGE, Proposal, fit_mixture

Integrand = Callable[[Real], tuple[Real, Real]]
"""From points, to the integrand's logarithm and a row to keep for each."""
BATCH, CHUNK, MOST_DRAWS = 4096, 256, 2_000_000
FEWEST_EFFECTIVE, FEWEST_TO_WIDEN, FEWEST_TO_WEIGH = 1000, 30, 8
# The share of the draws that must count. Each adaptation lowers it, so that a plateau ends the adapting.
WANTED_EFFICIENCY, RELAXATION, LEAST_EFFICIENCY = 0.3, 0.9, 0.02
# After each so many adaptations, the next ones pool another batch: a thin, bent ridge needs more points to trace it.
QUICK_ADAPTATIONS = 8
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
    proposal: Proposal
    """What the points were drawn from."""


def effective_size(ln_weights: Real) -> float:
    return float(1 / np.sum(softmax(ln_weights) ** 2))


def integrate(
    integrand: Integrand, first: Proposal, tolerance: float, rng: np.random.Generator
) -> Integral:
    """Only draws from the last proposal count, so the adaptation adds nothing to the error."""
    proposal, adaptations, batches = first, 0, []
    for _ in range(MOST_DRAWS // BATCH):
        batches.append(weigh(integrand, proposal, rng.random((BATCH, first.dimensions))))
        ln_weights = np.concatenate([batch[0] for batch in batches])
        if np.isnan(ln_weights).any() or np.isposinf(ln_weights).any():
            raise ConvergenceError("the likelihood is not a number")
        if np.isfinite(ln_weights).sum() < 50:
            continue
        effective = effective_size(ln_weights)
        error = np.sqrt(max(1 / effective - 1 / ln_weights.size, 0.0))
        done = error <= tolerance and effective >= FEWEST_EFFECTIVE
        efficient = (
            effective
            >= max(WANTED_EFFICIENCY * RELAXATION**adaptations, LEAST_EFFICIENCY) * ln_weights.size
        )
        if not done and (efficient or len(batches) <= adaptations // QUICK_ADAPTATIONS):
            continue
        cube, rows = (np.concatenate([batch[part] for batch in batches]) for part in (1, 2))
        if done:
            weights = softmax(ln_weights)
            ln_value, used = logsumexp(ln_weights) - np.log(ln_weights.size), weights > 1e-15
            return Integral(
                float(ln_value), float(error), cube[used], rows[used], weights[used], proposal
            )
        if (
            effective < FEWEST_TO_WEIGH
        ):  # the weights favour the proposal's tails, so climb the integrand itself
            ln_weights += proposal.ln_density(cube) - np.sum(ndtri(cube) ** 2, axis=1) / 2
        weights = _tempered(ln_weights, (100 + 30 * first.dimensions) * np.sqrt(len(batches)))
        fitted, adaptations, batches = (
            fit_mixture(first, cube, weights, FIRST_SHARE, rng),
            adaptations + 1,
            [],
        )
        proposal = fitted.widened() if effective >= FEWEST_TO_WIDEN else fitted
    raise ConvergenceError(
        f"a Bianchi evidence did not reach an error of {tolerance} in {MOST_DRAWS} draws"
    )


def weigh(integrand: Integrand, proposal: Proposal, uniforms: Real) -> tuple[Real, Real, Real]:
    """ln of the integrand over the proposal, the points and the integrand's rows, where uniform points are carried."""
    drawn = proposal.carry(uniforms)
    cube = np.clip(drawn, EDGE, 1 - EDGE)
    parts = [integrand(cube[start : start + CHUNK]) for start in range(0, len(cube), CHUNK)]
    ln_values, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
    return (
        np.where(np.all(cube == drawn, axis=1), ln_values - proposal.ln_density(cube), -np.inf),
        cube,
        rows,
    )


def _tempered(ln_weights: Real, effective: float) -> Real:
    """The weights, to the highest power up to 1 that leaves enough effective points to fit."""
    effective, lowest = min(effective, np.isfinite(ln_weights).sum() / 2), -40.0

    def excess(ln_power: float) -> float:
        return effective_size(np.exp(ln_power) * ln_weights) - effective

    ln_power = (
        0.0
        if excess(0.0) >= 0
        else lowest
        if excess(lowest) <= 0
        else brentq(excess, lowest, 0.0, xtol=1e-10)
    )
    return softmax(np.exp(ln_power) * ln_weights)
