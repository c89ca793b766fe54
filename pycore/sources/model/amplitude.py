"""The amplitude's part of the likelihood ratio exp(a·q − a·F·a/2), under a model's prior.

Amplitudes and q are indexed [..., profile], and F [..., profile, profile]. There is one profile, or
two with an edge. The prior is made of equally long intervals, and `inference.amplitude` does the
integral over each.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from pycore.arrays import Real
from pycore.inference import amplitude as uniform_prior
from pycore.runtime.streams import stream
from pycore.sources.model.models import Interval, SourceModel

# The edge's amplitude is integrated by this rule, over so many σ on each side of its peak.
_EDGE_NODES, _EDGE_WEIGHTS = np.polynomial.legendre.leggauss(32)
EDGE_SIGMAS = 6.0
TRIES_PER_DRAW = 200
# The amplitude's posterior is tabulated in so many cells of each interval, down to the density that
# a Gaussian has at so many σ.
POSTERIOR_CELLS = 200
POSTERIOR_SIGMAS = 5.0


def ln_ratio(amplitudes: Real, q: Real, information: Real) -> Real:
    """[...]: a·q − a·F·a/2."""
    pulled_back = q - np.einsum("...ij,...j", information, amplitudes) / 2
    return np.einsum("...i,...i", amplitudes, pulled_back)


def ln_mean_ratio(model: SourceModel, q: Real, information: Real) -> Real:
    """[...]: ln of the ratio's mean over the amplitudes' prior."""
    intervals = model.amplitude_intervals
    if model.edge_profile is None:
        ln_means = [
            uniform_prior.ln_mean_ratio(q[..., 0], information[..., 0, 0], interval)
            for interval in intervals
        ]
    else:
        ln_means = [
            _ln_mean_with_edge(q, information, interval, model.largest_amplitude)
            for interval in intervals
        ]
    return np.logaddexp.reduce(ln_means) - np.log(len(intervals))


def probability_below(model: SourceModel, q: Real, information: Real, amplitude: float) -> Real:
    """[point]: the posterior probability of a lower amplitude, for a model with one profile.

    Here q and F are indexed [point], with no axis for the profile.
    """
    intervals = model.amplitude_intervals
    ln_whole = np.logaddexp.reduce(
        [uniform_prior.ln_mean_ratio(q, information, interval) for interval in intervals]
    )

    probability = np.zeros(q.size)
    for low, high in intervals:
        if low < amplitude:
            top = min(high, amplitude)
            ln_mean = uniform_prior.ln_mean_ratio(q, information, (low, top))
            probability += (top - low) / (high - low) * np.exp(ln_mean - ln_whole)
    return probability


def tabulated_posterior(
    model: SourceModel, q: Real, information: Real, ln_weights: Real
) -> tuple[Real, Real]:
    """The middles of cells of the amplitude, and their probabilities, which sum to 1.

    It is a mixture over the rows of q and F, with these weights. Any edge's step is integrated out.
    """
    bound = model.largest_amplitude
    covariance = np.linalg.inv(information)
    free = np.einsum("rj,rj->r", covariance[:, 0], q)
    errors = np.sqrt(covariance[:, 0, 0])
    ln_whole = ln_mean_ratio(model, q, information)

    middles = []
    masses = []
    for interval in model.amplitude_intervals:
        peaks = _peak_within(q, information, interval, bound)[:, 0]
        outside = np.abs(free - np.clip(free, *interval))
        reach = np.hypot(outside, POSTERIOR_SIGMAS * errors) - outside
        low, high = np.clip([np.min(peaks - reach), np.max(peaks + reach)], *interval)
        width = (high - low) / POSTERIOR_CELLS
        cells = low + width * (np.arange(POSTERIOR_CELLS)[:, None] + 0.5)

        ln_ratios = cells * (q[:, 0] - cells * information[:, 0, 0] / 2)
        if model.edge_profile is not None:
            step_q = q[:, 1] - cells * information[:, 0, 1]
            ln_ratios += uniform_prior.ln_mean_ratio(step_q, information[:, 1, 1], (-bound, bound))
        middles.append(cells[:, 0])
        masses.append(np.log(width) + logsumexp(ln_ratios - ln_whole + ln_weights, axis=1))
    return np.concatenate(middles), softmax(np.concatenate(masses))


def best_amplitudes(model: SourceModel, q: Real, information: Real) -> Real:
    """[..., profile]: the likelihood's peak within the prior."""
    peaks = [
        _peak_within(q, information, interval, model.largest_amplitude)
        for interval in model.amplitude_intervals
    ]
    last_is_best = ln_ratio(peaks[-1], q, information) > ln_ratio(peaks[0], q, information)
    return np.where(last_is_best[..., None], peaks[-1], peaks[0])


