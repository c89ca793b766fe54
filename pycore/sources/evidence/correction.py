"""Importance sampling from the posterior under an approximate F to the posterior under the exact one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.sky.geometry import offset
from pycore.sources.evidence.likelihood import SMALLEST_SHARE
from pycore.sources.evidence.posterior import CandidatePosterior
from pycore.sources.model import amplitude
from pycore.sources.model.models import SourceModel

Information = Callable[[float, Real, float], tuple[Real, Real]]
"""From a size in degrees, a direction and a relative accuracy, to F and a matrix that corrects q.

The matrix is the identity unless there is a noise floor, for which q has had only the full sky's gain.
"""
FEWEST_DRAWS, MOST_DRAWS = 2, 64


@dataclass(frozen=True)
class Correction:
    shift: float
    """In ln ρ."""
    error: float
    information_scale: float
    """The exact F over the approximate one, on average."""
    q_scale: float
    """The same for q."""
    peak_q: Real
    peak_information: Real


def correct(
    model: SourceModel,
    centre: Real,
    posterior: CandidatePosterior,
    peak: tuple[Sequence[float], Real, Real],
    levels: Sequence[Information],
    *,
    tolerance: float,
) -> Correction:
    """`peak` is a point with its q and F. Each level corrects the last, at more cost; the final one is exact."""
    chosen = posterior.draws(MOST_DRAWS)
    points = np.vstack([peak[0], posterior.points[chosen]])
    q = np.vstack([peak[1], posterior.q[chosen]])
    information = np.concatenate([[peak[2]], posterior.information[chosen]])
    # An error δF moves ln ρ by a·δF·a/2.
    best = amplitude.best_amplitudes(model, q[0], information[0])
    solver_error = tolerance / 2
    accuracy = solver_error / max(best @ information[0] @ best / 2, 2.0)

    first_q, first_ratios = q, amplitude.ln_mean_ratio(model, q, information)
    shift, variance, scale = 0.0, solver_error**2, 1.0
    for level in levels:
        before = amplitude.ln_mean_ratio(model, q, information)
        after: list[Real] = []
        improved: list[Real] = []
        improved_q: list[Real] = []
        for (size, radius, azimuth), rough in zip(points, information, strict=False):
            found, to_exact = level(size, offset(centre, radius, azimuth), accuracy)
            improved.append(found + SMALLEST_SHARE * rough)
            improved_q.append(to_exact @ first_q[len(after)])
            after.append(amplitude.ln_mean_ratio(model, improved_q[-1], improved[-1]))
            if (draws := len(improved) - 1) < FEWEST_DRAWS:
                continue
            # The peak is no fair draw: it counts towards the spread, but not the mean.
            fair = slice(1, draws + 1)
            step = logsumexp(after[fair] - first_ratios[fair]) - logsumexp(
                before[fair] - first_ratios[fair]
            )
            # A few draws can agree by chance, so the spread is taken to be at least half of the step itself.
            error = max(np.std(after - before[: draws + 1], ddof=1), abs(step) / 2) / np.sqrt(draws)
            if error <= tolerance / 2:
                break
        shift, variance = shift + step, variance + error**2
        scale *= np.sum(improved, axis=0)[0, 0] / information[: len(improved), 0, 0].sum()
        q, information = np.array(improved_q), np.array(improved)
    sums = np.abs(q[:, 0]).sum(), np.abs(first_q[: len(q), 0]).sum()
    q_scale = sums[0] / sums[1] if sums[1] else 1.0
    return Correction(
        float(shift), float(np.sqrt(variance)), float(scale), float(q_scale), q[0], information[0]
    )
