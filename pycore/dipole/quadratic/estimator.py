"""The minimum-variance quadratic estimator of v.

To second order in v, ln L = s·v − v·F·v/2, and the estimate is F⁻¹s. The *score* s is a weighted
sum of a sky's correlations between neighbouring multipoles, less the *mean field*, which is that
sum's mean over isotropic skies. The Fisher matrix F is the score's covariance over those skies.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import fractional_matrix_power

from pycore.arrays import Flags, Real
from pycore.dipole.model.derived import coupling, full_sky_fisher
from pycore.dipole.quadratic.correlations import (
    Correlations,
    Correlator,
    Training,
    training_like_map,
)
from pycore.dipole.settings import DipoleSettings
from pycore.runtime.storage import stored
from pycore.sky.instrument import Instrument
from pycore.sky.null_skies import best_weights
from pycore.sky.observation import Observation
from pycore.sky.view import MapView

# The fewest null skies that the settings allow.
FOLDS = 20


@stored
@dataclass(frozen=True)
class QuadraticEstimate:
    """A cross-check of v that needs no chain and no prior.

    It holds C_ℓ at the observation's spectrum, and α at its posterior mean.

    Attributes
    ----------
    vector : ndarray
        The estimate of v at the pivot, in Galactic x, y and z.
    null_vectors : ndarray
        The same for isotropic skies with the same mask and noise, indexed [sky, axis]. Their
        scatter is its error.
    """

    vector: Real
    null_vectors: Real


class _Normalisation(NamedTuple):
    mean_field: Real
    fisher: Real
    inverse_fisher: Real


class QuadraticEstimator:
    """The estimator at several indices α at once. Vectors are in the map's frame.

    Parameters
    ----------
    instrument : Instrument
        That of the training skies.
    shapes : ndarray
        f(ℓ), indexed [index, ℓ] from ℓ = 0 to lmax + 1.
    training : Training
        The null skies that give the mean field and F.
    free_spectrum : bool
        To first order, fitting the spectrum only scales each multipole to the power expected of
        it. The training skies are then scaled too, so on a one-sided sky F knows that the
        spectrum's level takes up most of v along the axis.

    Attributes
    ----------
    mean_field : ndarray
        Indexed [index, axis].
    fisher, inverse_fisher : ndarray
        Estimates of F and F⁻¹, indexed [index, axis, axis]. Neither is biased, so they are not
        quite each other's inverse.
    """

    def __init__(
        self, instrument: Instrument, shapes: Real, training: Training, *, free_spectrum: bool
    ) -> None:
        self._couplings = coupling(instrument.spectrum[: shapes.shape[1]], shapes)
        self._expected_power = expected_power(training.ours, free_spectrum=free_spectrum)

        ours = self.sums(training.ours).swapaxes(0, 1)
        if training.better is None:
            found = [_from_plain(instrument, *each) for each in zip(shapes, ours, strict=True)]
        else:
            power = expected_power(training.better, free_spectrum=free_spectrum)
            better = training.better.weighted(self._couplings, power).swapaxes(0, 1)
            weights = best_weights(instrument)
            known = [full_sky_fisher(instrument.spectrum, weights, each) for each in shapes]
            found = [_from_paired(*each) for each in zip(known, ours, better, strict=True)]
        self.mean_field = np.array([each.mean_field for each in found])
        self.fisher = np.array([each.fisher for each in found])
        self.inverse_fisher = np.array([each.inverse_fisher for each in found])

    def sums(self, skies: Correlations) -> Real:
        """The score with its mean field still in it."""
        return skies.weighted(self._couplings, self._expected_power)

    def score(self, skies: Correlations) -> Real:
        """The gradient of ln L by v at v = 0, indexed [index, axis] after any axis of skies."""
        return self.sums(skies) - self.mean_field

    def estimate(self, skies: Correlations) -> Real:
        """F⁻¹s, indexed as the score is."""
        return np.einsum("aij,...aj->...ai", self.inverse_fisher, self.score(skies))


def expected_power(skies: Correlations, *, free_spectrum: bool) -> Real | None:
    """What each multipole is scaled to, from null skies. None if the spectrum is fixed."""
    return skies.power.mean(axis=0) if free_spectrum else None


def quadratic_estimate(
    observation: Observation, settings: DipoleSettings, alpha: float, *, seed: int
) -> QuadraticEstimate:
    """The cross-check at this index, but in the map's frame. Every MPI rank calls it."""
    inverse = observation.workspace.inverse
    training = training_like_map(inverse, settings.lmax, settings.null_skies, seed)
    shapes = settings.shape(np.array([alpha]))
    estimator = QuadraticEstimator(observation, shapes, training, free_spectrum=False)

    filtered = MapView(inverse.instrument, observation.data).filtered(inverse)
    return QuadraticEstimate(
        vector=estimator.estimate(Correlator(settings.lmax)(filtered))[0],
        null_vectors=_cross_validated(observation, shapes, training),
    )


