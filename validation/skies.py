"""The observations that several sections use."""

from dataclasses import replace
from typing import Any

import numpy as np

import pycore
from pycore.arrays import Flags, Real

# The real maps have this resolution. Their noise was smoothed away, so a floor stands for it.
NSIDE = 128
FWHM_ARCMIN = 60
FLOOR_UK = 2

W_BAND_NSIDE = 512
W_BAND_FWHM_ARCMIN = 13.2
W_BAND_NOISE_UK2 = 0.02

SURVEY_NSIDE = 32


def blank_sky(nside: int, **options: Any) -> pycore.Observation:
    """A map of zeros, to simulate skies from. The options are those of `from_arrays`."""
    return pycore.Observation.from_arrays(np.zeros(12 * nside**2), **options)


def as_stated(blank: pycore.Observation) -> pycore.Observation:
    """A sky from which to build statistics of the instrument just as it is stated.

    The checks of the map refuse zeros, so it holds a simulation, which no statistic uses. Those
    that would correct the noise or the mask are off.
    """
    return pycore.simulate(replace(blank, check_power=False, check_noise=False), seed=0)


def real_sky(
    pixels: Real, mask: Real | Flags | None = None, spectrum: str | Real = "planck2018"
) -> pycore.Observation:
    """One of the real maps, in µK."""
    return pycore.Observation.from_arrays(
        pixels, mask=mask, fwhm_arcmin=FWHM_ARCMIN, noise_rms_uK=FLOOR_UK, spectrum=spectrum
    )


def small_survey() -> pycore.Observation:
    """A blank sky at Nside 32, with a Galactic cut, holes and uneven noise."""
    return blank_sky(
        SURVEY_NSIDE,
        mask=pycore.galactic_mask(SURVEY_NSIDE, cut_deg=12, holes=40, hole_radius_deg=2),
        fwhm_arcmin=240,
        noise_variance_uK2=64 * pycore.scan_variance(SURVEY_NSIDE, contrast=4),
    )
