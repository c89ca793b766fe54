"""The pattern by quadrature in angle, and its likelihood by dense algebra.

No numerical code is shared with pycore.
"""

import healpy
import numpy as np
from numpy.polynomial import legendre
from scipy.integrate import solve_ivp
from scipy.linalg import cholesky, solve_triangular

from tests import reference


def profile(omega_m, omega_k, x, cosines, redshift=1100, nodes=400):
    """σ F(cos θ) for unit vorticity, and ρ = K η at emission, where K = √Ω_k."""
    root_k = np.sqrt(omega_k)
    duration = np.log1p(redshift)

    def rate(t, _=None):
        return (omega_m * np.exp(t) + omega_k + (1 - omega_m - omega_k) * np.exp(-2 * t)) ** -0.5

    times, weights = reference.gauss(0, duration, nodes)
    path = solve_ivp(rate, (0, duration), [0], "DOP853", [*times, duration], rtol=1e-13, atol=1e-13)
    eta = path.y[0][:, None]
    rho = root_k * eta
    c = cosines(rho[-1, 0])

    ln_d = np.log1p((1 + c) * np.expm1(rho) / 2 + (1 - c) * np.expm1(-rho) / 2)
    phase = ln_d / root_k if root_k else eta * c
    wave = np.exp(-ln_d - 1j * phase / x)
    slope = (np.sinh(rho) + c * np.cosh(rho)) * np.exp(-ln_d)
    ray = 2j * (weights * rate(times) * np.exp(2 * times)) @ (slope * wave)[:-1]
    doppler = -(1 + 3j * x * root_k) / (3 * x) * (1 + redshift) * wave[-1]
    h = x**2 * omega_k
    return 6 * x**2 / np.sqrt(2 * (1 + h) * (1 + 9 * h)) * (doppler + omega_m * ray), rho[-1, 0]


def coefficients(omega_m, omega_k, x, lmax, nodes=400):
    """Right-handed, in µK for unit vorticity. Nodes crowd into the cap that curvature leaves."""
    u, weights = legendre.leggauss(nodes + 2 * lmax)

    def cosines(rho):
        return (np.expm1(rho * u) - 2 * np.sinh(rho / 2) ** 2) / np.sinh(rho) if rho else u

    values, rho = profile(omega_m, omega_k, x, cosines, nodes=nodes)
    weights = weights * (rho * np.exp(rho * u) / np.sinh(rho) if rho else 1)
    moments = (weights * values) @ legendre.legvander(cosines(rho), lmax + 1) / 2
    ell = np.arange(1, lmax + 1)
    factors = -(1 + 1j) * 2.725e6 * np.sqrt(np.pi * ell * (ell + 1) / (2 * ell + 1))
    return np.r_[0, factors * (moments[:-2] - moments[2:])]


def rotated_alm(values, alpha, beta, gamma):
    lmax = len(values) - 1
    alm = np.zeros(healpy.Alm.getsize(lmax), complex)
    alm[lmax + 1 : 2 * lmax + 1] = values[1:]
    healpy.rotate_alm(alm, psi=gamma, theta=beta, phi=alpha)
    return alm


def pattern_pixels(observation, values, alpha, beta, gamma):
    """On the kept pixels of a Galactic map."""
    alm = healpy.almxfl(
        rotated_alm(values, alpha, beta, gamma), observation.transfer[: len(values)]
    )
    return healpy.alm2map(alm, observation.nside)[observation.mask]


def covariance(observation, low_spectrum):
    """Of the kept pixels, with any `low_spectrum` in place of the first C_ℓ."""
    spectrum = np.array(observation.signal_spectrum)
    if low_spectrum is not None:
        count = len(low_spectrum)
        spectrum[2:count] = low_spectrum[2:] * observation.transfer[2:count] ** 2
    vectors = reference.directions(observation)
    return reference.series(spectrum, vectors @ vectors.T) + reference.noise_covariance(observation)


