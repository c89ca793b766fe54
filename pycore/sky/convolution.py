"""One sky convolved with many isotropic filters at once: Σ filter_ℓ a_ℓm Y_ℓm."""

import functools
from concurrent.futures import ThreadPoolExecutor

import ducc0
import numpy as np
from scipy.linalg import blas

from pycore.arrays import Complex, Real
from pycore.runtime.threads import thread_count
from pycore.sky import harmonics
from pycore_kernels import filter_bank

MAX_L = filter_bank.MAX_L
RINGS_PER_TASK = 8  # few, so that their spectra are still in cache for the FFTs


def convolve_to_maps(alm: Complex, filters: Real, nside: int) -> Real:
    """A HEALPix map for each row of `filters`, which has the band limit of `alm`."""
    geometry, lmax = harmonics.ring_geometry(nside), filters.shape[1] - 1
    maps, recurrence = np.empty((len(filters), 12 * nside**2)), _recurrence(lmax)
    step, starts = min(2 * nside, RINGS_PER_TASK), geometry["ringstart"].tolist()

    def fill_rings(first: int) -> None:
        theta, phi0, nphi = (
            geometry[key][first : first + step] for key in ("theta", "phi0", "nphi")
        )
        spectra = np.empty((2, step, int(nphi.max()) // 2 + 1, len(filters)), complex)
        both = spectra.reshape(-1, *spectra.shape[2:])
        filter_bank.fill_spectra(alm, recurrence, filters, lmax, theta, phi0, nphi, True, both, 1)
        for index, length in enumerate(nphi.tolist()):
            for side, ring in enumerate((first + index, 4 * nside - 2 - first - index)):
                # ducc0 puts one filter in each vector lane, which its own transforms of single rings cannot.
                values = maps[:, starts[ring] : starts[ring] + length].T
                ducc0.fft.c2r(
                    spectra[side, index, : length // 2 + 1], (0,), length, False, out=values
                )

    # Both calls release the GIL.
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(fill_rings, reversed(range(0, 2 * nside, step))))
    return maps


def convolve_to_cap(alm: Complex, filters: Real, radii: Real, azimuths: Real) -> Real:
    """The values at all colatitudes and longitudes given, indexed [filter, radius, azimuth]. Fast near the pole."""
    lmax = filters.shape[1] - 1
    turning = lmax * np.sin(radii).max()
    mmax = min(lmax, int(turning + 8 * np.cbrt(turning) + 4))
    orders = np.arange(mmax + 2)
    spectra = np.empty((radii.size, orders.size, len(filters)), complex)
    rings = radii, np.zeros(radii.size), np.full(radii.size, 2 * mmax + 2, np.uintp)
    filter_bank.fill_spectra(
        alm, _recurrence(lmax), filters, mmax, *rings, False, spectra, thread_count()
    )
    rows = np.ascontiguousarray(spectra.transpose(2, 0, 1)).view(float).reshape(-1, 2 * orders.size)
    waves = np.where(orders, 2.0, 1.0) * np.exp(-1j * np.outer(azimuths, orders))
    return blas.dgemm(1.0, waves.view(float).T, rows.T, trans_a=True).T.reshape(
        len(filters), radii.size, -1
    )


@functools.lru_cache(maxsize=4)
def _recurrence(lmax: int) -> Real:
    """See csrc/filter_bank.h."""
    ell, m = harmonics.degrees_and_orders(lmax)
    table = np.zeros((ell.size, 2))
    above = ell > m
    table[above, 0] = np.sqrt((4.0 * ell[above] ** 2 - 1) / (ell[above] ** 2 - m[above] ** 2))
    table[above, 1] = 1 / table[above, 0]
    table[~above, 0] = np.cumprod(
        [1 / np.sqrt(4 * np.pi), *-np.sqrt(1 + 0.5 / np.arange(1, lmax + 1))]
    )
    return table