def _cross_validated(instrument: Instrument, shapes: Real, training: Training) -> Real:
    """Each null sky's estimate [sky, axis], by an estimator that other skies have trained.

    On its own training skies an estimator scatters less than it does on the map.
    """
    folds = np.arange(len(training.ours.power)) % FOLDS
    vectors = np.empty((folds.size, 3))
    for fold in range(FOLDS):
        ours = _chosen(training.ours, folds != fold)
        better = training.better and _chosen(training.better, folds != fold)
        others = QuadraticEstimator(instrument, shapes, Training(ours, better), free_spectrum=False)
        vectors[folds == fold] = others.estimate(_chosen(training.ours, folds == fold))[:, 0]
    return vectors


def _chosen(skies: Correlations, chosen: Flags) -> Correlations:
    return Correlations(skies.power[chosen], skies.pairs[chosen])


def _from_paired(known: float, ours: Real, better: Real) -> _Normalisation:
    """From the sums [sky, axis] of both experiments.

    The better experiment's mean field is zero, and its F is `known`. What these skies happen to
    miss those by is partly in our own sums too, and is taken off them.
    """
    remainder = better - ours
    kept = np.cov(ours.T)
    total = kept + np.cov(remainder.T)
    share = kept.trace() / total.trace()
    mean_field = (1 - share) * ours.mean(axis=0) - share * remainder.mean(axis=0)

    # Where we keep little, the total's error is mostly the remainder's, and correcting for all of
    # it would add noise. Below a half, this power gives F the least variance.
    power = min(share / (share**2 + (1 - share) ** 2), 1.0)
    correction = fractional_matrix_power(total / known, -power / 2).real
    fisher = correction @ kept @ correction
    return _normalisation(mean_field, fisher, len(ours), noisy_fraction=1 - power * share)


def _from_plain(instrument: Instrument, weights: Real, ours: Real) -> _Normalisation:
    """The same for f(ℓ) = weights, from ours alone. Without their floor they scatter under F."""
    assumed = full_sky_fisher(instrument.spectrum, instrument.isotropic_weights(), weights)
    held = full_sky_fisher(instrument.spectrum, instrument.isotropic_scatter(), weights)
    fisher = np.cov(ours.T) * assumed / held
    return _normalisation(ours.mean(axis=0), fisher, len(ours), noisy_fraction=1.0)


def _normalisation(
    mean_field: Real, fisher: Real, skies: int, *, noisy_fraction: float
) -> _Normalisation:
    """In three dimensions, the inverse of the covariance of n samples is too large by 4/(n − 5).

    F has only `noisy_fraction` of that bias, since the rest of its noise was corrected for.
    """
    excess = noisy_fraction * 4 / (skies - 5)
    return _Normalisation(mean_field, fisher, np.linalg.inv(fisher) / (1 + excess))
