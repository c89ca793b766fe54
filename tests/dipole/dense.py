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
    values = sph_harm_y(ell, m, theta[:, None], phi[:, None]).conj()
    return np.array([to_real(row) for row in values])


def direction_matrices(lmax):
    """Multiplication by x, y and z, by a quadrature that is exact."""
    cosines, weights = reference.gauss(-1, 1, lmax + 2)
    longitudes = np.linspace(0, 2 * np.pi, 2 * lmax + 3, endpoint=False)
    theta, phi = np.meshgrid(np.arccos(cosines), longitudes, indexing="ij")
    vectors = healpy.ang2vec(theta.ravel(), phi.ravel())
    values = basis(lmax, vectors)
    areas = np.repeat(weights, longitudes.size) * 2 * np.pi / longitudes.size
    return np.einsum("pi,pk,pj->kij", values, areas[:, None] * vectors, values, optimize=True)


def operator(directions, lmax, pivot, vector, alpha, lmin=2):
    degrees = labels(lmax + 1)[0]
    shape = np.where((lmin <= degrees) & (degrees <= lmax), (degrees / pivot) ** alpha, 0.0)
    return np.eye(degrees.size) + np.tensordot(vector, directions, 1) * shape


def unmodulated_covariance(observation, lmax):
    """Between the kept pixels: the noise, and the CMB above lmax + 1."""
    vectors = reference.directions(observation)
    high = observation.signal_spectrum
    high[: lmax + 2] = 0
    return reference.series(high, vectors @ vectors.T) + reference.noise_covariance(observation)


class Likelihood:
    """The likelihood with the field marginalised exactly."""

    def __init__(self, observation, lmax, pivot=16, lmin=2):
        self.lmin = lmin
        self.lmax = lmax
        self.pivot = pivot
        self.degrees = labels(lmax + 1)[0]
        self.directions = direction_matrices(lmax + 1)
        self.spectrum = observation.spectrum

        vectors = reference.directions(observation)
        noise = unmodulated_covariance(observation, lmax)
        response = basis(lmax + 1, vectors) * observation.transfer[self.degrees]
        templates = reference.kept_templates(observation)
        weighted = response.T @ reference.marginalised_inverse(noise, vectors, templates)
        self.precision = weighted @ response
        self.projected = weighted @ observation.data[observation.mask]

    def root(self, vector, alpha, spectrum=None):
        spectrum = self.spectrum if spectrum is None else spectrum
        matrix = operator(self.directions, self.lmax, self.pivot, vector, alpha, self.lmin)
        return matrix * np.sqrt(spectrum[self.degrees])

    def __call__(self, vector, alpha, spectrum=None):
        root = self.root(vector, alpha, spectrum)
        inner = np.eye(len(root)) + root.T @ self.precision @ root
        projected = root.T @ self.projected
        return (projected @ np.linalg.solve(inner, projected) - np.linalg.slogdet(inner)[1]) / 2

    def fisher(self, alpha):
        """F_ij = ½ tr(C⁻¹ ∂_i C C⁻¹ ∂_j C) at v = 0, in the space of the coefficients."""
        variances = self.spectrum[self.degrees]
        identity = np.eye(variances.size)
        inverse = np.linalg.solve(identity + self.precision * variances, self.precision)
        products = []
        for axis in np.eye(3):
            matrix = operator(self.directions, self.lmax, self.pivot, axis, alpha, self.lmin)
            half = (matrix - identity) * variances
            products.append(inverse @ (half + half.T))
        return np.einsum("iab,jba->ij", products, products) / 2

    def posterior(self, alphas, alpha_weights, radial=10, polar=8, prior_radius=0.5):
        """Quadrature nodes (v, α), their weights under Prior 1, and ln B under Priors 1 to 3."""
        radii, radius_weights = reference.gauss(0, 1, radial)
        cosines, cosine_weights = reference.gauss(-1, 1, polar)
        longitudes = np.arange(2 * polar) * np.pi / polar
        longitude_weights = np.full(longitudes.size, 1 / longitudes.size)
        grids = np.meshgrid(alphas, radii, cosines, longitudes, indexing="ij")
        alpha, radius, cosine, phi = (grid.ravel() for grid in grids)
        volume = np.einsum(
            "a,r,c,p->arcp", alpha_weights, radius_weights, cosine_weights / 2, longitude_weights
        )

        lengths = radius * prior_radius * (self.pivot / self.lmin) ** alpha
        vectors = healpy.ang2vec(np.arccos(cosine), phi) * lengths[:, None]
        ln_likelihoods = np.array([self(*node) for node in zip(vectors, alpha, strict=True)])
        ln_ratio = ln_likelihoods - self(np.zeros(3), 0)
        priors = volume.ravel() * np.array([3 * radius**2, 2 * radius, radius**0])
        ln_factors = logsumexp(ln_ratio, b=priors, axis=1)
        return np.c_[vectors, alpha], priors[0] * np.exp(ln_ratio - ln_factors[0]), ln_factors