def draw_amplitudes(model: SourceModel, q: Real, information: Real) -> Real:
    """[row, profile]: one draw from each row's posterior, by rejection from a fixed stream.

    A feature too strong for the prior keeps a draw from outside it, so that subtracting the draws
    removes it.
    """
    rows, profiles = q.shape
    normals = stream(0, "amplitudes").standard_normal((rows, TRIES_PER_DRAW, profiles))
    covariance = np.linalg.inv(information)
    spread = np.einsum("rij,rtj->rti", np.linalg.cholesky(covariance), normals)
    tries = np.einsum("rij,rj->ri", covariance, q)[:, None] + spread

    main = tries[..., 0]
    within = [(low <= main) & (main <= high) for low, high in model.amplitude_intervals]
    allowed = np.any(within, axis=0) & np.all(np.abs(tries) <= model.largest_amplitude, axis=-1)
    chosen = tries[np.arange(rows), np.argmax(allowed, axis=1)]

    # Where the mask hides a template its likelihood is flat, and the tries scatter far outside
    # the prior.
    is_flat = information[:, 0, 0] * model.largest_amplitude**2 < 1
    hidden = is_flat & ~allowed.any(axis=1)
    return np.where(hidden[:, None], best_amplitudes(model, q, information), chosen)


def _ln_mean_with_edge(q: Real, information: Real, interval: Interval, bound: float) -> Real:
    """Exactly over both amplitudes, unless the prior's end cuts the peak of the edge's step."""
    main = information[..., 0, 0]
    cross = information[..., 0, 1]
    edge = information[..., 1, 1]
    slope = cross / edge
    main_alone = main - slope * cross  # its F, with the step free
    ln_step = q[..., 1] ** 2 / (2 * edge) + np.log(np.pi / (2 * edge * bound**2)) / 2
    ln_main = uniform_prior.ln_mean_ratio(q[..., 0] - slope * q[..., 1], main_alone, interval)
    ln_means = np.asarray(ln_step + ln_main)

    peak = _peak_within(q, information, interval, bound)[..., 1]
    reach = EDGE_SIGMAS / np.sqrt(edge - cross**2 / main)
    is_cut = np.abs(peak) + reach > bound
    if is_cut.any():
        low = np.maximum(peak - reach, -bound)[is_cut]
        high = np.minimum(peak + reach, bound)[is_cut]
        ln_integral = _ln_step_integral(q[is_cut], information[is_cut], interval, low, high)
        ln_means[is_cut] = ln_integral - np.log(2 * bound)
    return ln_means


def _ln_step_integral(
    q: Real, information: Real, interval: Interval, low: Real, high: Real
) -> Real:
    """By quadrature from `low` to `high`, of the ratio's mean over the other amplitude."""
    main = information[:, 0, 0]
    cross = information[:, 0, 1]
    edge = information[:, 1, 1]
    terms = []
    for node, weight in zip(_EDGE_NODES, _EDGE_WEIGHTS, strict=True):
        step = low + (high - low) * (node + 1) / 2
        ln_inner = uniform_prior.ln_mean_ratio(q[:, 0] - step * cross, main, interval)
        terms.append(np.log(weight) + step * (q[:, 1] - step * edge / 2) + ln_inner)
    return logsumexp(terms, axis=0) + np.log((high - low) / 2)


def _peak_within(q: Real, information: Real, interval: Interval, bound: float) -> Real:
    """The amplitude lies in the interval, and any edge's step within ± bound."""
    main = information[..., 0, 0]
    if q.shape[-1] == 1:
        return np.clip(q[..., 0] / main, *interval)[..., None]

    cross = information[..., 0, 1]
    edge = information[..., 1, 1]
    unbounded = (edge * q[..., 0] - cross * q[..., 1]) / (main * edge - cross**2)
    amplitude = np.clip(unbounded, *interval)
    step = np.clip((q[..., 1] - cross * amplitude) / edge, -bound, bound)
    amplitude = np.clip((q[..., 0] - cross * step) / main, *interval)
    return np.stack([amplitude, step], axis=-1)
