"""A coarser Observation, by averaging kept pixels. Nothing spreads from under the mask, and the noise stays white."""

import weakref

import ducc0
import healpy
import numpy as np

from pycore.arrays import Flags, Indices, Real
from pycore.sky import windows
from pycore.sky.geometry import CHUNK
from pycore.sky.harmonics import mode_density
from pycore.sky.observation import Observation

FINEST_NSIDE = 512
"""No analysis works at more. A finer map is averaged to this once, and from there to any other."""
_FINEST: weakref.WeakKeyDictionary[Observation, Observation] = weakref.WeakKeyDictionary()


def child_pixels(fine_nside: int, nside: int) -> Indices:
    """A row for each RING pixel at `nside`, holding the RING pixels within it in NESTED order."""
    count, base = (fine_nside // nside) ** 2, ducc0.healpix.Healpix_Base(fine_nside, "NEST")
    parents = healpy.ring2nest(nside, np.arange(12 * nside**2))
    parts = np.array_split(parents, 1 + parents.size * count // CHUNK)
    return np.vstack([base.nest2ring(part[:, None] * count + np.arange(count)).astype(np.int32) for part in parts])


def degrade(observation: Observation, nside: int) -> Observation:
    """A coarse pixel is kept if at least half of it was. An observation that is no finer is returned as it is."""
    if observation.nside > FINEST_NSIDE >= nside:
        if observation not in _FINEST:
            _FINEST[observation] = _averaged(observation, FINEST_NSIDE)
        observation = _FINEST[observation]
    return observation if nside >= observation.nside else _averaged(observation, nside)


def _averaged(observation: Observation, nside: int) -> Observation:
    children = child_pixels(observation.nside, nside)
    kept = observation.mask[children]
    counts = np.maximum(kept.sum(axis=1), 1)
    keep = 2 * counts >= kept.shape[1]
    data = observation.data[children].sum(axis=1) / counts
    noise = observation.noise_variance[children].sum(axis=1, where=kept)
    variance = (noise / counts + observation.unresolved_variance) / counts

    lmax = observation.lmax
    # Averaging point samples applies the coarse pixel's window less the fine one's.
    beam = observation.transfer / windows.pixel_window(observation.nside, lmax)
    partial = keep & (counts < kept.shape[1])
    if partial.any():
        variance[partial] += _sampling_variance(observation, beam, kept[partial], nside)
    absent = None
    if observation.absent_variance is not None:
        absent = np.where(keep, observation.absent_variance[children].sum(axis=1, where=kept) / counts**2, 0.0)
    return Observation(
        data=np.where(keep, data, 0.0),
        mask=keep,
        noise_variance=np.where(keep, variance, np.inf),
        beam=beam,
        spectrum=observation.spectrum[: lmax + 1],
        pixel_window=True,
        frame=observation.frame,
        check_power=observation.check_power,
        check_noise=observation.check_noise,
        absent_variance=absent,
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
