"""The pattern's harmonic coefficients, and their rotation.

docs/bianchi.md gives the equations. They are those of Barrow, Juszkiewicz and Sonoda 1985, with a
cosmological constant.
"""

import functools

import numpy as np
from numpy.polynomial import legendre

from pycore.arrays import Complex, Real
from pycore.bianchi.settings import Hand, Pattern
from pycore.runtime.threads import thread_count
from pycore_kernels import bianchi as kernel

# BIANCHI2's value, which published limits on the vorticity assume.
MEAN_TEMPERATURE_UK = 2.725e6
MAX_L = kernel.MAX_L


def coefficients(shapes: Real, hand: Hand, lmax: int, redshift: float) -> Complex:
    """[row, ℓ]: a_ℓ1 from ℓ = 0, in µK for unit vorticity. No order but m = ±1 is present.

    Each row of `shapes` holds Ω_m, Ω_k and x. `redshift` is that of emission.
    """
    values = np.empty((len(shapes), lmax + 1), complex)
    shapes = np.ascontiguousarray(shapes, float)
    kernel.fill_coefficients(_panel_rule(), shapes, redshift, values, thread_count())
    values *= MEAN_TEMPERATURE_UK
    return values if hand == "right" else -values.conj()


def of_pattern(pattern: Pattern, lmax: int) -> tuple[Complex, Real, Real]:
    """The arguments of `rotate` for one pattern at unit vorticity. Its γ is in the coefficients."""
    curvature = max(1 - pattern.omega_m - pattern.omega_lambda, 0.0)
    shape = np.array([[pattern.omega_m, curvature, pattern.x]])
    unit = coefficients(shape, pattern.handedness, lmax, pattern.emission_redshift)
    alpha, beta, gamma = np.radians([[pattern.alpha_deg], [pattern.beta_deg], [pattern.gamma_deg]])
    return unit * np.exp(-1j * gamma), alpha, beta


def rotate(values: Complex, alpha: Real, beta: Real) -> Real:
    """Each row of a_ℓ1, turned by its α and β in radians, as real modes [row, 2, mode].

    The two are at γ = 0 and γ = π/2. At any γ they combine with cos γ and sin γ.
    """
    modes = np.empty((len(values), 2, values.shape[1] ** 2))
    kernel.rotate(
        np.ascontiguousarray(values),
        np.ascontiguousarray(alpha),
        np.ascontiguousarray(beta),
        modes,
        thread_count(),
    )
    return modes


@functools.cache
def _panel_rule() -> Real:
    """The kernel's Gauss rule on 0 to 1: its nodes, its weights, and its integrals to each node."""
    nodes, weights = legendre.leggauss(kernel.NODES)
    lagrange = np.linalg.inv(legendre.legvander(nodes, kernel.NODES - 1))
    partial_integrals = legendre.legval(nodes, legendre.legint(lagrange, lbnd=-1))
    return np.vstack([nodes + 1, weights, partial_integrals]) / 2
