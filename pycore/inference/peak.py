"""The highest point of a likelihood on the unit cube, found from samples of its posterior."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize

from pycore.arrays import Real
from pycore.inference.proposals import EDGE

BEST_SAMPLES = 200
CLIMBS = 4
# Each axis is measured in the best samples' spread, which is kept within this range.
SCALE_RANGE = (1e-4, 0.1)
# In those units: the step of the gradient, and the least distance between the starts of two climbs.
STEP = 1e-5
START_SEPARATION = 2
# Outside the prior: a cliff that a line search can back away from.
OUTSIDE_COST = 30.0
CLIMB_OPTIONS = {"maxfun": 150, "ftol": 1e-6}


def find_peak(
    ln_likelihood: Callable[[Real], Real],
    samples: Real,
    ln_values: Real,
    periodic: Sequence[int] = (),
) -> Real:
    """Climbs from a few good samples that lie apart, since the best need not be on the top peak.

    Parameters
    ----------
    ln_likelihood : callable
        From points [point, axis] to ln L, which is −∞ outside the prior.
    samples, ln_values : ndarray
        Points [sample, axis], and ln L at each.
    periodic : sequence of int
        The axes whose ends meet. On these the peak may lie outside 0 to 1.
    """
    order = np.argsort(-ln_values)[:BEST_SAMPLES]
    starts = samples[order]
    dimensions = starts.shape[1]
    if not dimensions:
        return starts[0]

    scale = np.clip(starts.std(axis=0), *SCALE_RANGE)
    bounds = [
        (-np.inf, np.inf) if axis in periodic else (EDGE / unit, (1 - EDGE) / unit)
        for axis, unit in enumerate(scale)
    ]
    ln_best_sample = ln_values[order[0]]
    ln_highest = ln_best_sample
    peak = starts[0]

    def cost_and_gradient(scaled: Real) -> tuple[float, Real]:
        nonlocal ln_highest, peak
        point = scaled * scale
        steps = STEP * scale * np.where(point > 0.5, -1, 1)
        found = ln_likelihood(np.vstack([point, point + np.diag(steps)]))
        if found[0] > ln_highest:
            ln_highest = found[0]
            peak = point
        if not np.isfinite(found[0]):
            return OUTSIDE_COST, np.zeros(dimensions)
        gradient = np.nan_to_num((found[0] - found[1:]) * scale / steps, posinf=0, neginf=0)
        return ln_best_sample - found[0], gradient

    for _ in range(CLIMBS):
        minimize(
            cost_and_gradient,
            starts[0] / scale,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=CLIMB_OPTIONS,
        )
        distances = np.abs((starts - starts[0]) / scale).max(axis=1)
        starts = starts[distances > START_SEPARATION]
        if not len(starts):
            break
    return peak
