"""The Savage–Dickey ratio, by bridging from the posterior to v = 0.

Chains are also run at *rungs*: fixed modulations from 0 to the posterior's centre. Each of their fields is paired with
a position drawn from a known proposal. All chains then sample one space of field, spectrum and position, and the
multistate Bennett estimate (Shirts and Chodera 2008) gives the ratios of their normalisations.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import logistic, multivariate_t

from pycore.arrays import Real
from pycore.dipole.model.modulation import ball_radius
from pycore.dipole.sampling.chain import Record
from pycore.errors import ConvergenceError
from pycore.runtime.storage import stored

NEAR_ZERO_SHARE, NEAR_ZERO_WIDTH = 0.2, 1.5
BLOCKS_PER_CHAIN = 8
BLOCKS = 4 * BLOCKS_PER_CHAIN


class Proposal:
    """A wide fit to the posterior, mixed with a part that rises as 1/r² towards v = 0, as Prior 3 does."""

    def __init__(self, positions: Real, dimensions: int) -> None:
        self._dimensions = dimensions
        used = positions[:, :dimensions]
        self._fit = multivariate_t(
            used.mean(axis=0), np.cov(used.T) + 0.05 * np.eye(dimensions), df=6
        )

    def draw(self, rng: np.random.Generator) -> Real:
        position = np.zeros(4)
        if rng.random() > NEAR_ZERO_SHARE:
            position[: self._dimensions] = self._fit.rvs(random_state=rng)
        else:
            direction = rng.standard_normal(3)
            position[:3] = rng.normal(0, NEAR_ZERO_WIDTH) * direction / np.linalg.norm(direction)
            position[3 : self._dimensions] = rng.logistic()
        return position

    def ln_density(self, positions: Real) -> Real:
        squared = np.sum(positions[..., :3] ** 2, axis=-1)
        near = -squared / (2 * NEAR_ZERO_WIDTH**2) - np.log(
            (2 * np.pi) ** 1.5 * NEAR_ZERO_WIDTH * squared
        )
        near += logistic.logpdf(positions[..., 3 : self._dimensions]).sum(axis=-1)
        fitted = self._fit.logpdf(positions[..., : self._dimensions])
        return np.logaddexp(np.log(NEAR_ZERO_SHARE) + near, np.log(1 - NEAR_ZERO_SHARE) + fitted)


@stored
@dataclass(frozen=True)
class BayesFactors:
    """Modulated over isotropic, under Priors 1, 2 and 3 of Shaikh et al. 2019."""

    ln_values: tuple[float, ...]
    errors: tuple[float, ...]


def bayes_factors(records: list[Record], proposal: Proposal, pivot: float) -> BayesFactors:
    """`records` are the posterior's and then each rung's, from v = 0 up, indexed [chain, draw].

    The errors are a jackknife over stretches of the chains, so they allow for autocorrelation.
    """
    ln_densities, ln_priors, states, blocks = [], [], [], []
    for state, record in enumerate(records):
        chains, draws = record.alpha.shape
        ln_density = -record.energies
        ln_density[..., 1:] += proposal.ln_density(record.position)[..., None]
        ln_densities.append((ln_density - ln_density[..., 1:2]).reshape(chains * draws, -1))
        ln_reach = np.log(
            ball_radius(pivot, record.alpha) / np.linalg.norm(record.vector, axis=-1)
        ).ravel()
        ln_priors.append(
            np.c_[0 * ln_reach, np.log(2 / 3) + ln_reach, np.log(1 / 3) + 2 * ln_reach]
        )
        states.append(np.full(chains * draws, state))
        stretch = np.arange(draws) * BLOCKS_PER_CHAIN // draws
        blocks.append(((np.arange(chains)[:, None] * BLOCKS_PER_CHAIN + stretch) % BLOCKS).ravel())
    ln_density, ln_prior, state_of, block_of = map(
        np.concatenate, (ln_densities, ln_priors, states, blocks)
    )

    def estimate(used: np.ndarray, guess: Real) -> tuple[Real, Real]:
        counts = np.bincount(state_of[used])
        ln_z = _normalisations(ln_density[used], counts, guess)
        ln_weights = ln_density[used, 0] - logsumexp(ln_density[used] - ln_z, b=counts, axis=1)
        return logsumexp(ln_weights[:, None] + ln_prior[used], axis=0) - ln_z[1], ln_z

    # A start for the search: each state's typical density, which differs from ln Z by an entropy of order 1.
    guess = np.array(
        [np.median(ln_density[state_of == state, state]) for state in range(len(records))]
    )
    values, ln_z = estimate(block_of >= 0, guess)
    left_out = np.array([estimate(block_of != block, ln_z)[0] for block in np.unique(block_of)])
    return BayesFactors(
        tuple(values.tolist()), tuple(np.sqrt((len(left_out) - 1) * left_out.var(axis=0)).tolist())
    )


def _normalisations(ln_density: Real, counts: np.ndarray, guess: Real) -> Real:
    """ln Z of each state, up to a constant: the minimum of a convex function."""

    def shares(ln_z: Real) -> tuple[Real, Real]:
        terms = ln_density - ln_z + np.log(counts)
        top = terms.max(axis=1, keepdims=True)
        total = np.exp(terms - top).sum(axis=1, keepdims=True)
        return top + np.log(total), np.exp(terms - top) / total

    def cost(ln_z: Real) -> tuple[float, Real]:
        ln_total, share = shares(ln_z)
        return float(ln_total.sum() + counts @ ln_z), counts - share.sum(axis=0)

    def curvature(ln_z: Real) -> Real:
        share = shares(ln_z)[1]
        return (
            np.diag(share.sum(axis=0))
            - np.einsum("ni,nj->ij", share, share)
            + 1e-6 * np.eye(counts.size)
        )

    found = minimize(
        cost, guess, jac=True, hess=curvature, method="trust-exact", options={"gtol": 1e-4}
    )
    if np.abs(found.jac).max() > 0.01:
        raise ConvergenceError("the bridge to v = 0 could not be solved")
    return found.x
