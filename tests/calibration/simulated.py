"""Simulations as a user makes them, and a statistic that shows what becomes of them."""

import healpy
import numpy as np

import pycore
from pycore.contract import Description, Statistic
from pycore.inputs.config import load_config
from pycore.job import Job
from pycore.sky import harmonics
from pycore.sky.spectrum import builtin_spectrum
from pycore.sky.windows import gaussian_beam, pixel_window

NSIDE = 16
FWHM = 500.0
RMS = 5.0
MASK = pycore.galactic_mask(NSIDE, cut_deg=12)
PROBED = np.flatnonzero(MASK)[::97]


class Pixels(Statistic):
    """Some of a sky's pixels, which show exactly what the statistics were given."""

    descriptions = tuple(Description(f"at{each}", "dipole", "", "µK", "", ()) for each in PROBED)

    def measure(self, sky):
        return sky.pixels[PROBED]


def of_map(result):
    return np.array([each.value for each in result.statistics.values()])


def of_skies(result):
    return np.transpose([each.null_values for each in result.statistics.values()])


def cmb(seed, nside=NSIDE, fwhm=FWHM):
    lmax = 3 * NSIDE - 1
    alm = harmonics.draw_alm(
        builtin_spectrum("planck2018")[: lmax + 1], np.random.default_rng(seed)
    )
    transfer = gaussian_beam(fwhm, lmax) * pixel_window(nside, lmax)
    return healpy.alm2map(healpy.almxfl(alm, transfer), nside)


def noise(seed, nside=NSIDE):
    return np.random.default_rng([1, seed]).normal(0, RMS * nside / NSIDE, 12 * nside**2)


def observed(pixels, **options):
    keywords = {"fwhm_arcmin": FWHM, "noise_rms_uK": RMS, "mask": MASK} | options
    return pycore.Observation.from_arrays(pixels, **keywords)


def write(path, pixels, unit="uK", nest=False, coord="G"):
    values = healpy.reorder(pixels, r2n=True) if nest else pixels
    healpy.write_map(
        path, values, nest=nest, coord=coord, column_units=unit, dtype=float, overwrite=True
    )


def both(folder, **keys):
    return {"cmb": folder / "cmb_*.fits", "noise": folder / "noise_*.fits", **keys}


def job_of(folder, simulations, sky="", calibrate=""):
    (folder / "config.yaml").write_text(
        f"sky: {{map: map.fits, mask: mask.fits, beam: {{fwhm_arcmin: {FWHM}}}, "
        f"noise: {{rms_uK: {RMS}}}, {sky}}}\ndipole: {{lmax: 12}}\n"
        f"calibrate: {{simulations: {{{simulations}}}, {calibrate}}}"
    )
    return Job.load(load_config(folder / "config.yaml"))
