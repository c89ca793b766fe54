"""The modulated model as dense real matrices, built from the definition in pixel space."""

import healpy
import numpy as np
from scipy.special import logsumexp, sph_harm_y

from tests import reference


def labels(lmax):
    """ℓ and m of the real orthonormal basis: cosines, then sines."""
    ell, m = healpy.Alm.getlm(lmax)
    return np.concatenate([ell[ell >= 2], ell[(ell >= 2) & (m > 0)]]), ell, m


def to_real(alm):
    _, ell, m = labels(healpy.Alm.getlmax(alm.size))
    scaled = alm * np.where(m, np.sqrt(2), 1)
    return np.concatenate([scaled.real[ell >= 2], scaled.imag[(ell >= 2) & (m > 0)]])


def basis(lmax, vectors):
    _, ell, m = labels(lmax)
    theta, phi = healpy.vec2ang(vectors)
    return np.array(
        [to_real(row) for row in sph_harm_y(ell, m, theta[:, None], phi[:, None]).conj()]
    )


def direction_matrices(lmax):
    """Multiplication by x, y and z, by a quadrature that is exact."""
    cosines, weights = reference.gauss(-1, 1, lmax + 2)
    theta, phi = np.meshgrid(
        np.arccos(cosines), np.linspace(0, 2 * np.pi, 2 * lmax + 3, endpoint=False), indexing="ij"
    )
    vectors = healpy.ang2vec(theta.ravel(), phi.ravel())
    values, areas = (
        basis(lmax, vectors),
        np.repeat(weights, 2 * lmax + 3) * 2 * np.pi / (2 * lmax + 3),
    )
    return np.einsum("pi,pk,pj->kij", values, areas[:, None] * vectors, values, optimize=True)


def operator(directions, lmax, pivot, vector, alpha):
    degrees = labels(lmax + 1)[0]
    return (
        np.eye(degrees.size)
        + np.tensordot(vector, directions, 1) * (degrees <= lmax) * (degrees / pivot) ** alpha
    )


class Likelihood:
    """The likelihood with the field marginalised exactly."""

    def __init__(self, observation, lmax, pivot=16):
        vectors, high = reference.directions(observation), observation.signal_spectrum
        high[: lmax + 2] = 0
        noise = reference.series(high, vectors @ vectors.T) + np.diag(
            observation.white_variance[observation.mask]
        )
        self.degrees, self.lmax, self.pivot = labels(lmax + 1)[0], lmax, pivot
        response = basis(lmax + 1, vectors) * observation.transfer[self.degrees]
        weighted = response.T @ reference.marginalised_inverse(noise, vectors)
        self.precision, self.projected = (
            weighted @ response,
            weighted @ observation.data[observation.mask],
        )
        self.directions, self.spectrum = direction_matrices(lmax + 1), observation.spectrum

    def root(self, vector, alpha, spectrum=None):
        spectrum = self.spectrum if spectrum is None else spectrum
        return operator(self.directions, self.lmax, self.pivot, vector, alpha) * np.sqrt(
            spectrum[self.degrees]
        )

    def __call__(self, vector, alpha, spectrum=None):
        root = self.root(vector, alpha, spectrum)
        inner, projected = (
            np.eye(len(root)) + root.T @ self.precision @ root,
            root.T @ self.projected,
        )
        return (projected @ np.linalg.solve(inner, projected) - np.linalg.slogdet(inner)[1]) / 2

    def posterior(self, alphas, alpha_weights, radial=10, polar=8):
        """Quadrature nodes (v, α), their weights under Prior 1, and ln B under Priors 1 to 3."""
        (radii, radius_weights), (cosines, cosine_weights) = (
            reference.gauss(0, 1, radial),
            reference.gauss(-1, 1, polar),
        )
        grids = np.meshgrid(
            alphas, radii, cosines, np.arange(2 * polar) * np.pi / polar, indexing="ij"
        )
        alpha, radius, cosine, phi = (grid.ravel() for grid in grids)
        volume = np.einsum(
            "a,r,c,p->arcp", alpha_weights, radius_weights, cosine_weights / 2, np.ones(2 * polar)
        )
        vectors = (
            healpy.ang2vec(np.arccos(cosine), phi)
            * (radius * 0.5 * (self.pivot / 2) ** alpha)[:, None]
        )
        ln_ratio = np.array([self(*node) for node in zip(vectors, alpha, strict=True)]) - self(
            np.zeros(3), 0
        )
        priors = volume.ravel() / (2 * polar) * np.array([3 * radius**2, 2 * radius, radius**0])
        ln_factors = logsumexp(ln_ratio, b=priors, axis=1)
        return np.c_[vectors, alpha], priors[0] * np.exp(ln_ratio - ln_factors[0]), ln_factors