def ln_likelihood(observation, low_spectrum, pattern=0.0):
    """With the monopole, the dipole and the templates integrated out."""
    vectors = reference.directions(observation)
    unwanted = np.c_[np.ones(len(vectors)), vectors, *reference.kept_templates(observation)]
    root = cholesky(covariance(observation, low_spectrum), lower=True)
    basis, triangle = np.linalg.qr(solve_triangular(root, unwanted, lower=True))
    residual = solve_triangular(root, observation.data[observation.mask] - pattern, lower=True)
    residual -= basis @ (residual @ basis)
    ln_volume = np.log(np.abs(np.r_[root.diagonal(), triangle.diagonal()])).sum()
    return -residual @ residual / 2 - ln_volume


def unit_alm(lmax, index):
    """One of the orthonormal real modes: for each ℓ, m = 0, then the cosines, then the sines."""
    ell = int(np.sqrt(index))
    place = index - ell**2
    order, value = (place, 1) if place <= ell else (place - ell, 1j)
    alm = np.zeros(healpy.Alm.getsize(lmax), complex)
    alm[healpy.Alm.getidx(lmax, ell, order)] = value / np.sqrt(2) if order else 1
    return alm


def ln_bayes_factor(observation, values, highest, spectra=(None,), ln_priors=0.0, steps=16):
    """On a grid in the angles and w, averaged over the rows of `values` and over any spectra.

    A strong pattern's peak needs more `steps`: at ln B = 12, 16 of them can err by over 0.1.
    """
    lmax = values.shape[1] - 1
    modes = np.array([unit_alm(lmax, index) for index in range((lmax + 1) ** 2)])
    smoothed = [healpy.almxfl(alm, observation.transfer[: lmax + 1]) for alm in modes]
    maps = np.array([healpy.alm2map(alm, observation.nside)[observation.mask] for alm in smoothed])
    to_modes = modes.conj() * np.where(healpy.Alm.getlm(lmax)[1], 2, 1)

    # For each α and β, the matrix from a pattern's real and imaginary a_ℓ1 to the modes.
    cosines, beta_weights = legendre.leggauss(steps)
    alphas = np.arange(2 * steps) * np.pi / steps
    angles = [(alpha, beta) for beta in np.arccos(cosines) for alpha in alphas]
    units = np.vstack([np.eye(lmax + 1), 1j * np.eye(lmax + 1)])
    rotated = np.array([[rotated_alm(unit, *each, 0.0) for unit in units] for each in angles])
    bases = (rotated @ to_modes.T).real

    # Half a turn in γ changes the pattern's sign, which the cosh below allows for.
    phases = np.exp(-1j * np.pi * np.arange(steps) / steps)
    turned = (values[:, None] * phases[:, None]).reshape(-1, lmax + 1)
    turned = np.hstack([turned.real, turned.imag])
    vorticities, vorticity_weights = reference.gauss(0, highest, 8)

    vectors = reference.directions(observation)
    templates = reference.kept_templates(observation)
    ratios = []
    ln_weights = []
    for low in spectra:
        inverse = reference.marginalised_inverse(covariance(observation, low), vectors, templates)
        weighted = maps @ inverse
        q = bases @ (weighted @ observation.data[observation.mask]) @ turned.T
        precisions = bases @ (weighted @ maps.T) @ bases.swapaxes(1, 2)
        information = np.sum(turned @ precisions * turned, axis=-1)
        by_angle = sum(
            weight * (np.cosh(w * q) * np.exp(-(w**2) * information / 2)).mean(axis=1)
            for w, weight in zip(vorticities, vorticity_weights, strict=True)
        )
        ratios.append(np.average(by_angle, weights=np.repeat(beta_weights, 2 * steps)) / highest)
        ln_weights.append(0.0 if low is None else ln_likelihood(observation, low))
    ln_weights = np.array(ln_weights) + ln_priors
    return np.log(np.average(ratios, weights=np.exp(ln_weights - ln_weights.max())))
