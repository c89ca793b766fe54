"""Legendre series as the tables that the kernels look up; csrc/radial_table.h gives the layout."""

import numpy as np
from scipy.interpolate import CubicSpline

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_series

# A cubic errs by (ℓ step)⁴/384 of a multipole's amplitude: under 1e-6 at lmax, and far less below.
INTERVALS_PER_MULTIPOLE = 16
FEWEST_MULTIPOLES = 64
# The spline runs so far past the equator, so that its end condition does no harm.
SPARE_INTERVALS = 4


def radial_table(window: Real) -> Real:
    """The table of Σ (2ℓ+1)/4π window_ℓ P_ℓ(cos θ): a row of four coefficients for each cubic."""
    intervals = INTERVALS_PER_MULTIPOLE * max(window.size, FEWEST_MULTIPOLES)
    steps = np.arange(intervals + 1 + SPARE_INTERVALS)
    # Even steps in the chord from the nearer pole.
    theta = 2 * np.arcsin(steps / (intervals * np.sqrt(2)))
    by_hemisphere = legendre_series(window, np.concatenate([theta, np.pi - theta])).reshape(2, -1)

    spline = CubicSpline(steps, by_hemisphere.T, bc_type=("clamped", "not-a-knot"))
    return np.ascontiguousarray(spline.c[::-1, :intervals].T).reshape(-1, 4)
