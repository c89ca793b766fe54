"""A candidate's posterior on an even grid, by dense algebra."""

from typing import NamedTuple

import healpy
import numpy as np
from numpy.polynomial import legendre

from tests import reference

AMPLITUDES = 60


class Errors(NamedTuple):
    radius_deg: float
    sizes_deg: tuple
    amplitudes: tuple


def middles(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def quantiles(values, weights, probabilities):
    order = np.argsort(values)
    below = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return tuple(np.interp(probabilities, below, values[order]))


def spiral(limits, count):
    """Centres that cover the limits' disc evenly."""
    pole = healpy.ang2vec(limits.lon_deg, limits.lat_deg, lonlat=True)
    theta = np.arccos(middles(np.cos(np.radians(limits.radius_deg)), 1, count))
    phi = np.pi * (3 - np.sqrt(5)) * np.arange(count) % (2 * np.pi)
    return healpy.ang2vec(theta, phi) @ np.vstack([np.linalg.svd(pole[None])[2][1:], pole])


def errors(sky, model, profiles, candidate, sizes=16, centres=400):
    """The 68% errors of a candidate, about its own peak and within its own limits."""
    limits = candidate.limits
    sizes = middles(limits.size_min_deg, limits.size_max_deg, sizes)
    centres = spiral(limits, centres)

    # q and F of any window follow from those of the Legendre polynomials about each centre.
    inverse = reference.precision(sky)
    polynomials = legendre.legvander(centres @ reference.directions(sky).T, sky.lmax).mT
    weighted = (polynomials.reshape(-1, len(inverse)) @ inverse).reshape(polynomials.shape)
    windows = [[reference.window(each, size, sky.lmax, 300) for each in profiles] for size in sizes]
    windows = np.array(windows) * sky.transfer * (2 * np.arange(sky.lmax + 1) + 1) / (4 * np.pi)
    q = np.einsum("sil,cl->sci", windows, weighted @ sky.data[sky.mask])
    overlaps = weighted @ polynomials.mT
    information = np.einsum("sil,clk,sjk->scij", windows, overlaps, windows, optimize=True)

    main = np.concatenate([middles(*each, AMPLITUDES) for each in model.amplitude_intervals])
    edge = middles(-model.largest_amplitude, model.largest_amplitude, AMPLITUDES)
    axes = np.meshgrid(*[main, edge][: len(profiles)], indexing="ij")
    amplitudes = np.stack(axes, axis=-1).reshape(-1, len(profiles))
    quadratic = np.einsum("scij,ai,aj->sca", information, amplitudes, amplitudes, optimize=True)
    exponent = q @ amplitudes.T - quadratic / 2
    mass = np.exp(exponent - exponent.max()) * model.size_prior(sizes)[:, None, None]

    peak = healpy.ang2vec(candidate.lon_deg, candidate.lat_deg, lonlat=True)
    distances = np.degrees(np.arccos(np.minimum(centres @ peak, 1)))
    by_amplitude = mass.sum(axis=(0, 1)).reshape(main.size, -1).sum(axis=1)
    return Errors(
        quantiles(distances, mass.sum(axis=(0, 2)), [0.68])[0],
        quantiles(sizes, mass.sum(axis=(1, 2)), [0.16, 0.84]),
        quantiles(main, by_amplitude, [0.16, 0.84]),
    )
