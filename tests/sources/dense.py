"""Eq. 5 of Feeney et al. 2013 by dense algebra, with none of pycore's numerical code."""

import healpy
import numpy as np
from scipy.stats import poisson

from tests import reference


def whitened_templates(sky, profile, sizes_deg, centres):
    """Rows [size × centre] whose products are G, and the data in the same basis."""
    values, vectors = np.linalg.eigh(reference.precision(sky))
    marginalised = 4 + len(sky.templates)  # these come first, with no precision
    root = vectors[:, marginalised:] * np.sqrt(values[marginalised:])
    steps = np.linspace(0, np.pi, 6000)
    angles = np.arccos(np.clip(centres @ reference.directions(sky).T, -1, 1))
    places = np.rint(angles / steps[1]).astype(int)
    windows = [
        reference.window(profile, size, sky.lmax, steps=400) * sky.transfer for size in sizes_deg
    ]
    rows = [reference.series(window, np.cos(steps))[places] @ root for window in windows]
    return np.vstack(rows).astype(np.float32), sky.data[sky.mask] @ root


def summarise(numbers, likelihoods):
    """ln B and the 95% limit, from L(N̄) at even steps."""
    cumulative = np.append(0, np.cumsum((likelihoods[1:] + likelihoods[:-1]) / 2))
    upper95 = np.interp(0.95, cumulative / cumulative[-1], numbers)
    return np.log(cumulative[-1] / (numbers.size - 1)), upper95


def bubble_population(sky, size_range_deg, most, *, particles=6000):
    """Each round adds one bubble to every particle, and resamples them by what that gains."""
    rng = np.random.default_rng(0)
    sizes, weights = reference.gauss(*size_range_deg, 12)
    centres = np.array(healpy.pix2vec(16, np.arange(12 * 16**2))).T
    templates, data = whitened_templates(sky, reference.bubble_profile, sizes, centres)
    q = templates @ data
    information = np.sum(templates**2, axis=1)
    prior = np.repeat(weights * np.sin(np.radians(sizes)), len(centres))
    amplitudes = 1e-4 * (np.arange(-20, 20) + 0.5) / 20

    def ratios(q, information):
        return np.exp(np.outer(q, amplitudes) - np.outer(information, amplitudes**2) / 2)

    # Half of the trials follow the prior, and half the posterior of one source.
    alone = ratios(q, information).mean(axis=1)
    prior /= prior.sum()
    proposal = prior * (1 + alone / (prior @ alone)) / 2
    sums = np.zeros((particles, data.size), np.float32)
    evidences = [1.0]
    # Resampling would lose the orders in which a strong source comes late. The order is arbitrary,
    # so each set of n counts n × (the first one's fraction of these marks), which is 1 on average
    # and puts a strong source first.
    marks = 1 + alone / 100
    mark_sums = np.zeros(particles)
    for count in range(int(most + 4 * np.sqrt(most))):
        nodes = rng.choice(prior.size, particles, p=proposal)
        residual_q = q[nodes] - np.sum(sums * templates[nodes], axis=1)
        cumulative = ratios(residual_q, information[nodes]).cumsum(axis=1)
        gains = cumulative[:, -1] / amplitudes.size * prior[nodes] / proposal[nodes]
        if count:
            gains *= (count + 1) / count * mark_sums / (mark_sums + marks[nodes])
        evidences.append(evidences[-1] * gains.mean())
        drawn = amplitudes[
            np.sum(cumulative < rng.random((particles, 1)) * cumulative[:, -1:], axis=1)
        ]
        sums += drawn[:, None] * templates[nodes]
        kept = np.searchsorted(
            gains.cumsum() / gains.sum(), (np.arange(particles) + 0.5) / particles
        )
        sums = sums[kept]
        mark_sums = (mark_sums + marks[nodes])[kept]
    numbers = np.linspace(0, most, 401)
    return summarise(numbers, poisson.pmf(np.arange(len(evidences)), numbers[:, None]) @ evidences)
