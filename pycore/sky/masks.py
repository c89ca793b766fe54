"""Masks, as flags in which True keeps a pixel."""

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky.geometry import frame_rotation
from pycore.sky.pixels import OVERRIDE

KEEP_ABOVE = 0.5
# A mask that was rotated or smoothed in harmonic space rings past 0 and 1, by less than this.
RINGING = 0.5
WHITE = 255
# A mask is inverted if it keeps most of the sky within the first latitude, and little beyond the second.
PLANE_DEG, POLES_DEG = 3.0, 40.0
MOST, LITTLE = 0.8, 0.2


def keep_flags(values: Real) -> Flags:
    """An apodised mask is cut at one half. Missing values are masked, and so is one fill value such as −999."""
    keep = values > KEEP_ABOVE
    outside = values[(values < -RINGING) | (values > 1 + RINGING)]
    if not outside.size:
        return keep
    if outside.min() == outside.max():
        is_marked = values == outside[0]
        if outside[0] == WHITE and np.array_equal(keep, is_marked):  # saved as an image
            return keep
        if outside[0] < 0 or outside[0] > WHITE:
            return keep & ~is_marked
    raise InputError(
        f"a mask lies between 0 and 1, but this runs from {np.nanmin(values):g} to {np.nanmax(values):g}: "
        "write 1 where a pixel is kept, and 0 elsewhere"
    )


def require_not_inverted(keep: Flags, frame: str) -> None:
    """NumPy's and healpy's masked arrays have the opposite sense to a mask file."""
    nside = min(healpy.npix2nside(keep.size), 64)
    directions = np.array(healpy.pix2vec(nside, np.arange(12 * nside**2)))
    heights = np.abs(directions[2])
    kept = keep[
        healpy.vec2pix(
            healpy.npix2nside(keep.size), *frame_rotation("galactic", frame) @ directions
        )
    ]
    plane, poles = heights < np.sin(np.radians(PLANE_DEG)), heights > np.sin(np.radians(POLES_DEG))
    if kept[plane].mean() > MOST and kept[poles].mean() < LITTLE:
        raise InputError(
            "the mask looks inverted: it keeps the Galactic plane and hides the poles. "
            f"In a mask 1 keeps a pixel, so give 1 - mask. {OVERRIDE}"
        )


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
