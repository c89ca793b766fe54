"""Spectra and beams, from text or FITS."""

import re
from pathlib import Path

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.inputs.series import Series, Wanted, read_series
from pycore.sky.beams import normalised_beam
from pycore.sky.observation import T_CMB_UK
from pycore.sky.spectrum import (
    BUILTIN_SPECTRA,
    JUDGED_MULTIPOLES,
    USUAL_SPECTRUM,
    builtin_spectrum,
    cl_from_dl,
)

SPECTRUM = Wanted(
    usual_names=("TT", "TEMPERATURE", "CL_TT", "DL_TT", "CLTT", "DLTT"),
    key="sky.spectrum_field",
    alternative="name a built-in spectrum",
)
# µK in the units of a spectrum: µK², mK², K², or none for (ΔT/T)².
SPECTRUM_UNITS = (1.0, 1e3, 1e6, T_CMB_UK)
# In one of them it must be within this factor of the CMB's.
LEVEL_FACTOR = 5.0
MIN_SPECTRUM_LMAX = 16
# A model has no dipole, and a map's is removed or else far above its quadrupole. So a second row
# between these multiples of the next three is not that of ℓ = 1.
LEAST_LIKE_NEXT = 0.2
MOST_LIKE_NEXT = 20

# Planck's CMB maps carry their beam in a second table, under one of the first two names.
BEAM = Wanted(
    usual_names=("INT_BEAM", "BEAMWINDOW", "TT_2_TT"),
    key="sky.beam.field",
    alternative="give the beam as sky.beam.fwhm_arcmin",
)
# TT_2_TT is Planck's name for B_ℓ².
SQUARED_BEAM = re.compile(r"(B_?(L|ELL)?|BEAM|B\(L\))(\^2|\*\*2|²|_?SQ(UARED)?)|B_?L_?2|TT_2_TT")
# W_ℓ is the square for some authors, and B_ℓ itself for others.
PERHAPS_SQUARED = re.compile(rf"\b({SQUARED_BEAM.pattern}|W_?(L|ELL)|W\(L\)|SQUARED)(?!\w)")


def read_spectrum(path: Path, field: int | str | None = None) -> Real:
    """C_ℓ in µK² from ℓ = 0.

    The level shows whether the file holds C_ℓ or D_ℓ, and in which unit: these lie far apart.
    """
    with reading(path, "the spectrum"):
        if not path.suffix and not path.exists():
            raise InputError(
                f"there is no such file, and the built-in spectra are {', '.join(BUILTIN_SPECTRA)}"
            )
        series = read_series(path, field, SPECTRUM)
        if series.values.size <= MIN_SPECTRUM_LMAX:
            raise InputError(f"it ends at l = {series.values.size - 1}")
        if _starts_late(series):
            raise InputError(
                "it has no column of l, and seems to start at l = 2, not at l = 0: "
                "add that column, or make its first two rows zeros for l = 0 and 1"
            )
        series.values[:2] = 0.0
        return _in_microkelvin(series.values)


def _starts_late(series: Series) -> bool:
    if series.has_multipoles:
        return False
    following = series.values[2:5].mean()
    return bool(LEAST_LIKE_NEXT * following < series.values[1] < MOST_LIKE_NEXT * following)


def _in_microkelvin(values: Real) -> Real:
    """The values as D_ℓ or C_ℓ, in whichever unit brings them nearest to the CMB's spectrum."""
    usual = builtin_spectrum(USUAL_SPECTRUM)[: values.size][JUDGED_MULTIPOLES]
    with np.errstate(all="ignore"):
        readings = [cl * unit**2 for cl in (cl_from_dl(values), values) for unit in SPECTRUM_UNITS]
        ratios = np.array(readings)[:, JUDGED_MULTIPOLES] / usual
        misses = np.abs(np.log(np.maximum(ratios, 0.0)))

    nearest = int(np.argmin(misses.mean(axis=1)))
    if misses[nearest].max() > np.log(LEVEL_FACTOR):
        raise InputError(
            f"its values at l = {JUDGED_MULTIPOLES.start} to {JUDGED_MULTIPOLES.stop} are not "
            f"within a factor {LEVEL_FACTOR:g} of the CMB's TT spectrum, as D_l or as C_l, in "
            "uK^2, mK^2, K^2 or dimensionless"
        )
    return readings[nearest]


def read_beam(path: Path, field: int | str | None = None) -> Real:
    """B_ℓ from ℓ = 0, also from a column that is named as its square."""
    with reading(path, "the beam"):
        values, name, *_ = read_series(path, field, BEAM)
        if SQUARED_BEAM.fullmatch(name):
            values = np.sqrt(np.maximum(values, 0.0))
        elif PERHAPS_SQUARED.search(name):
            raise InputError(
                f"its title, {name.strip('# ')!r:.60}, leaves open whether it holds B_l or its "
                "square: name the column B_l or B_l^2"
            )
        return normalised_beam(values)
