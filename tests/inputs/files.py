"""A small map and spectrum, and short ways to write and read them."""

import healpy
import numpy as np

import pycore
from pycore.sky.spectrum import builtin_spectrum

DATA = np.random.default_rng(0).normal(0, 50, 768)
ELL = np.arange(200)
CL = builtin_spectrum("wmap7")[:200]
DL = CL * ELL * (ELL + 1) / (2 * np.pi)
USUAL_KEYS = {"beam": {"fwhm_arcmin": 900}, "noise": {"rms_uK": 3}}


def load(path, **keys):
    return pycore.read_sky(path, **USUAL_KEYS | keys)


def write(path, values=DATA, unit="uK", **options):
    healpy.write_map(path, values, column_units=unit, dtype=np.float64, **options)
    return path
