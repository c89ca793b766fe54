"""One sky convolved with many isotropic filters at once: Σ filter_ℓ a_ℓm Y_ℓm."""

import functools

import ducc0
import numpy as np
from scipy.linalg import blas

from pycore.arrays import Complex, Real
from pycore.runtime.threads import thread_count
from pycore.sky import harmonics
from pycore_kernels import filter_bank

MAX_L = filter_bank.MAX_L
RINGS_PER_THREAD = 16  # at a time, so that the phases are still in cache when ducc0 reads them


def convolve_to_maps(alm: Complex, filters: Real, nside: int) -> Real:
    """A HEALPix map for each row of `filters`, which has the band limit of `alm`."""
    geometry, lmax = harmonics.ring_geometry(nside), filters.shape[1] - 1
    maps = np.empty((len(filters), 12 * nside**2))
    step = min(2 * nside, RINGS_PER_THREAD * 2 ** (thread_count() - 1).bit_length())
    phases = np.empty((len(filters), 2 * step, lmax + 1), complex)
    for first in range(0, 2 * nside, step):
        north = np.arange(first, first + step)
        filter_bank.fill_phases(alm, _recurrence(lmax), filters, geometry["theta"][north], True, phases, thread_count())
        rings = np.concatenate([north, 4 * nside - 2 - north])
        if north[-1] == 2 * nside - 1:
            rings = rings[:-1]  # the equator is its own mirror image
        layout = {key: geometry[key][rings] for key in ("nphi", "phi0", "ringstart")}
        ducc0.sht.leg2map(leg=phases[:, : rings.size], map=maps, nthreads=thread_count(), **layout)
    return maps


def convolve_to_cap(alm: Complex, filters: Real, radii: Real, azimuths: Real) -> Real:
    """The values at all colatitudes and longitudes given, indexed [filter, radius, azimuth]. Fast near the pole."""
    lmax = filters.shape[1] - 1
    turning = lmax * np.sin(radii).max()
    orders = np.arange(min(lmax, int(turning + 8 * np.cbrt(turning) + 4)) + 1)
    phases = np.empty((len(filters), radii.size, orders.size), complex)
    filter_bank.fill_phases(alm, _recurrence(lmax), filters, radii, False, phases, thread_count())
    waves = np.where(orders, 2.0, 1.0) * np.exp(-1j * np.outer(azimuths, orders))
    values = blas.dgemm(1.0, waves.view(float).T, phases.view(float).reshape(-1, 2 * orders.size).T, trans_a=True).T
    return values.reshape(len(filters), radii.size, azimuths.size)


@functools.lru_cache(maxsize=4)
def _recurrence(lmax: int) -> Real:
    """See csrc/filter_bank.h."""
    ell, m = harmonics.degrees_and_orders(lmax)
    table = np.zeros((ell.size, 2))
    above = ell > m
    table[above, 0] = np.sqrt((4.0 * ell[above] ** 2 - 1) / (ell[above] ** 2 - m[above] ** 2))
    table[above, 1] = 1 / table[above, 0]
    table[~above, 0] = np.cumprod([1 / np.sqrt(4 * np.pi), *-np.sqrt(1 + 0.5 / np.arange(1, lmax + 1))])
    return table
