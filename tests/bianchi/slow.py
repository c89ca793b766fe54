"""The pattern by quadrature in angle, and its likelihood by dense algebra. No numerical code is shared with pycore."""

import healpy
import numpy as np
from numpy.polynomial import legendre
from scipy.integrate import solve_ivp

from tests import reference


def profile(omega_m, omega_k, x, cosines, redshift=1100, nodes=400):
    """σ F(cos θ) for unit vorticity, and ρ."""
    q, duration = np.sqrt(omega_k), np.log1p(redshift)

    def rate(t, _=None):
        return (omega_m * np.exp(t) + omega_k + (1 - omega_m - omega_k) * np.exp(-2 * t)) ** -0.5

    times, weights = reference.gauss(0, duration, nodes)
    eta = solve_ivp(
        rate, (0, duration), [0], "DOP853", [*times, duration], rtol=1e-13, atol=1e-13
    ).y[0][:, None]
    c = cosines(q * eta[-1, 0])
    ln_d = np.log1p((1 + c) * np.expm1(q * eta) / 2 + (1 - c) * np.expm1(-q * eta) / 2)
    wave = np.exp(-ln_d - 1j * (ln_d / q if q else eta * c) / x)
    slope = (np.sinh(q * eta) + c * np.cosh(q * eta)) * np.exp(-ln_d)
    ray = 2j * (weights * rate(times) * np.exp(2 * times)) @ (slope * wave)[:-1]
    doppler = -(1 + 3j * x * q) / (3 * x) * (1 + redshift) * wave[-1]
    h = x**2 * omega_k
    return 6 * x**2 / np.sqrt(2 * (1 + h) * (1 + 9 * h)) * (doppler + omega_m * ray), q * eta[-1, 0]


def coefficients(omega_m, omega_k, x, lmax, nodes=400):
    """Right-handed, in µK for unit vorticity. The nodes in angle crowd into the cap that curvature leaves."""
    u, weights = legendre.leggauss(nodes + 2 * lmax)

    def cosines(rho):
        return (np.expm1(rho * u) - 2 * np.sinh(rho / 2) ** 2) / np.sinh(rho) if rho else u

    values, rho = profile(omega_m, omega_k, x, cosines, nodes=nodes)
    weights = weights * (rho * np.exp(rho * u) / np.sinh(rho) if rho else 1)
    moments, ell = (
        (weights * values) @ legendre.legvander(cosines(rho), lmax + 1) / 2,
        np.arange(1, lmax + 1),
    )
    return np.r_[
        0,
        -(1 + 1j)
        * 2.725e6
        * np.sqrt(np.pi * ell * (ell + 1) / (2 * ell + 1))
        * (moments[:-2] - moments[2:]),
    ]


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


def ln_likelihood(observation, low_spectrum, pattern=0.0):
    """With `low_spectrum` in place of the first C_ℓ, and the monopole and dipole projected out."""
    vectors, spectrum = reference.directions(observation), observation.signal_spectrum
    spectrum[2 : len(low_spectrum)] = (
        low_spectrum * observation.transfer[: len(low_spectrum)] ** 2
    )[2:]
    covariance = reference.series(spectrum, vectors @ vectors.T) + np.diag(
        observation.white_variance[observation.mask]
    )
    basis = np.linalg.qr(np.c_[np.ones(len(vectors)), vectors], mode="complete")[0][:, 4:]
    covariance, residual = (
        basis.T @ covariance @ basis,
        basis.T @ (observation.data[observation.mask] - pattern),
    )
    return (
        -(residual @ np.linalg.solve(covariance, residual) + np.linalg.slogdet(covariance)[1]) / 2
    )


def unit_alm(lmax, index):
    """One of the orthonormal real modes: for each ℓ, m = 0, then the cosines, then the sines."""
    ell = int(np.sqrt(index))
    place, alm = index - ell**2, np.zeros(healpy.Alm.getsize(lmax), complex)
    order, value = (place, 1) if place <= ell else (place - ell, 1j)
    alm[healpy.Alm.getidx(lmax, ell, order)] = value / np.sqrt(2) if order else 1
    return alm


def ln_bayes_factor(observation, values, highest, spectra=(None,), ln_priors=0.0, steps=16):
    """On a grid in the angles and w, averaged over the rows of `values`, and over spectra if they are given."""
    lmax, vectors = values.shape[1] - 1, reference.directions(observation)
    smoothed = [
        healpy.almxfl(unit_alm(lmax, i), observation.transfer[: lmax + 1])
        for i in range((lmax + 1) ** 2)
    ]
    maps = np.array([healpy.alm2map(alm, observation.nside)[observation.mask] for alm in smoothed])
    to_modes = np.array([unit_alm(lmax, i).conj() for i in range(len(maps))]) * np.where(
        healpy.Alm.getlm(lmax)[1], 2, 1
    )
    cosines, weights = legendre.leggauss(steps)
    angles = [
        (alpha, np.arccos(c)) for c in cosines for alpha in np.arange(2 * steps) * np.pi / steps
    ]
    units = np.vstack([np.eye(lmax + 1), 1j * np.eye(lmax + 1)])
    bases = (
        np.array([[rotated_alm(unit, *each, 0.0) for unit in units] for each in angles])
        @ to_modes.T
    )
    turned = (values[:, None] * np.exp(-1j * np.pi * np.arange(steps) / steps)[:, None]).reshape(
        -1, lmax + 1
    )
    turned, (w, w_weights) = np.hstack([turned.real, turned.imag]), reference.gauss(0, highest, 8)

    ratios, ln_weights = [], []
    for low in spectra:
        spectrum = observation.signal_spectrum
        if low is not None:
            spectrum[: lmax + 1] = low * observation.transfer[: lmax + 1] ** 2
        noise = np.diag(observation.white_variance[observation.mask])
        weighted = maps @ reference.marginalised_inverse(
            reference.series(spectrum, vectors @ vectors.T) + noise, vectors
        )
        q = bases.real @ (weighted @ observation.data[observation.mask]) @ turned.T
        information = np.sum(
            turned @ (bases.real @ (weighted @ maps.T) @ bases.real.swapaxes(1, 2)) * turned,
            axis=-1,
        )
        by_angle = sum(
            b * (np.cosh(a * q) * np.exp(-(a**2) * information / 2)).mean(axis=1)
            for a, b in zip(w, w_weights, strict=True)
        )
        ratios.append(np.average(by_angle, weights=np.repeat(weights, 2 * steps)) / highest)
        ln_weights.append(0.0 if low is None else ln_likelihood(observation, low))
    ln_weights = np.array(ln_weights) + ln_priors
    return np.log(np.average(ratios, weights=np.exp(ln_weights - ln_weights.max())))
