"""The peak of the likelihood within the priors, which is the paper's MAP estimate."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize

from pycore.arrays import Real
from pycore.inference.importance import Integral
from pycore.inference.proposals import EDGE

STARTS, STEP = 4, 1e-5
# A cliff that a line search can back away from.
OUTSIDE_COST = 30.0


def find_peak(
    ln_likelihood: Callable[[Real], Real], posterior: Integral, periodic: Sequence[int] = ()
) -> Real:
    """Climbs from the best few samples that lie apart, since the highest sample need not be on the highest peak."""
    order = np.argsort(-posterior.rows[:, 0])[:200]
    top, values = posterior.cube[order], posterior.rows[order, 0]
    if not top.shape[1]:
        return top[0]
    best = [values[0], top[0]]
    low, high = np.full(top.shape[1], EDGE), np.full(top.shape[1], 1 - EDGE)
    low[list(periodic)], high[list(periodic)] = -np.inf, np.inf
    scale = np.clip(top.std(axis=0), 1e-4, 0.1)

    def cost(scaled: Real) -> tuple[float, Real]:
        point = scaled * scale
        steps = STEP * scale * np.where(point > 0.5, -1, 1)
        found = ln_likelihood(np.vstack([point, point + np.diag(steps)]))
        if found[0] > best[0]:
            best[:] = found[0], point
        if not np.isfinite(found[0]):
            return OUTSIDE_COST, np.zeros(point.size)
        return values[0] - found[0], np.nan_to_num(
            (found[0] - found[1:]) * scale / steps, posinf=0, neginf=0
        )

    for _ in range(STARTS):
        bounds = list(zip(low / scale, high / scale, strict=True))
        minimize(
            cost,
            top[0] / scale,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxfun": 150, "ftol": 1e-6},
        )
        top = top[np.abs((top - top[0]) / scale).max(axis=1) > 2]
        if not len(top):
            break
    return best[1]
