"""Legendre series as the tables that the kernels look up; csrc/radial_table.h gives the layout."""

import numpy as np
from scipy.interpolate import CubicSpline

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_series

# A cubic errs by (ℓ step)⁴/384 of a multipole's amplitude: under 1e-6 at lmax, and far less below it.
INTERVALS_PER_MULTIPOLE = 16


def radial_table(window: Real) -> Real:
    """The table of Σ (2ℓ+1)/4π window_ℓ P_ℓ(cos θ)."""
    intervals = INTERVALS_PER_MULTIPOLE * max(window.size, 64)
    steps = np.arange(
        intervals + 5
    )  # past the equator, so that the spline's end condition does no harm
    theta = 2 * np.arcsin(steps / (intervals * np.sqrt(2)))
    values = legendre_series(window, np.concatenate([theta, np.pi - theta])).reshape(2, -1)
    spline = CubicSpline(steps, values.T, bc_type=("clamped", "not-a-knot"))
    return np.ascontiguousarray(spline.c[::-1, :intervals].T).reshape(-1, 4)
