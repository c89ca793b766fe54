"""The trial positions that the bridge pairs with each draw of the field."""

from typing import NamedTuple

import numpy as np
import scipy  # its stats is slow to import, and loads on first use
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.dipole.model.modulation import POSITION_SIZE, Parameters
from pycore.dipole.model.vector_prior import ln_prior_ratios
from pycore.dipole.sampling.chain import Problem, Record

# The part of the pairing density that lies about v = 0, and its width in the position.
NEAR_ZERO_WEIGHT = 0.2
NEAR_ZERO_WIDTH = 1.5
# The rest is a Student's t that is wider than the posterior.
FIT_DEGREES_OF_FREEDOM = 6
FIT_EXTRA_VARIANCE = 0.05


class Trials(NamedTuple):
    """Indexed [draw, trial]: positions, the modulation at each, and ln of its prior density."""

    positions: Real
    modulations: list[list[Parameters]]
    ln_priors: Real


class Pairing:
    """Draws `count` trials for each field, and gives the posterior's density from them.

    Their density q is a wide fit to the warm-up's positions [draw, axis], mixed with a part that
    rises as 1/A² towards v = 0, as Prior 3 does.
    """

    def __init__(self, problem: Problem, positions: Real, count: int) -> None:
        self._problem = problem
        self._count = count
        self._dimensions = problem.settings.dimensions
        used = positions[:, : self._dimensions]
        spread = np.cov(used.T) + FIT_EXTRA_VARIANCE * np.eye(self._dimensions)
        self._fit = scipy.stats.multivariate_t(used.mean(axis=0), spread, df=FIT_DEGREES_OF_FREEDOM)

    def trials(self, draws: int, rng: np.random.Generator) -> Trials:
        """For so many draws of the field."""
        positions = self._draw(draws * self._count, rng).reshape(draws, self._count, -1)
        located = [list(map(self._problem.modulation.locate, row)) for row in positions]
        return Trials(
            positions=positions,
            modulations=[[parameters for parameters, _ in row] for row in located],
            ln_priors=np.array([[ln_prior for _, ln_prior in row] for row in located]),
        )

    def averaged(self, record: Record, trials: Trials) -> Record:
        """The record [draw] with the trials' energies replaced by the posterior's under each prior.

        Its own position stands for the first trial, and its energies are there, at the other
        trials, and at the rungs. Over that of the trials, the posterior's density is the mean of
        p(field, trial)/q(trial).
        """
        at_trials, at_rungs = np.split(record.energies, [self._count], axis=1)
        positions = trials.positions.copy()
        positions[:, 0] = record.position
        vectors = np.array([[each.vector for each in row] for row in trials.modulations])
        vectors[:, 0] = record.vector
        alphas = np.array([[each.alpha for each in row] for row in trials.modulations])
        alphas[:, 0] = record.alpha

        ln_weights = -at_trials - self._ln_density(positions)
        ln_weights[:, 1:] += trials.ln_priors[:, 1:]
        ln_ratios = ln_prior_ratios(self._problem.settings, vectors, alphas)
        ln_means = logsumexp(ln_weights[..., None] + ln_ratios, axis=1) - np.log(self._count)
        return record._replace(energies=np.hstack([-ln_means, at_rungs]))

    def _draw(self, count: int, rng: np.random.Generator) -> Real:
        """[trial, axis], from q."""
        directions = rng.standard_normal((count, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        positions = np.zeros((count, POSITION_SIZE))
        positions[:, :3] = rng.normal(0, NEAR_ZERO_WIDTH, (count, 1)) * directions
        positions[:, 3 : self._dimensions] = rng.logistic(size=(count, 1))

        is_fitted = rng.random(count) > NEAR_ZERO_WEIGHT
        fitted = self._fit.rvs(count, random_state=rng)
        positions[is_fitted, : self._dimensions] = fitted[is_fitted]
        return positions

    def _ln_density(self, positions: Real) -> Real:
        """ln q, at positions along the last axis."""
        squared = np.sum(positions[..., :3] ** 2, axis=-1)
        normalisation = (2 * np.pi) ** 1.5 * NEAR_ZERO_WIDTH * squared
        near = -squared / (2 * NEAR_ZERO_WIDTH**2) - np.log(normalisation)
        near += scipy.stats.logistic.logpdf(positions[..., 3 : self._dimensions]).sum(axis=-1)
        fitted = self._fit.logpdf(positions[..., : self._dimensions])
        return np.logaddexp(np.log(NEAR_ZERO_WEIGHT) + near, np.log(1 - NEAR_ZERO_WEIGHT) + fitted)
