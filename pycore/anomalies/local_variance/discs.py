"""The variance of maps in many discs, which the kernel takes as runs of RING pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import healpy
import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Flags, Floats, Indices, Real, aligned_empty
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import heights_along
from pycore_kernels import disc_variance as kernel

# A disc counts if more than this fraction of it is kept, as in Akrami et al. 2014,
LEAST_KEPT = 0.1
# and at least so many pixels, since the variance of fewer is often next to nothing.
LEAST_KEPT_PIXELS = 3
# The running sums at so many pixels of each ring of a band fill a third of the fastest cache.
PIXELS_IN_CACHE = 16


class KeptModes:
    """The monopole and dipole on the kept pixels, for a fit with equal weights."""

    def __init__(self, mask: Flags) -> None:
        nside = healpy.npix2nside(mask.size)
        double = np.vstack([np.ones(mask.size), heights_along(np.eye(3), nside)]) * mask
        single = aligned_empty(double.shape, np.float32)
        single[:] = double
        self._by_type = {double.dtype: double, single.dtype: single}
        self.inverse = np.linalg.pinv(np.einsum("ip,jp", double, double))

    def like(self, maps: Floats) -> Floats:
        """[mode, pixel]: 1, x, y and z in the precision of `maps`, and zero where masked."""
        return self._by_type[maps.dtype]

    def removed(self, pixels: Floats) -> Floats:
        """One map less its fit, and zero where masked."""
        modes = self.like(pixels)
        amounts = self.inverse @ np.einsum("kp,p", modes, pixels)
        return pixels * modes[0] - np.einsum("k,kp", amounts.astype(pixels.dtype), modes)


class _Band(NamedTuple):
    """The slices of discs that lie in a few neighbouring rings."""

    end: int
    """The RING number past its last pixel."""
    owners: Indices
    """The disc of each slice."""
    runs: NDArray[np.uint16]
    """[slice, ring, 2]: where each run starts and ends, counted from the band's first pixel."""
    sizes: Indices
    """The number of pixels in each slice."""
    counts: Indices
    """That of its kept pixels."""


class Discs:
    """Discs on a masked map. Each holds the pixels whose centres lie within it.

    Parameters
    ----------
    mask : ndarray of bool
        In RING order.
    centres : ndarray
        [disc, axis]: unit vectors in the map's frame.
    radii : ndarray
        For each disc, in radians.

    Attributes
    ----------
    is_kept : ndarray of bool
        Whether the mask leaves enough of each disc.
    """

    def __init__(self, mask: Flags, centres: Real, radii: Real) -> None:
        bands = list(_bands(mask, centres, radii))
        owners = np.concatenate([band.owners for band in bands])
        sizes = np.bincount(owners, np.concatenate([band.sizes for band in bands]), radii.size)
        counts = np.bincount(owners, np.concatenate([band.counts for band in bands]), radii.size)
        self.is_kept = (counts > LEAST_KEPT * sizes) & (counts >= LEAST_KEPT_PIXELS)
        if not self.is_kept.any():
            return

        used = [self.is_kept[band.owners] & (band.counts > 0) for band in bands]
        places = np.cumsum(self.is_kept) - 1
        self._table = kernel.Table(
            np.array([0, *(band.end for band in bands)], np.uintp),
            np.cumsum([0, *map(np.count_nonzero, used)]).astype(np.uintp),
            places[owners[np.concatenate(used)]].astype(np.uint32),
            np.concatenate([band.runs[rows] for band, rows in zip(bands, used, strict=True)]),
            counts[self.is_kept].astype(float),
        )

    def variances(
        self, maps: Floats, modes: KeptModes, level: int = kernel.HIGHEST_LEVEL
    ) -> Floats:
        """[sky, kept disc]: the variance over its kept pixels, of each map less its `modes`.

        `maps` is [sky, pixel] in either precision, which the result shares. `level` is as in
        csrc/variants.h.
        """
        maps = np.ascontiguousarray(maps)
        variances = np.empty((len(maps), np.count_nonzero(self.is_kept)), maps.dtype)
        self._table.measure(modes.like(maps), modes.inverse, maps, variances, level, thread_count())
        return variances


def _bands(mask: Flags, centres: Real, radii: Real) -> Iterator[_Band]:
    nside = healpy.npix2nside(mask.size)
    colatitudes, longitudes = healpy.vec2ang(centres)
    kept_before = np.r_[0, np.cumsum(mask)]

    for first_ring in range(1, 4 * nside, kernel.RUNS):
        rings = np.arange(first_ring, min(first_ring + kernel.RUNS, 4 * nside))
        starts, sizes, heights, _, are_shifted = healpy.ringinfo(nside, rings)
        north, south = np.arccos(heights[[0, -1]])
        discs = np.flatnonzero((colatitudes + radii >= north) & (colatitudes - radii <= south))

        half_widths = _half_widths(colatitudes[discs], radii[discs], heights) * sizes / (2 * np.pi)
        middles = np.outer(longitudes[discs], sizes / (2 * np.pi)) - are_shifted / 2
        rows, runs = _runs(middles, half_widths, sizes)
        runs += starts[:, None]

        padded = np.zeros((len(runs), kernel.RUNS, 2), np.uint16)
        padded[:, : rings.size] = runs - starts[0]
        counts = np.einsum("sr->s", kept_before[runs[..., 1]] - kept_before[runs[..., 0]])
        lengths = np.einsum("sr->s", runs[..., 1] - runs[..., 0])
        yield _Band(starts[-1] + sizes[-1], discs[rows], padded, lengths, counts)


def _half_widths(colatitudes: Real, radii: Real, heights: Real) -> Real:
    """[disc, ring]: how far in longitude a disc reaches to either side, from 0 to π."""
    left = np.cos(radii)[:, None] - np.outer(np.cos(colatitudes), heights)
    most = np.outer(np.sin(colatitudes), np.sqrt(1 - heights**2))
    with np.errstate(divide="ignore"):  # a disc about a pole
        return np.arccos(np.clip(left / most, -1, 1))


def _runs(middles: Real, half_widths: Real, sizes: Indices) -> tuple[Indices, Indices]:
    """Each slice's row in the arguments [disc, ring], and its runs [slice, ring, 2].

    All are in pixels along rings of these `sizes`. A disc that passes longitude 0 has two slices.
    """
    starts = np.floor(middles - half_widths).astype(np.intp) + 1
    lengths = np.floor(middles + half_widths).astype(np.intp) + 1 - starts
    lengths = np.where(np.isclose(2 * half_widths, sizes, rtol=1e-12), sizes, lengths)
    starts %= sizes
    ends = starts + lengths

    wrapped = np.flatnonzero((ends > sizes).any(axis=1))
    overhangs = np.maximum(ends[wrapped] - sizes, 0)
    first_parts = np.stack([starts, np.minimum(ends, sizes)], axis=-1)
    second_parts = np.stack([np.zeros_like(overhangs), overhangs], axis=-1)
    rows = np.r_[np.arange(len(starts)), wrapped]
    runs = np.concatenate([first_parts, second_parts])

    # Slices that follow one another then read the same parts of the rings, from the cache.
    middle_starts, middle_ends = runs[:, sizes.size // 2].T
    order = np.lexsort((middle_ends, middle_starts // PIXELS_IN_CACHE))
    return rows[order], runs[order]
