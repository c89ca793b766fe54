"""An orthonormal real basis of multipoles in the Galactic frame, ordered by ℓ as in bianchi.h."""

import functools

import healpy
import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.sky import harmonics
from pycore.sky.geometry import FRAME_CODES


@functools.cache
def degrees(lmax: int) -> Indices:
    return np.repeat(np.arange(lmax + 1), 2 * np.arange(lmax + 1) + 1)


def sum_by_degree(values: Real, axis: int = -1) -> Real:
    return np.add.reduceat(values, np.arange(round(values.shape[axis] ** 0.5)) ** 2, axis=axis)


def to_alm(modes: Real, frame: str = "galactic") -> Complex:
    lmax = round(modes.size**0.5) - 1
    ell, m = harmonics.degrees_and_orders(lmax)
    alm = (modes[ell**2 + m] + 1j * (m > 0) * modes[ell**2 + ell + m]) / np.sqrt(
        harmonics.multiplicities(lmax)
    )
    return _in_frame(alm, "galactic", frame)


def from_alm(alm: Complex, frame: str = "galactic") -> Real:
    lmax = harmonics.band_limit(alm)
    ell, m = harmonics.degrees_and_orders(lmax)
    scaled, modes = (
        _in_frame(alm, frame, "galactic") * np.sqrt(harmonics.multiplicities(lmax)),
        np.empty((lmax + 1) ** 2),
    )
    modes[ell**2 + m], modes[(ell**2 + ell + m)[m > 0]] = scaled.real, scaled.imag[m > 0]
    return modes


@functools.cache
def _rotator(source: str, target: str) -> healpy.Rotator:
    return healpy.Rotator(coord=[FRAME_CODES[source], FRAME_CODES[target]])


def _in_frame(alm: Complex, source: str, target: str) -> Complex:
    return alm if source == target else _rotator(source, target).rotate_alm(alm)
