"""Spectra and beams, from text or FITS."""

import re
from pathlib import Path

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.sky.map_files import first_table
from pycore.sky.spectrum import builtin_spectrum, cl_from_dl
from pycore.sky.units import MICROKELVIN


def read_spectrum(path: Path) -> Real:
    """C_ℓ in µK². The level shows whether the file holds C_ℓ or D_ℓ, in µK², mK² or K²: these lie far apart."""
    with reading(path, "the spectrum"):
        values = _read_by_multipole(path)
        if values.size < 17:
            raise InputError(f"it ends at l = {values.size - 1}")
        values[:2] = 0.0
        band = slice(10, min(values.size, 60))
        usual = builtin_spectrum("planck2018")[band]
        for cl in cl_from_dl(values), values:
            for factor in set(MICROKELVIN.values()):
                if np.all(np.abs(np.log10(np.maximum(cl[band] * factor**2 / usual, 1e-30))) < 0.7):
                    return cl * factor**2
        raise InputError("its values at l = 10 to 60 are not within a factor 5 of the CMB's, as D_l or as C_l")


def read_beam(path: Path) -> Real:
    with reading(path, "the beam"):
        return _read_by_multipole(path)


def _read_by_multipole(path: Path) -> Real:
    """The values from ℓ = 0. Text has ℓ in its first column and the value in its second. FITS may leave ℓ out."""
    if {".fits", ".fit"} & {suffix.lower() for suffix in path.suffixes}:
        with first_table(path) as table:
            columns = [np.ravel(table.data[name]).astype(float) for name in table.columns.names[:2]]
            if table.columns.names[0].upper() not in ("L", "ELL", "MULTIPOLE"):
                columns = [np.arange(columns[0].size, dtype=float), columns[0]]
    else:
        columns = list(read_text_table(path).T)
    if len(columns) < 2:
        raise InputError("it needs a column of l, then a column of values")
    ell, values = columns[:2]
    if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
        raise InputError("its first column must count l in steps of 1 from 0, 1 or 2")
    return np.concatenate([np.full(int(ell[0]), values[0]), values])


def read_text_table(path: Path) -> Real:
    rows = [line.partition("#")[0].strip(" \t,;") for line in path.read_text(encoding="utf-8-sig").splitlines()]
    # A comma parts columns only where nothing else does: otherwise it is a decimal comma, which loadtxt refuses.
    lines = [re.sub(r";|,\s" if re.search(r"[;\s]", row) else ",", " ", row) for row in rows]
    start = next(
        (index for index, line in enumerate(lines) if re.match(r"\s*\d[\d.eE+\-]*(\s+[\d.+\-]|\s*$)", line)), None
    )
    if start is None:
        raise InputError("it holds no rows of numbers")
    return np.loadtxt(lines[start:], ndmin=2)
