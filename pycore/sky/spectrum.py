"""Angular power spectra, as C_ℓ in µK² from ℓ = 0."""

from importlib import resources

import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.pixels import MARKER_SIZE, as_numbers

# A_s at 0.05/Mpc. WMAP quotes it at 0.002/Mpc.
BUILTIN_AMPLITUDES = {
    "wmap7": 2.441e-9 * 25**-0.037,
    "wmap9": 2.41e-9 * 25**-0.028,
    "planck2018": 2.1005e-9,
}
BUILTIN_SPECTRA = tuple(BUILTIN_AMPLITUDES)


def cl_from_dl(dl: Real) -> Real:
    ell = np.arange(2, dl.size)
    return np.concatenate([[0.0, 0.0], 2 * np.pi * dl[2:] / (ell * (ell + 1))])


def builtin_spectrum(name: str) -> Real:
    if name not in BUILTIN_SPECTRA:
        raise InputError(
            f"no built-in spectrum is named {name!r}: there are {', '.join(BUILTIN_SPECTRA)}"
        )
    with (resources.files("pycore.sky") / "spectra" / f"{name}.txt").open() as table:
        return cl_from_dl(np.concatenate([[0.0, 0.0], np.loadtxt(table, usecols=1)]))


def checked_spectrum(spectrum: str | ArrayLike) -> Real:
    """A built-in spectrum by its name, or a copy of a user's C_ℓ."""
    if isinstance(spectrum, str):
        return builtin_spectrum(spectrum)
    cl = as_numbers(spectrum, "the spectrum")
    if cl.ndim != 1 or cl.size < 4 or not np.all((cl[2:] >= 0) & (cl[2:] < MARKER_SIZE)):
        raise InputError(
            f"the spectrum must be one list of C_l in uK^2 from l = 0, each from 0 to {MARKER_SIZE:g}"
        )
    from_quadrupole = builtin_spectrum("planck2018")[2:6]
    if np.allclose(cl[:4], from_quadrupole, rtol=0.25):
        raise InputError("the spectrum starts at l = 2, not at l = 0: put two zeros in front of it")
    cl[:2] = 0.0
    return cl
