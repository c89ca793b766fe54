"""Angular power spectra, as C_ℓ in µK² from ℓ = 0."""

from importlib import resources

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError

# A_s at 0.05/Mpc. WMAP quotes it at 0.002/Mpc.
BUILTIN_AMPLITUDES = {"wmap7": 2.441e-9 * 25**-0.037, "wmap9": 2.41e-9 * 25**-0.028, "planck2018": 2.1005e-9}
BUILTIN_SPECTRA = tuple(BUILTIN_AMPLITUDES)


def cl_from_dl(dl: Real) -> Real:
    ell = np.arange(2, dl.size)
    return np.concatenate([[0.0, 0.0], 2 * np.pi * dl[2:] / (ell * (ell + 1))])


def builtin_spectrum(name: str) -> Real:
    if name not in BUILTIN_SPECTRA:
        raise InputError(f"no built-in spectrum is named {name!r}: there are {', '.join(BUILTIN_SPECTRA)}")
    with (resources.files("pycore.sky") / "spectra" / f"{name}.txt").open() as table:
        return cl_from_dl(np.concatenate([[0.0, 0.0], np.loadtxt(table, usecols=1)]))
