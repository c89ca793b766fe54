"""How an observation looks: how sharp it is, and its map without the monopole and dipole."""

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import DipoleFit
from pycore.sky.observation import Observation

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


def resolution_deg(instrument: Instrument) -> float:
    """The FWHM of the Gaussian that falls to half power with the beam and pixel window, and at least a pixel."""
    pixel = healpy.nside2resol(instrument.nside)
    below_half = np.flatnonzero(instrument.transfer[2:] ** 2 < 0.5)
    if not below_half.size:
        return float(np.degrees(pixel))
    sigma = np.sqrt(np.log(2)) / (below_half[0] + 2)
    return float(np.degrees(max(FWHM_PER_SIGMA * sigma, pixel)))


def nside_for_beam(instrument: Instrument, pixels_per_beam: float) -> int:
    """The lowest Nside, from 8, that has so many pixels across `resolution_deg`."""
    wanted = pixels_per_beam * np.degrees(healpy.nside2resol(1)) / resolution_deg(instrument)
    return int(2 ** max(np.ceil(np.log2(wanted)), 3))


def without_dipole(observation: Observation) -> Real:
    """The map in µK, less the monopole and dipole that fit its kept pixels best, and zero where masked."""
    fit = DipoleFit(
        observation.nside, 1 / (observation.signal_variance + observation.white_variance)
    )
    return np.where(observation.mask, fit.removed(observation.data), 0.0)
