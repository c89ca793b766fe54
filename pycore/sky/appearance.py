"""How an observation looks: how sharp it is, and its map without the monopole and dipole."""

import weakref

import healpy
import numpy as np

from pycore.arrays import Real, read_only
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE, DipoleFit
from pycore.sky.observation import Observation

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
LOWEST_NSIDE = 8

_WITHOUT_DIPOLE: weakref.WeakKeyDictionary[Observation, Real] = weakref.WeakKeyDictionary()


def resolution_deg(instrument: Instrument) -> float:
    """The FWHM of the Gaussian that halves the power where `transfer` does, or else of a pixel."""
    pixel = healpy.nside2resol(instrument.nside)
    below_half = np.flatnonzero(instrument.transfer[FIRST_MULTIPOLE:] ** 2 < 0.5)
    if not below_half.size:
        return float(np.degrees(pixel))
    sigma = np.sqrt(np.log(2)) / (below_half[0] + FIRST_MULTIPOLE)
    return float(np.degrees(max(FWHM_PER_SIGMA * sigma, pixel)))


def nside_for_beam(instrument: Instrument, pixels_per_beam: float) -> int:
    """The lowest Nside, from 8, that has so many pixels across `resolution_deg`."""
    wanted = pixels_per_beam * np.degrees(healpy.nside2resol(1)) / resolution_deg(instrument)
    return max(int(2 ** np.ceil(np.log2(wanted))), LOWEST_NSIDE)


def without_dipole(observation: Observation) -> Real:
    """The map in µK less its best-fitting monopole and dipole, and zero where masked."""
    if observation not in _WITHOUT_DIPOLE:
        weights = 1 / (observation.smooth_variance + observation.white_variance)
        pixels = DipoleFit(observation.nside, weights).removed(observation.data)
        pixels[~observation.mask] = 0.0
        _WITHOUT_DIPOLE[observation] = read_only(pixels)
    return _WITHOUT_DIPOLE[observation]
