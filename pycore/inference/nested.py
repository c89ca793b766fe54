"""Nested sampling through a proposal.

In the prior's own coordinates a likelihood's contours can be hundreds of thin islands. MultiNest's
ellipsoids cut off their shores, so the live points climb too fast and the evidence comes out high.
Over a good proposal the integrand is nearly flat, so the run can end while its new points still
come from the whole cube.
"""

import numpy as np

from pycore.arrays import Real
from pycore.inference.importance import Integral, Integrand, weigh
from pycore.inference.multinest import run_multinest

# A run ends when its contour holds this fraction of the cube.
LEAST_VOLUME = 0.05
# At this efficiency an ellipsoid is larger than the cube until then, so none cuts the contour.
EFFICIENCY = 0.01


def integrate_nested(
    integrand: Integrand, pilot: Integral, live_points: int, rng: np.random.Generator
) -> tuple[Integral, Real]:
    """The pilot's integral again, by MultiNest, with the pilot's proposal in the prior's place.

    The run's `NestedRun.contours` come with it.
    """
    dimensions = pilot.proposal.dimensions

    def at_point(uniforms: Real) -> tuple[float, Real]:
        draw = weigh(integrand, pilot.proposal, uniforms[None])
        return float(draw.ln_weights[0]), np.append(draw.cube, draw.rows)

    run = run_multinest(
        at_point,
        dimensions=dimensions,
        derived=dimensions + pilot.rows.shape[1],
        live_points=live_points,
        rng=rng,
        efficiency=EFFICIENCY,
        least_volume=LEAST_VOLUME,
    )
    cube, rows = np.hsplit(run.derived, [dimensions])
    integral = Integral(
        ln_value=run.ln_evidence,
        error=run.error,
        cube=cube,
        rows=rows,
        weights=run.weights,
        proposal=pilot.proposal,
    )
    return integral, run.contours
