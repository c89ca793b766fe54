"""The amplitude's part of the likelihood ratio exp(a·q − a·F·a/2).

q is indexed [..., profile] and F [..., profile, profile]. There is one profile, or two with an edge.
"""

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.inference import amplitude as uniform_amplitude
from pycore.runtime.streams import stream
from pycore.sources.model.models import SourceModel

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
EDGE_SIGMAS = 6.0
TRIES = 200


def ln_ratio(amplitudes: Real, q: Real, information: Real) -> Real:
    return np.einsum(
        "...i,...i", amplitudes, q - np.einsum("...ij,...j", information, amplitudes) / 2
    )


def ln_mean_ratio(model: SourceModel, q: Real, information: Real) -> Real:
    """The ratio averaged over the amplitudes' prior."""
    intervals = model.amplitude_intervals
    if model.edge_profile is None:
        parts = [
            _ln_integral(q[..., 0], information[..., 0, 0], *interval) for interval in intervals
        ]
    else:
        parts = [
            _ln_integral_with_edge(q, information, interval, model.amplitude_range[1])
            for interval in intervals
        ]
    return np.logaddexp.reduce(parts) - np.log(sum(high - low for low, high in intervals))


def probability_below(model: SourceModel, q: Real, information: Real, amplitude: float) -> Real:
    """Of the amplitude's posterior, for a model with one profile. Here q and F have no axis for it."""
    intervals = model.amplitude_intervals
    whole = np.logaddexp.reduce([_ln_integral(q, information, *interval) for interval in intervals])
    parts = [
        _ln_integral(q, information, low, min(high, amplitude))
        for low, high in intervals
        if low < amplitude
    ]
    return np.exp(np.array(parts).reshape(-1, q.size) - whole).sum(axis=0)


def best_amplitudes(model: SourceModel, q: Real, information: Real) -> Real:
    """The peak within the prior."""
    bound = model.amplitude_range[1]
    peaks = [
        _peak_within(q, information, interval, bound) for interval in model.amplitude_intervals
    ]
    last_is_best = ln_ratio(peaks[-1], q, information) > ln_ratio(peaks[0], q, information)
    return np.where(last_is_best[..., None], peaks[-1], peaks[0])


def draw_amplitudes(model: SourceModel, q: Real, information: Real) -> Real:
    """One draw from each row's posterior, by rejection from a fixed stream.

    A feature too strong for the prior keeps a draw from outside it, so that subtracting the draws removes it.
    """
    rows, profiles = q.shape
    normals = stream(0, "amplitudes").standard_normal((rows, TRIES, profiles))
    covariance = np.linalg.inv(information)
    spread = np.einsum("rij,rtj->rti", np.linalg.cholesky(covariance), normals)
    tries = np.einsum("rij,rj->ri", covariance, q)[:, None] + spread
    allowed = np.any(
        [
            (low <= tries[..., 0]) & (tries[..., 0] <= high)
            for low, high in model.amplitude_intervals
        ],
        axis=0,
    )
    allowed &= np.all(np.abs(tries) <= model.amplitude_range[1], axis=-1)
    chosen = tries[np.arange(rows), np.argmax(allowed, axis=1)]
    # Where the mask hides a template its likelihood is flat, and the tries scatter far outside the prior.
    hidden = ~allowed.any(axis=1) & (information[:, 0, 0] * model.amplitude_range[1] ** 2 < 1)
    return np.where(hidden[:, None], best_amplitudes(model, q, information), chosen)


def _ln_integral(q: Real, information: Real, low: float, high: float) -> Real:
    return uniform_amplitude.ln_mean_ratio(q, information, (low, high)) + np.log(high - low)


def _ln_integral_with_edge(
    q: Real, information: Real, interval: tuple[float, float], bound: float
) -> Real:
    """The edge's amplitude is averaged by quadrature about its peak, with the other integral exact at each node."""
    main, cross, edge = information[..., 0, 0], information[..., 0, 1], information[..., 1, 1]
    peak = _peak_within(q, information, interval, bound)[..., 1]
    reach = EDGE_SIGMAS / np.sqrt(edge - cross**2 / main)
    low, high = np.maximum(peak - reach, -bound), np.minimum(peak + reach, bound)
    terms = []
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        step = low + (high - low) * (node + 1) / 2
        inner = _ln_integral(q[..., 0] - step * cross, main, *interval)
        terms.append(np.log(weight) + step * (q[..., 1] - step * edge / 2) + inner)
    return logsumexp(terms, axis=0) + np.log((high - low) / (4 * bound))


def _peak_within(q: Real, information: Real, interval: tuple[float, float], bound: float) -> Real:
    main = information[..., 0, 0]
    if q.shape[-1] == 1:
        return np.clip(q[..., 0] / main, *interval)[..., None]
    cross, edge = information[..., 0, 1], information[..., 1, 1]
    amplitude = np.clip(
        (edge * q[..., 0] - cross * q[..., 1]) / (main * edge - cross**2), *interval
    )
    step = np.clip((q[..., 1] - cross * amplitude) / edge, -bound, bound)
    amplitude = np.clip((q[..., 0] - cross * step) / main, *interval)
    return np.stack([amplitude, step], axis=-1)
