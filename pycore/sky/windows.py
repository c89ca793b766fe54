"""Beams and HEALPix pixel windows."""

import functools

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.harmonics import legendre_moments


def gaussian_beam(fwhm_arcmin: float, lmax: int) -> Real:
    return healpy.gauss_beam(np.radians(fwhm_arcmin / 60), lmax)


def pixel_window(nside: int, lmax: int) -> Real:
    """The root of P_ℓ averaged over pairs of points that share a pixel. healpy would download its tables."""
    angles, weights = _pair_angles(nside)
    resolved = min(lmax, 6 * nside)
    power = legendre_moments(weights, angles, resolved)
    # Far below the pixel scale only the pixel's edge has power, which falls as ℓ⁻³.
    return np.sqrt(
        np.concatenate([power, power[-1] * (resolved / np.arange(resolved + 1, lmax + 1)) ** 3])
    )


@functools.cache
def _pair_angles(nside: int) -> tuple[Real, Real]:
    """The distribution of the angle between two points of a pixel, by Gauss quadrature in a sample of pixels."""
    finest, bins = 2**29, 2048
    nodes, node_weights = np.polynomial.legendre.leggauss(7)
    along_face = np.arange(nside) if nside <= 32 else (2 * np.arange(32) + 1) * nside // 64
    steps = ((along_face[:, None] + (nodes + 1) / 2) * (finest // nside)).astype(np.int64)
    x, y = np.broadcast_arrays(steps[:, None, :, None], steps[None, :, None, :])
    point_weights = np.outer(node_weights, node_weights).ravel()

    totals, moments = np.zeros(bins), np.zeros(bins)
    for face, count in (0, 8), (4, 4):  # polar and equatorial faces
        points = np.stack(
            healpy.pix2vec(finest, healpy.xyf2pix(finest, x, y, face, nest=True), nest=True),
            axis=-1,
        )
        points = points.reshape(-1, point_weights.size, 3)
        points -= points[:, :1]  # small vectors keep the digits of small chords
        gram = points @ points.swapaxes(1, 2)
        lengths = np.einsum("pii->pi", gram)
        chord2 = np.maximum(lengths[:, :, None] + lengths[:, None, :] - 2 * gram, 0.0)
        weights = np.broadcast_to(
            count * np.outer(point_weights, point_weights), chord2.shape
        ).ravel()
        index = (np.sqrt(chord2.ravel()) * (bins * nside / 2.5)).astype(int)
        totals += np.bincount(index, weights, bins)
        moments += np.bincount(index, weights * chord2.ravel(), bins)
    used = totals > 0
    return 2 * np.arcsin(np.sqrt(moments[used] / totals[used]) / 2), totals[used] / totals.sum()
