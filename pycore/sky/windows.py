"""Beams and HEALPix pixel windows."""

import functools

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_moments

# The window is integrated up to this many times Nside, and follows a power law from there.
INTEGRATED_LMAX_PER_NSIDE = 6
# Along each side of a pixel.
QUADRATURE_NODES = 7
# Along each side of a face of the HEALPix grid.
SAMPLED_PIXELS = 32
# HEALPix's finest grid, whose pixel centres serve as the nodes.
NODE_NSIDE = 2**29
# A polar and an equatorial face, and how many faces have that shape.
FACE_COUNTS = {0: 8, 4: 4}
CHORD_BINS = 2048
# No chord within a pixel is this long, in units of 1/Nside.
LONGEST_CHORD = 2.5


def gaussian_beam(fwhm_arcmin: float, lmax: int) -> Real:
    """B_ℓ from ℓ = 0 to `lmax`."""
    return healpy.gauss_beam(np.radians(fwhm_arcmin / 60), lmax)


def pixel_window(nside: int, lmax: int) -> Real:
    """The root of P_ℓ averaged over pairs of points in one pixel, from ℓ = 0 to `lmax`.

    It is computed because healpy would download its tables.
    """
    angles, weights = _pair_angles(nside)
    resolved = min(lmax, INTEGRATED_LMAX_PER_NSIDE * nside)
    power = legendre_moments(weights, angles, resolved)
    # Far below the pixel scale only the pixel's edge has power, which falls as ℓ⁻³.
    tail = power[-1] * (resolved / np.arange(resolved + 1, lmax + 1)) ** 3
    return np.sqrt(np.concatenate([power, tail]))


@functools.cache
def _pair_angles(nside: int) -> tuple[Real, Real]:
    """The angles between two points of a pixel and their probabilities, by Gauss quadrature."""
    nodes, node_weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
    point_weights = np.outer(node_weights, node_weights).ravel()
    pair_weights = np.outer(point_weights, point_weights)

    totals = np.zeros(CHORD_BINS)
    moments = np.zeros(CHORD_BINS)
    for face, count in FACE_COUNTS.items():
        chord2 = _squared_chords(nside, face, nodes)
        weights = np.broadcast_to(count * pair_weights, chord2.shape).ravel()
        bins = (np.sqrt(chord2.ravel()) * (CHORD_BINS * nside / LONGEST_CHORD)).astype(int)
        totals += np.bincount(bins, weights, CHORD_BINS)
        moments += np.bincount(bins, weights * chord2.ravel(), CHORD_BINS)

    used = totals > 0
    rms_chords = np.sqrt(moments[used] / totals[used])
    return 2 * np.arcsin(rms_chords / 2), totals[used] / totals.sum()


def _squared_chords(nside: int, face: int, nodes: Real) -> Real:
    """[pixel, point, point], in a sample of the face's pixels. The `nodes` run from −1 to 1."""
    if nside <= SAMPLED_PIXELS:
        along_face = np.arange(nside)
    else:
        along_face = (2 * np.arange(SAMPLED_PIXELS) + 1) * nside // (2 * SAMPLED_PIXELS)
    steps = ((along_face[:, None] + (nodes + 1) / 2) * (NODE_NSIDE // nside)).astype(np.int64)
    x, y = np.broadcast_arrays(steps[:, None, :, None], steps[None, :, None, :])

    numbers = healpy.xyf2pix(NODE_NSIDE, x, y, face, nest=True)
    points = np.stack(healpy.pix2vec(NODE_NSIDE, numbers, nest=True), axis=-1)
    points = points.reshape(-1, nodes.size**2, 3)
    points -= points[:, :1]  # small vectors keep the digits of small chords

    gram = points @ points.swapaxes(1, 2)
    lengths = np.einsum("pii->pi", gram)
    return np.maximum(lengths[:, :, None] + lengths[:, None, :] - 2 * gram, 0.0)
