"""How an observation looks: how sharp it is, and its map without the monopole and dipole."""

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


def resolution_deg(observation: Observation) -> float:
    """The FWHM of the Gaussian that falls to half power with the beam and pixel window, and at least a pixel."""
    pixel = healpy.nside2resol(observation.nside)
    below_half = np.flatnonzero(observation.transfer[2:] ** 2 < 0.5)
    if not below_half.size:
        return float(np.degrees(pixel))
    sigma = np.sqrt(np.log(2)) / (below_half[0] + 2)
    return float(np.degrees(max(FWHM_PER_SIGMA * sigma, pixel)))


def without_dipole(observation: Observation) -> Real:
    """The map in µK, less the monopole and dipole that fit its kept pixels best, and zero where masked."""
    kept = np.flatnonzero(observation.mask)
    modes = np.c_[np.ones(kept.size), pixel_directions(observation.nside, kept)]
    weights = 1 / (observation.signal_variance + observation.white_variance[kept])
    weighted = modes.T * weights
    amounts = np.linalg.lstsq(weighted @ modes, weighted @ observation.data[kept])[0]
    pixels = np.zeros(observation.data.size)
    pixels[kept] = observation.data[kept] - modes @ amounts
    return pixels
