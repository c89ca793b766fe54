"""Masks, as flags in which True keeps a pixel."""

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky.geometry import frame_rotation

KEEP_ABOVE = 0.5


def keep_flags(values: Real) -> Flags:
    """An apodised mask is cut at one half. Missing values are masked."""
    if np.any((values < -0.01) | (values > 1.01)):
        raise InputError(
            f"a mask lies between 0 and 1, but this runs from {np.nanmin(values):g} to {np.nanmax(values):g}"
        )
    return values > KEEP_ABOVE


def resample_mask(keep: Flags, nside: int) -> Flags:
    """At a lower Nside a pixel is kept only if all of it was."""
    own_nside = healpy.npix2nside(keep.size)
    if own_nside == nside:
        return keep
    return healpy.ud_grade(keep.astype(float), nside) == 1.0


def rotate_mask(keep: Flags, source: str, target: str) -> Flags:
    """Each new pixel takes the flag at its centre."""
    if source == target:
        return keep
    nside = healpy.npix2nside(keep.size)
    centres = frame_rotation(target, source) @ np.array(healpy.pix2vec(nside, np.arange(keep.size)))
    return keep[healpy.vec2pix(nside, *centres)]
