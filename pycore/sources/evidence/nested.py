"""The integral over centre, size and amplitude by MultiNest, as in the paper."""

from collections.abc import Callable, Sequence

import numpy as np

from pycore.arrays import Real
from pycore.inference.multinest import run_multinest
from pycore.sources.evidence.posterior import CandidatePosterior
from pycore.sources.model import amplitude
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel

Statistics = Callable[[float, float, float], tuple[Real, Real]]


def sample(
    model: SourceModel,
    limits: Limits,
    statistics: Statistics,
    *,
    live_points: int,
    rng: np.random.Generator,
) -> CandidatePosterior:
    """`statistics` gives q and F at a size, radius and azimuth. Sizes are drawn evenly in their logarithm."""
    profiles, half_radius = len(model.profiles), np.radians(limits.radius_deg) / 2
    ln_range = np.log(limits.size_max_deg / limits.size_min_deg)

    def ln_likelihood(cube: Real) -> tuple[float, Real]:
        size = limits.size_min_deg * np.exp(ln_range * cube[0])
        x, y = 2 * cube[1:3] - 1
        ring, azimuth = _square_to_disc(x, y)
        radius = 2 * np.arcsin(ring * np.sin(half_radius))
        q, information = statistics(size, radius, azimuth)
        amplitudes = np.array([_quantile(model.amplitude_intervals, cube[3]), *(2 * cube[4:] - 1)])
        amplitudes[1:] *= model.amplitude_range[1]
        value = (
            amplitude.ln_ratio(amplitudes, q, information)
            + model.ln_size_density(np.array(size))
            + np.log(size)
        )
        return float(value), np.concatenate([[size, radius, azimuth], q, information.ravel()])

    run = run_multinest(
        ln_likelihood,
        dimensions=3 + profiles,
        derived=3 + profiles + profiles**2,
        live_points=live_points,
        rng=rng,
    )
    order = np.argsort(run.derived[:, 0])
    points, q, information = np.split(run.derived[order], [3, 3 + profiles], axis=1)
    information = information.reshape(-1, profiles, profiles)
    return CandidatePosterior(
        points=points,
        q=q,
        information=information,
        ln_ratio=amplitude.ln_mean_ratio(model, q, information),
        weights=run.weights[order],
        ln_evidence=run.ln_evidence
        + float(np.log(ln_range * 4 * np.pi * np.sin(half_radius) ** 2)),
        error=run.error,
    )


def _square_to_disc(x: float, y: float) -> tuple[float, float]:
    """An equal-area map with no seam (Shirley and Chiu 1997), so that a peak stays in one piece."""
    if abs(x) > abs(y):
        return abs(x), (np.pi / 4 * y / x + np.pi * (x < 0)) % (2 * np.pi)
    return abs(y), (np.pi / 2 - np.pi / 4 * x / y + np.pi * (y < 0)) if y else 0.0


def _quantile(intervals: Sequence[tuple[float, float]], share: float) -> float:
    """The intervals are equally long."""
    index = min(int(share * len(intervals)), len(intervals) - 1)
    low, high = intervals[index]
    return low + (high - low) * (share * len(intervals) - index)
