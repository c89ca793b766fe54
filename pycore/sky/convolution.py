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
# Few, so that their spectra are still in cache for the FFTs.
RINGS_PER_TASK = 8
# Y_ℓm dies away past m = ℓ sin θ, over a width that goes as the cube root of that. So many widths
# are kept, and then so many orders more.
DECAY_WIDTHS = 8
SPARE_ORDERS = 4


def convolve_to_maps(alm: Complex, filters: Real, nside: int) -> Real:
    """[filter, pixel]: a RING map for each row of `filters` [filter, ℓ], to the lmax of `alm`."""
    lmax = filters.shape[1] - 1
    recurrence = _recurrence(lmax)
    geometry = harmonics.ring_geometry(nside)
    ring_starts = geometry["ringstart"].tolist()
    last_ring = 4 * nside - 2
    step = min(2 * nside, RINGS_PER_TASK)
    maps = np.empty((len(filters), 12 * nside**2))

    def fill_rings(first: int) -> None:
        """Some northern rings, and their mirror images in the south."""
        rings = slice(first, first + step)
        theta = geometry["theta"][rings]
        phi0 = geometry["phi0"][rings]
        nphi = geometry["nphi"][rings]

        # [hemisphere, ring, m, filter]
        spectra = np.empty((2, step, int(nphi.max()) // 2 + 1, len(filters)), complex)
        both = spectra.reshape(-1, *spectra.shape[2:])
        filter_bank.fill_spectra(alm, recurrence, filters, lmax, theta, phi0, nphi, True, both, 1)

        # ducc0's FFT puts one filter in each vector lane, which its ring transforms cannot.
        for index, length in enumerate(nphi.tolist()):
            northern = first + index
            for hemisphere, ring in enumerate((northern, last_ring - northern)):
                spectrum = spectra[hemisphere, index, : length // 2 + 1]
                values = maps[:, ring_starts[ring] : ring_starts[ring] + length].T
                ducc0.fft.c2r(spectrum, (0,), length, False, out=values)

    # Both calls release the GIL. The longest rings go first.
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(fill_rings, reversed(range(0, 2 * nside, step))))
    return maps


def convolve_to_cap(alm: Complex, filters: Real, radii: Real, azimuths: Real) -> Real:
    """[filter, radius, azimuth]: the values at all these colatitudes and longitudes, in radians.

    It is fast near the pole, where few orders m count.
    """
    lmax = filters.shape[1] - 1
    turning = lmax * np.sin(radii).max()
    mmax = min(lmax, int(turning + DECAY_WIDTHS * np.cbrt(turning) + SPARE_ORDERS))
    orders = np.arange(mmax + 2)

    # Rings so long that no order is aliased.
    phi0 = np.zeros(radii.size)
    nphi = np.full(radii.size, 2 * mmax + 2, np.uintp)
    spectra = np.empty((radii.size, orders.size, len(filters)), complex)
    filter_bank.fill_spectra(
        alm, _recurrence(lmax), filters, mmax, radii, phi0, nphi, False, spectra, thread_count()
    )

    # The real part of Σ_m spectrum exp(imφ), as one product of real matrices.
    by_filter = np.ascontiguousarray(spectra.transpose(2, 0, 1))
    rows = by_filter.view(float).reshape(-1, 2 * orders.size)
    waves = np.where(orders, 2.0, 1.0) * np.exp(-1j * np.outer(azimuths, orders))
    values = blas.dgemm(1.0, waves.view(float).T, rows.T, trans_a=True).T
    return values.reshape(len(filters), radii.size, -1)


@functools.lru_cache(maxsize=4)
def _recurrence(lmax: int) -> Real:
    """The coefficients of Y_ℓm's recurrence in ℓ, laid out as the filter bank's C header says."""
    ell, m = harmonics.degrees_and_orders(lmax)
    table = np.zeros((ell.size, 2))

    above = ell > m
    table[above, 0] = np.sqrt((4.0 * ell[above] ** 2 - 1) / (ell[above] ** 2 - m[above] ** 2))
    table[above, 1] = 1 / table[above, 0]

    # Each order starts from Y_mm / sinᵐθ.
    ratios = -np.sqrt(1 + 0.5 / np.arange(1, lmax + 1))
    table[~above, 0] = np.cumprod([1 / np.sqrt(4 * np.pi), *ratios])
    return table
