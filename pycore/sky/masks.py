"""Masks, as flags in which True keeps a pixel."""

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import frame_rotation, heights_along
from pycore.sky.pixels import OVERRIDE, as_map, require_healpix_shape

KEEP_ABOVE = 0.5
# A mask that was rotated or smoothed in harmonic space rings past 0 and 1, by less than this.
RINGING = 0.5
# What keeps a pixel in a mask that was saved as an image.
WHITE = 255

# A mask is inverted if it keeps MOST of the sky within PLANE_DEG of the Galactic plane,
PLANE_DEG = 3.0
MOST = 0.8
# and LITTLE of it beyond POLES_DEG.
POLES_DEG = 40.0
LITTLE = 0.2
# That is judged at the pixel centres of this Nside at most.
SAMPLED_NSIDE = 64


def as_flags(mask: ArrayLike, name: str = "the mask") -> Flags:
    """A user's array as `keep_flags` reads it. One that holds flags already is not copied."""
    if type(mask) is np.ndarray and mask.dtype == bool:
        require_healpix_shape(mask, name)
        return mask
    return keep_flags(as_map(mask, name))


def keep_flags(values: Real) -> Flags:
    """A user's mask as flags.

    An apodised mask is cut at one half. Missing values are masked, and so is one fill value such
    as −999.
    """
    keep = values > KEEP_ABOVE
    outside = values[(values < -RINGING) | (values > 1 + RINGING)]
    if not outside.size:
        return keep

    if outside.min() == outside.max():
        marker = outside[0]
        is_marked = values == marker
        if marker == WHITE and np.array_equal(keep, is_marked):
            return keep
        if marker < 0 or marker > WHITE:
            return keep & ~is_marked
    raise InputError(
        f"a mask lies between 0 and 1, but this runs from {np.nanmin(values):g} to "
        f"{np.nanmax(values):g}: write 1 where a pixel is kept, and 0 elsewhere"
    )


def require_not_inverted(keep: Flags, frame: str, name: str) -> None:
    """NumPy's and healpy's masked arrays have the opposite sense to a mask file."""
    nside = min(healpy.npix2nside(keep.size), SAMPLED_NSIDE)
    kept = _sampled(keep, frame, nside, "galactic")
    heights = np.abs(healpy.pix2vec(nside, np.arange(kept.size))[2])
    plane = heights < np.sin(np.radians(PLANE_DEG))
    poles = heights > np.sin(np.radians(POLES_DEG))
    if kept[plane].mean() > MOST and kept[poles].mean() < LITTLE:
        raise InputError(
            f"{name} looks inverted: it keeps the Galactic plane and hides the poles. "
            f"In a mask 1 keeps a pixel, so give 1 - mask. {OVERRIDE}"
        )


def resample_mask(keep: Flags, nside: int) -> Flags:
    """The mask at another Nside. At a lower one a pixel is kept only if all of it was."""
    own_nside = healpy.npix2nside(keep.size)
    if own_nside == nside:
        return keep
    if own_nside > nside:
        return np.asarray(keep[child_pixels(own_nside, nside)].all(axis=1))
    finer = np.empty(12 * nside**2, bool)
    finer[child_pixels(nside, own_nside)] = keep[:, None]
    return finer


def rotate_mask(keep: Flags, source: str, target: str) -> Flags:
    """The mask in another frame. Each new pixel takes the flag at its centre."""
    if source == target:
        return keep
    return _sampled(keep, source, healpy.npix2nside(keep.size), target)


def _sampled(keep: Flags, own_frame: str, nside: int, frame: str) -> Flags:
    """The flags at the pixel centres of another Nside and frame."""
    centres = heights_along(frame_rotation(frame, own_frame), nside)
    return keep[healpy.vec2pix(healpy.npix2nside(keep.size), *centres)]
