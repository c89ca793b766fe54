"""The pattern's harmonic coefficients, and their rotation."""

import functools

import numpy as np
from numpy.polynomial import legendre

from pycore.arrays import Complex, Real
from pycore.bianchi.settings import Hand
from pycore.runtime.threads import thread_count
from pycore_kernels import bianchi as kernel

# BIANCHI2's value, which published limits on the vorticity assume.
MEAN_TEMPERATURE_UK = 2.725e6
MAX_L = kernel.MAX_L


@functools.cache
def _panel_rule() -> Real:
    """The rows of bianchi.h's `panel_rule`."""
    nodes, weights = legendre.leggauss(kernel.NODES)
    lagrange = np.linalg.inv(legendre.legvander(nodes, kernel.NODES - 1))
    return (
        np.vstack([nodes + 1, weights, legendre.legval(nodes, legendre.legint(lagrange, lbnd=-1))])
        / 2
    )


def coefficients(shapes: Real, hand: Hand, lmax: int, redshift: float) -> Complex:
    """a_ℓ1 from ℓ = 0, in µK for unit vorticity, for each row Ω_m, Ω_k, x. No other order is present."""
    values = np.empty((len(shapes), lmax + 1), complex)
    kernel.fill_coefficients(
        _panel_rule(), np.ascontiguousarray(shapes, float), redshift, values, thread_count()
    )
    values *= MEAN_TEMPERATURE_UK
    return values if hand == "right" else -values.conj()


def rotate(values: Complex, alpha: Real, beta: Real) -> Real:
    """Real modes [row, 2, mode], at γ = 0 and γ = π/2. At any γ they combine with cos γ and sin γ."""
    modes = np.empty((len(values), 2, values.shape[1] ** 2))
    arrays = np.ascontiguousarray(values), np.ascontiguousarray(alpha), np.ascontiguousarray(beta)
    kernel.rotate(*arrays, modes, thread_count())
    return modes
