"""Slow dense matrices and plain quadrature, which have no numerical code in common with pycore."""

import healpy
import numpy as np
from numpy.polynomial import legendre
from scipy.special import logsumexp

T_CMB = 2.7255e6


def directions(observation):
    return np.array(healpy.pix2vec(observation.nside, np.flatnonzero(observation.mask))).T


def series(window, cosines):
    density = (2 * np.arange(len(window)) + 1) / (4 * np.pi)
    return legendre.legval(np.clip(cosines, -1, 1), density * window)


def marginalised_inverse(covariance, vectors, templates=()):
    inverse = np.linalg.inv(covariance)
    modes = np.column_stack([np.ones(len(vectors)), vectors, *templates])
    weighted = inverse @ modes
    return inverse - weighted @ np.linalg.solve(modes.T @ weighted, weighted.T)


def kept_templates(observation):
    return [template[observation.mask] for template in observation.templates]


def noise_covariance(observation):
    """White and correlated, on the kept pixels."""
    noise = np.diag(observation.white_variance[observation.mask])
    if observation.noise_spectrum.size:
        vectors = directions(observation)
        noise += series(observation.noise_spectrum[: observation.lmax + 1], vectors @ vectors.T)
    return noise


def covariance(observation):
    """C on the kept pixels, in RING order."""
    vectors = directions(observation)
    return series(observation.signal_spectrum, vectors @ vectors.T) + noise_covariance(observation)


def precision(observation):
    """C⁻¹ on the kept pixels, in RING order."""
    templates = kept_templates(observation)
    return marginalised_inverse(covariance(observation), directions(observation), templates)


def bubble_profile(theta, size, z0=1.0, z_crit=0.0):
    """Feeney et al. (2013), eq. 32, in radians."""
    constant = z_crit - z0 * np.cos(size)
    inside = (constant + (z0 - z_crit) * np.cos(theta)) / (1 - np.cos(size))
    return np.where(theta < size, inside, 0.0)


def edge_profile(theta, size):
    return bubble_profile(theta, size, 0.0, 1.0)


def texture_profile(theta, size):
    """Feeney et al. (2013), eq. 34, in radians."""
    joint = np.sqrt(3) * size / 2
    outer = np.exp(-(theta**2 - joint**2) / (2 * size**2)) / 2
    return np.where(theta <= joint, 1 / np.sqrt(1 + 4 * (theta / size) ** 2), outer)


def window(profile, size_deg, lmax, steps=4000):
    """By the midpoint rule, on cells that end at the size."""
    size = np.radians(size_deg)
    edges = np.concatenate([np.linspace(0, size, steps), np.linspace(size, np.pi, 3 * steps)[1:]])
    theta = (edges[1:] + edges[:-1]) / 2
    weights = 2 * np.pi * T_CMB * profile(theta, size) * np.sin(theta) * np.diff(edges)
    return weights @ legendre.legvander(np.cos(theta), lmax)


def gauss(low, high, count):
    nodes, weights = legendre.leggauss(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


def statistics(observation, inverse, profiles, limits, nodes=(14, 12, 28)):
    """Sizes, weights in degrees × steradians [size, centre], q [size, centre, profile] and F."""
    sizes, size_weights = gauss(limits.size_min_deg, limits.size_max_deg, nodes[0])
    radii, radius_weights = gauss(0, np.radians(limits.radius_deg), nodes[1])
    theta, phi = np.meshgrid(radii, 2 * np.pi * np.arange(nodes[2]) / nodes[2], indexing="ij")
    pole = healpy.ang2vec(limits.lon_deg, limits.lat_deg, lonlat=True)
    axes = np.linalg.svd(pole[None])[2][1:]
    centres = healpy.ang2vec(theta.ravel(), phi.ravel()) @ np.vstack([axes, pole])
    areas = np.repeat(radius_weights * np.sin(radii) * 2 * np.pi / nodes[2], nodes[2])

    lmax = observation.lmax
    pixels = directions(observation)
    windows = np.array([[window(profile, size, lmax) for profile in profiles] for size in sizes])
    windows *= observation.transfer * (2 * np.arange(lmax + 1) + 1) / (4 * np.pi)
    by_centre = [windows @ legendre.legvander(pixels @ centre, lmax).T for centre in centres]
    templates = np.array(by_centre).swapaxes(0, 1)

    weighted = (templates.reshape(-1, len(pixels)) @ inverse).reshape(templates.shape)
    q = weighted @ observation.data[observation.mask]
    information = np.einsum("scip,scjp->scij", weighted, templates)
    return sizes, np.outer(size_weights, areas), q, information


def ln_bubble_evidence(observation, inverse, limits, *, edge=False, **options):
    profiles = [bubble_profile, edge_profile] if edge else [bubble_profile]
    sizes, weights, q, information = statistics(observation, inverse, profiles, limits, **options)
    density = np.sin(np.radians(sizes)) / np.cos(np.radians(2)) * np.pi / 180
    axis, axis_weights = gauss(-1e-4, 1e-4, 60 if edge else 150)
    amplitudes = np.stack(np.meshgrid(*[axis] * len(profiles)), axis=-1).reshape(-1, len(profiles))
    cells = np.outer(axis_weights, axis_weights).ravel() if edge else axis_weights
    prior = cells / 2e-4 ** len(profiles)

    quadratic = np.einsum("scij,ai,aj->sca", information, amplitudes, amplitudes, optimize=True)
    exponent = q @ amplitudes.T - quadratic / 2
    total = logsumexp(exponent, b=(weights * density[:, None])[..., None] * prior)
    return total - np.log(4 * np.pi * observation.f_sky)


def ln_texture_evidence(observation, inverse, limits, **options):
    """ln ρ, and ln ρ(ε) as a function."""
    sizes, weights, q, information = statistics(
        observation, inverse, [texture_profile], limits, **options
    )
    prior = weights * (2 * sizes**-3 / (2**-2 - 50**-2))[:, None] / (4 * np.pi * observation.f_sky)

    def at(epsilon):
        exponents = [
            sign * epsilon * q[..., 0] - epsilon**2 * information[..., 0, 0] / 2 for sign in (-1, 1)
        ]
        return logsumexp(exponents, b=prior / 2)

    epsilons, epsilon_weights = gauss(2.5e-5, 1e-4, 40)
    return logsumexp([at(epsilon) for epsilon in epsilons], b=epsilon_weights / 7.5e-5), at
