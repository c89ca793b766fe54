"""The benchmarks' skies, as the keys of a config's `sky` section.

PYCORE_BENCH_MASK and PYCORE_BENCH_MAP name the Planck common mask, and SMICA in µK at Nside 128 and
60′. PYCORE_BENCH_ILC names the WMAP ILC in mK at the same resolution. Simulations stand in for any
that is not set.
"""

import os
from typing import Any

SEED = 1
NSIDE = 128
SMOOTHED = {"beam": {"fwhm_arcmin": 60}, "noise": {"rms_uK": 2}}
LIKE_THE_COMMON_MASK = {"galactic_cut_deg": 13, "holes": 1500}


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
