"""The benchmarks' skies, as the keys of a config's `sky` section.

PYCORE_BENCH_MASK and PYCORE_BENCH_MAP name the Planck common mask, and SMICA in µK at Nside 128 and
60′. PYCORE_BENCH_ILC names the WMAP ILC in mK at the same resolution. Simulations stand in for any
that is not set. PYCORE_BENCH_WMAP_TT names WMAP's spectrum file, for which a forecast stands in.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import healpy
import numpy as np

import pycore
from pycore.sky.spectrum import builtin_spectrum
from pycore.sky.workspace import forget_workspaces

SEED = 1
NSIDE = 128
SMOOTHED = {"beam": {"fwhm_arcmin": 60}, "noise": {"rms_uK": 2}}
LIKE_THE_COMMON_MASK = {"galactic_cut_deg": 13, "holes": 1500}
LIKE_W_BAND = {
    "simulate": {"nside": 512, "noise_contrast": 5},
    "beam": {"fwhm_arcmin": 13.2},
    "noise": {"cl_uK2": 0.02},
    "spectrum": "wmap7",
}
LIKE_PLANCK = {"beam": {"fwhm_arcmin": 5}, "noise": {"cl_uK2": 1.5e-4}}

# The stand-in for WMAP's spectrum has cosmic variance, and white noise behind a Gaussian beam.
WMAP_LMAX = 1200
WMAP_NOISE_UK2 = 0.005
WMAP_BEAM_MULTIPOLE = 550
WMAP_F_SKY = 0.7


def unshared(sky: pycore.Observation) -> pycore.Observation:
    """A copy that finds none of the work on its instrument, so that no timing is of a cache."""
    forget_workspaces()
    return replace(sky)


def masked(sky: dict[str, Any]) -> dict[str, Any]:
    """The sky under the common mask, or under its stand-in."""
    if mask := os.environ.get("PYCORE_BENCH_MASK"):
        return sky | {"mask": mask}
    return sky | {"simulate": sky["simulate"] | LIKE_THE_COMMON_MASK}


def smica() -> dict[str, Any]:
    """A masked sky. The real map is used only together with the real mask."""
    path = os.environ.get("PYCORE_BENCH_MAP")
    if path and "PYCORE_BENCH_MASK" in os.environ:
        return masked({**SMOOTHED, "map": path, "unit": "uK"})
    return masked({**SMOOTHED, "simulate": {"nside": NSIDE}})


def ilc() -> dict[str, Any]:
    """A full sky, with the WMAP9 spectrum."""
    sky = {**SMOOTHED, "spectrum": "wmap9"}
    if path := os.environ.get("PYCORE_BENCH_ILC"):
        return {**sky, "map": path, "unit": "mK"}
    return {**sky, "simulate": {"nside": NSIDE}}


def planck_file(folder: Path, nside: int) -> dict[str, Any]:
    """A masked sky in a file like Planck's: NESTED, in kelvin, with the mask as a column."""
    sky = pycore.read_sky(**masked({**LIKE_PLANCK, "simulate": {"nside": nside}}), seed=SEED)
    columns = [sky.data / 1e6, sky.mask]
    nested = [healpy.reorder(column.astype(np.float32), r2n=True) for column in columns]
    path = str(folder / f"planck-{nside}.fits")
    healpy.write_map(
        path, nested, nest=True, column_names=["I_STOKES", "TMASK"], column_units=["K_CMB", ""]
    )
    return {**LIKE_PLANCK, "map": path, "mask": path}


def wmap_spectrum_file(folder: Path) -> str:
    """A file with columns of ℓ, D_ℓ and its error, in µK²."""
    if real := os.environ.get("PYCORE_BENCH_WMAP_TT"):
        return real
    ell = np.arange(2, WMAP_LMAX + 1)
    spectrum = builtin_spectrum("wmap9")[ell]
    noise = WMAP_NOISE_UK2 * np.exp((ell / WMAP_BEAM_MULTIPOLE) ** 2)
    errors = (spectrum + noise) / np.sqrt(WMAP_F_SKY * ell)

    to_dl = ell * (ell + 1) / (2 * np.pi)
    path = str(folder / "wmap-tt.txt")
    np.savetxt(path, np.c_[ell, to_dl * spectrum, to_dl * errors])
    return path
