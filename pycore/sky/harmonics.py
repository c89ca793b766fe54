"""Spherical harmonic transforms, by ducc0. Maps are in RING order and coefficients in healpy's."""

import functools
from typing import Any

import ducc0
import healpy
import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.runtime.threads import thread_count


@functools.cache
def ring_geometry(nside: int) -> dict[str, Any]:
    return ducc0.healpix.Healpix_Base(nside, "RING").sht_info()


@functools.lru_cache(maxsize=16)
def degrees_and_orders(lmax: int) -> tuple[Indices, Indices]:
    return healpy.Alm.getlm(lmax)


def band_limit(alm: Complex) -> int:
    return healpy.Alm.getlmax(alm.size)


def _threads(lmax: int) -> int:
    """Waking threads would cost a small transform more than they save."""
    return thread_count() if lmax > 96 else 1


def synthesise(alm: Complex, nside: int) -> Real:
    """Y alm: the field's values at the pixel centres."""
    lmax = band_limit(alm)
    return ducc0.sht.synthesis(
        alm=alm[None], lmax=lmax, spin=0, nthreads=_threads(lmax), **ring_geometry(nside)
    )[0]


def synthesise_adjoint(pixels: Real, lmax: int) -> Complex:
    """Yᵀ pixels, with no quadrature weight."""
    geometry = ring_geometry(healpy.npix2nside(pixels.size))
    return ducc0.sht.adjoint_synthesis(
        map=pixels[None], lmax=lmax, spin=0, nthreads=_threads(lmax), **geometry
    )[0]


def analyse(pixels: Real, lmax: int) -> Complex:
    """The least-squares coefficients of a map, for lmax up to 2 Nside."""
    geometry = ring_geometry(healpy.npix2nside(pixels.size))
    return ducc0.sht.pseudo_analysis(
        map=pixels[None],
        lmax=lmax,
        spin=0,
        nthreads=thread_count(),
        maxiter=20,
        epsilon=1e-8,
        **geometry,
    )[0][0]


def smooth(pixels: Real, window: Real) -> Real:
    """The map convolved with a window, by a plain sum over its pixels."""
    alm = synthesise_adjoint(pixels, window.size - 1) * (4 * np.pi / pixels.size)
    return synthesise(scale(alm, window), healpy.get_nside(pixels))


def scale(alm: Complex, window: Real) -> Complex:
    return alm * window[degrees_and_orders(band_limit(alm))[0]]


def truncate(alm: Complex, lmax: int) -> Complex:
    return alm[degrees_and_orders(band_limit(alm))[0] <= lmax]


def multiplicities(lmax: int) -> Real:
    """How often each stored coefficient counts in a sum over all m: twice for m > 0."""
    return np.where(degrees_and_orders(lmax)[1] > 0, 2.0, 1.0)


def to_real(alm: Complex) -> Real:
    """Real and imaginary parts in turn, scaled so that dot products are those of the fields."""
    return (alm * np.sqrt(multiplicities(band_limit(alm)))).view(float)


def centre_on(alm: Complex, direction: Real) -> Complex:
    """The coefficients in the frame of `geometry.offset`, whose pole is `direction`."""
    theta, phi = (
        np.arctan2(np.hypot(direction[0], direction[1]), direction[2]),
        np.arctan2(direction[1], direction[0]),
    )
    return ducc0.sht.rotate_alm(alm, band_limit(alm), -phi, -theta, 0.0, nthreads=thread_count())


def radial_alm(window: Real, direction: Real) -> Complex:
    """The coefficients of Σ (2ℓ+1)/4π window_ℓ P_ℓ(direction·n)."""
    lmax = window.size - 1
    theta, phi = (
        np.arctan2(np.hypot(direction[0], direction[1]), direction[2]),
        np.arctan2(direction[1], direction[0]),
    )
    phases = np.exp(-1j * phi * np.arange(lmax + 1))[None, None]
    point = ducc0.sht.leg2alm(
        leg=phases, lmax=lmax, theta=np.array([theta]), nthreads=thread_count()
    )[0]
    return scale(point, window)


def draw_alm(spectrum: Real, rng: np.random.Generator) -> Complex:
    lmax = spectrum.size - 1
    alm = rng.standard_normal(2 * healpy.Alm.getsize(lmax)).view(complex) / np.sqrt(2)
    alm[: lmax + 1] = alm[: lmax + 1].real * np.sqrt(2)
    return scale(alm, np.sqrt(spectrum))


def mode_density(lmax: int) -> Real:
    """(2ℓ+1)/4π."""
    return (2 * np.arange(lmax + 1) + 1) / (4 * np.pi)


_ORDER_ZERO = {"mval": np.zeros(1, np.uintp), "mstart": np.zeros(1, np.uintp)}


def legendre_series(window: Real, theta: Real) -> Real:
    """Σ (2ℓ+1)/4π window_ℓ P_ℓ(cos θ)."""
    lmax = window.size - 1
    alm = (window * np.sqrt(mode_density(lmax))).astype(complex)
    return ducc0.sht.alm2leg(alm=alm[None], lmax=lmax, theta=theta, **_ORDER_ZERO)[0, :, 0].real


def legendre_moments(weights: Real, theta: Real, lmax: int) -> Real:
    """Σ weights P_ℓ(cos θ), for each ℓ."""
    alm = ducc0.sht.leg2alm(
        leg=weights.astype(complex)[None, :, None], lmax=lmax, theta=theta, **_ORDER_ZERO
    )
    return alm[0].real / np.sqrt(mode_density(lmax))
