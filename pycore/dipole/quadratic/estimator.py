"""The minimum-variance quadratic estimate of v, as a cross-check. It holds the spectrum and the index fixed."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.field import DRAW_ACCURACY, SkyModel
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Problem
from pycore.runtime.storage import stored
from pycore.sky import harmonics
from pycore.sky.null_skies import NullSkies


@stored
@dataclass(frozen=True)
class QuadraticEstimate:
    vector: Real
    null_vectors: Real
    """The same estimate on isotropic skies with the same mask and noise."""


def score(model: SkyModel, filtered: Complex, alpha: float) -> Real:
    """The gradient of ln L in v at v = 0, less its term that no data enter. `filtered` is InverseCovariance's."""
    lmax = model.modulation.lmax + 1
    filtered = harmonics.truncate(filtered, lmax)
    wiener = harmonics.scale(filtered, model.fiducial)
    changes = [
        model.modulation.apply(wiener, Parameters(axis, alpha)) - wiener for axis in np.eye(3)
    ]
    return np.sum(harmonics.multiplicities(lmax) * (filtered.conj() * changes).real, axis=1)


def quadratic_estimate(problem: Problem, alpha: float, *, seed: int) -> QuadraticEstimate:
    """The score at v = 0, less its mean and over its covariance on isotropic skies."""
    model = problem.model

    def score_of(pixels: Real) -> Real:
        return score(
            model,
            problem.observation.workspace.inverse.filter(pixels, accuracy=DRAW_ACCURACY),
            alpha,
        )

    skies = problem.settings.null_skies
    scores = np.array(
        NullSkies(problem.observation.workspace.inverse.instrument, seed, "dipole null").each(
            lambda sky: score_of(sky.pixels),
            skies,
            key=f"null-{alpha:.9f}",
            label="Dipole: null skies for the quadratic estimate",
        )
    )
    # The inverse of a sample covariance is too large by (n - 1)/(n - 5) in three dimensions.
    inverse_fisher, mean = (
        np.linalg.inv(np.cov(scores.T)) * (skies - 5) / (skies - 1),
        scores.mean(axis=0),
    )
    return QuadraticEstimate(
        (score_of(problem.observation.data) - mean) @ inverse_fisher,
        (scores - mean) @ inverse_fisher,
    )
