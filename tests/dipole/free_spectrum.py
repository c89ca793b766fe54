"""The posterior with a free spectrum, by importance sampling of the exact pixel likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import logsumexp, softmax

from tests import reference
from tests.dipole import dense

BINS = 18
SPECTRA_PER_VECTOR = 40


class Weighted(NamedTuple):
    vectors: np.ndarray
    ln_factors: np.ndarray
    """ln of each C_ℓ over the given one."""
    ln_weights: np.ndarray
    """Their exponentials' mean is the evidence."""


class FreeSpectrum:
    """Each ln C_ℓ is uniform from 0.01 to 100 times the given spectrum."""

    def __init__(self, observation, settings):
        self.settings = settings
        self.spectrum = observation.spectrum
        self.degrees = dense.labels(settings.lmax + 1)[0]
        self.directions = dense.direction_matrices(settings.lmax + 1)

        # The combinations of pixels that hold no monopole, dipole or template.
        vectors = reference.directions(observation)
        modes = [np.ones(len(vectors)), *vectors.T, *reference.kept_templates(observation)]
        kept = null_space(np.array(modes)).T
        basis = dense.basis(settings.lmax + 1, vectors)
        self.response = kept @ basis * observation.transfer[self.degrees]
        self.noise = kept @ dense.unmodulated_covariance(observation, settings.lmax) @ kept.T
        self.data = kept @ observation.data[observation.mask]

    def ln_likelihoods(self, vector, alpha, ln_factors):
        lmax = self.settings.lmax
        operator = dense.operator(self.directions, lmax, self.settings.pivot, vector, alpha)
        root = self.response @ operator
        columns = [
            root[:, self.degrees == ell] * np.sqrt(self.spectrum[ell]) for ell in range(2, lmax + 2)
        ]
        *free, held = (each @ each.T for each in columns)
        # The last row of this bordered matrix's Cholesky factor is the whitened data.
        bordered = np.zeros((len(ln_factors), self.data.size + 1, self.data.size + 1))
        bordered[:, :-1, :-1] = np.tensordot(np.exp(ln_factors), free, 1) + held + self.noise
        bordered[:, -1] = np.append(self.data, 1e12)
        factor = np.linalg.cholesky(bordered)
        ln_diagonal = np.log(np.diagonal(factor, axis1=1, axis2=2)[:, :-1])
        return -np.sum(factor[:, -1, :-1] ** 2, axis=1) / 2 - ln_diagonal.sum(axis=1)

    def sample(self, count, rng, *, modulated):
        """Two short rounds fit each multipole's proposal, and a last one draws `count` vectors."""
        chances = np.full((self.settings.lmax - 1, BINS), 1 / BINS)
        for size in count // 5, count // 5, count:
            shape = size, SPECTRA_PER_VECTOR
            bins = np.stack([rng.choice(BINS, shape, p=each) for each in chances], axis=-1)
            ln_factors = np.log(100) * (2 * (bins + rng.random(bins.shape)) / BINS - 1)
            alphas = rng.uniform(*self.settings.alpha_ends, size)
            vectors = rng.standard_normal((size, 3))
            lengths = 0.0
            if modulated:
                lengths = 0.5 * (self.settings.pivot / 2) ** alphas * np.cbrt(rng.random(size))
            vectors *= (lengths / np.linalg.norm(vectors, axis=1))[:, None]
            ln_weights = np.array(list(map(self.ln_likelihoods, vectors, alphas, ln_factors)))
            ln_weights -= np.log(BINS * chances[np.arange(len(chances)), bins]).sum(axis=-1)
            weights = softmax(ln_weights).ravel()
            fitted = np.array(
                [np.bincount(each.ravel(), weights, BINS) for each in np.moveaxis(bins, -1, 0)]
            )
            chances = 0.85 * fitted + 0.15 / BINS
        return Weighted(
            np.repeat(vectors, SPECTRA_PER_VECTOR, axis=0),
            np.concatenate(ln_factors),
            ln_weights.ravel(),
        )

    def posterior(self, count, rng):
        """Weighted draws of the modulated model, and ln B."""
        modulated = self.sample(count, rng, modulated=True)
        isotropic = self.sample(count, rng, modulated=False)
        return modulated, logsumexp(modulated.ln_weights) - logsumexp(isotropic.ln_weights)
