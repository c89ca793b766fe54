"""Maps as users smooth them, made by healpy."""

import healpy
import numpy as np

import pycore
from pycore.sky.spectrum import builtin_spectrum

SPECTRUM = builtin_spectrum("planck2018")


def cap(nside, height=0.2):
    return healpy.pix2vec(nside, np.arange(12 * nside**2))[2] > height


def smoothed_sky(
    nside, fwhm_arcmin, *, seed, mask=None, noise_uK=0.0, masked_first=None, stated_uK=2.0
):
    np.random.seed(seed)  # noqa: NPY002  (healpy draws from the global generator)
    alm = healpy.synalm(SPECTRUM[: 3 * nside])
    if masked_first is not None:
        alm = healpy.map2alm(healpy.alm2map(alm, nside) * masked_first)
    pixels = healpy.alm2map(alm, nside, fwhm=np.radians(fwhm_arcmin / 60))
    pixels += noise_uK * np.random.default_rng(seed).standard_normal(pixels.size)
    return pycore.Observation.from_arrays(
        pixels, mask=mask, fwhm_arcmin=fwhm_arcmin, noise_rms_uK=stated_uK, pixel_window=False
    )
