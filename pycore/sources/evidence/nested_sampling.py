"""The integral over centre, size and amplitude by MultiNest (Feeney et al. 2013, section V.3)."""

from collections.abc import Callable, Sequence

import numpy as np

from pycore.arrays import Real
from pycore.inference.multinest import run_multinest
from pycore.sources.evidence.band_likelihood import PolarPoint
from pycore.sources.evidence.posterior import CandidatePosterior, Marginal
from pycore.sources.model import amplitude
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import Interval, SourceModel

# The unit cube starts with the size and the centre. The amplitudes follow.
PLACE = len(PolarPoint._fields)


def sample(
    model: SourceModel,
    limits: Limits,
    q_and_information: Callable[[PolarPoint], tuple[Real, Real]],
    *,
    live_points: int,
    rng: np.random.Generator,
) -> CandidatePosterior:
    """The posterior from one run. Sizes are drawn evenly in their logarithm."""
    profiles = len(model.profiles)
    half_radius = np.radians(limits.radius_deg) / 2
    ln_range = np.log(limits.size_max_deg / limits.size_min_deg)

    def ln_likelihood(cube: Real) -> tuple[float, Real]:
        size = limits.size_min_deg * np.exp(ln_range * cube[0])
        ring, azimuth = _square_to_disc(*(2 * cube[1:PLACE] - 1))
        point = PolarPoint(size, 2 * np.arcsin(ring * np.sin(half_radius)), azimuth)
        q, information = q_and_information(point)

        edge_amplitudes = (2 * cube[PLACE + 1 :] - 1) * model.largest_amplitude
        amplitudes = np.array([_quantile(model.amplitude_intervals, cube[PLACE]), *edge_amplitudes])
        ln_ratio = amplitude.ln_ratio(amplitudes, q, information)
        value = ln_ratio + model.ln_size_density(np.array(size)) + np.log(size)
        return float(value), np.concatenate([point, q, information.ravel()])

    run = run_multinest(
        ln_likelihood,
        dimensions=PLACE + profiles,
        derived=PLACE + profiles + profiles**2,
        live_points=live_points,
        rng=rng,
    )

    by_size = np.argsort(run.derived[:, 0])
    points, q, information = np.split(run.derived[by_size], [PLACE, PLACE + profiles], axis=1)
    information = information.reshape(-1, profiles, profiles)
    cube_volume = ln_range * 4 * np.pi * np.sin(half_radius) ** 2
    weights = run.weights[by_size]
    return CandidatePosterior(
        points=points,
        q=q,
        information=information,
        ln_ratio=amplitude.ln_mean_ratio(model, q, information),
        weights=weights,
        sizes=Marginal(points[:, 0], weights),
        centres=Marginal(points[:, 1:], weights),
        ln_evidence=run.ln_evidence + float(np.log(cube_volume)),
        error=run.error,
    )


def _square_to_disc(x: float, y: float) -> tuple[float, float]:
    """The radius and azimuth, by an equal-area map with no seam (Shirley and Chiu 1997).

    So a peak stays in one piece.
    """
    if abs(x) > abs(y):
        half_turn = np.pi if x < 0 else 0.0
        return abs(x), (np.pi / 4 * y / x + half_turn) % (2 * np.pi)
    if y == 0:
        return 0.0, 0.0
    half_turn = np.pi if y < 0 else 0.0
    return abs(y), np.pi / 2 - np.pi / 4 * x / y + half_turn


def _quantile(intervals: Sequence[Interval], probability: float) -> float:
    """Of a density that is uniform on equally long intervals."""
    place = probability * len(intervals)
    index = min(int(place), len(intervals) - 1)
    low, high = intervals[index]
    return low + (high - low) * (place - index)
