"""A coarser Observation, by averaging kept pixels. Nothing spreads from under the mask, and the noise stays white."""

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.sky import windows
from pycore.sky.harmonics import mode_density
from pycore.sky.observation import Observation


def children(pixels: Real | Flags, nside: int) -> np.ndarray:
    """A row for each RING pixel at `nside`, holding the values within it in NESTED order."""
    parents = healpy.ring2nest(nside, np.arange(12 * nside**2))
    return healpy.reorder(pixels, r2n=True).reshape(parents.size, -1)[parents]


def degrade(observation: Observation, nside: int) -> Observation:
    """A coarse pixel is kept if at least half of it was. An observation that is no finer is returned as it is."""
    if nside >= observation.nside:
        return observation
    kept = children(observation.mask, nside)
    counts = np.maximum(kept.sum(axis=1), 1)
    keep = 2 * counts >= kept.shape[1]
    data = children(observation.data, nside).sum(axis=1) / counts
    variance = children(observation.white_variance, nside).sum(axis=1, where=kept) / counts**2

    lmax = observation.lmax
    # Averaging point samples applies the coarse pixel's window less the fine one's.
    beam = observation.transfer / windows.pixel_window(observation.nside, lmax)
    partial = keep & (counts < kept.shape[1])
    if partial.any():
        variance[partial] += _sampling_variance(observation, beam, kept[partial], nside)
    return Observation(
        data=np.where(keep, data, 0.0),
        mask=keep,
        noise_variance=np.where(keep, variance, np.inf),
        beam=beam,
        spectrum=observation.spectrum[: lmax + 1],
        pixel_window=True,
        frame=observation.frame,
    )


def _sampling_variance(observation: Observation, beam: Real, kept: Flags, nside: int) -> Real:
    """How far the CMB's mean over the kept part of a pixel strays from its mean over the whole, for square pixels."""
    side = observation.nside // nside
    cells = min(side, 8)
    shares = kept.reshape(len(kept), cells**2, -1).sum(axis=2)
    contrast = shares / shares.sum(axis=1, keepdims=True) - 1 / cells**2
    x, y, _ = healpy.pix2xyf(cells, np.arange(cells**2), nest=True)
    angles = np.hypot(x[:, None] - x, y[:, None] - y) * healpy.nside2resol(nside * cells)
    lmax = observation.lmax
    power = observation.spectrum[: lmax + 1] * (beam * windows.pixel_window(nside * cells, lmax)) ** 2
    covariance = np.polynomial.legendre.legval(np.cos(angles), mode_density(lmax) * power)
    return np.sum(contrast @ covariance * contrast, axis=1)
