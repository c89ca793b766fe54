"""Spectra and beams, from text or FITS."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, read_at_most, reading
from pycore.sky.map_files import column_values, first_table, open_tables
from pycore.sky.spectrum import builtin_spectrum, cl_from_dl
from pycore.sky.units import MICROKELVIN

MAX_MEGABYTES, MAX_ROWS = 20, 100_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|nan", re.ASCII | re.IGNORECASE)
# Planck's CMB maps carry their beam in a second table, under one of these names.
BEAM_COLUMNS = ("INT_BEAM", "BEAMWINDOW")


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
        return _read_by_multipole(path, BEAM_COLUMNS)


def _read_by_multipole(path: Path, names_beside_a_map: tuple[str, ...] = ()) -> Real:
    """The values from ℓ = 0. Text has ℓ in its first column and the value in its second. FITS may leave ℓ out."""
    if {".fits", ".fit"} & {suffix.lower() for suffix in path.suffixes}:
        with open_tables(path) as (_, tables):
            table = first_table(tables)
            names = table.columns.names[:2]
            if "ORDERING" in table.header:
                found = (
                    (each, [name])
                    for each in tables
                    for name in each.columns.names
                    if name.upper() in names_beside_a_map
                )
                table, names = next(found, (None, []))
                if table is None:
                    raise InputError("it holds a map, not a table by multipole")
            if names[0].upper() in ("L", "ELL", "MULTIPOLE"):
                columns = [column_values(table, name, MAX_ROWS).astype(float) for name in names]
            else:
                values = column_values(table, names[0], MAX_ROWS).astype(float)
                columns = [np.arange(values.size, dtype=float), values]
    else:
        columns = list(read_text_table(path).T)
    if len(columns) < 2 or not columns[0].size:
        raise InputError("it needs a column of l, then a column of values")
    ell, values = columns[:2]
    if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
        raise InputError("its first column must count l in steps of 1 from 0, 1 or 2")
    if (missing := np.flatnonzero(~np.isfinite(values) & (ell >= 2))).size:
        raise InputError(f"it has no finite value at l = {ell[missing[0]]:g}")
    return np.concatenate([np.full(int(ell[0]), values[0]), values])


def read_text_table(path: Path) -> Real:
    """The rows below any title, as far as their first column of words."""
    lines = enumerate(read_at_most(path, MAX_MEGABYTES).decode("utf-8-sig").splitlines(), start=1)
    rows = [(number, cells) for number, line in lines if (cells := _cells(line))]
    if len(rows) > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS} rows")
    start = next((index for index, (_, cells) in enumerate(rows) if all(map(NUMBER.fullmatch, cells[:2]))), None)
    if start is None:
        raise InputError("it holds no rows of numbers with decimal points")
    width = len(list(takewhile(NUMBER.fullmatch, rows[start][1])))
    above = NUMBER.match(rows[start - 1][1][0]) if start else None
    if above and float(above[0]) + 1 == float(rows[start][1][0]):  # a damaged first row is no title
        start -= 1
    for number, cells in rows[start:]:
        if wrong := [cell for cell in cells[:width] if not NUMBER.fullmatch(cell)]:
            raise InputError(f"line {number}: {wrong[0][:30]!r} is not a number with a decimal point")
        if (count := len(list(takewhile(NUMBER.fullmatch, cells)))) != width:
            raise InputError(f"line {number} has {count} numbers, where the first row has {width}")
    return np.array([cells[:width] for _, cells in rows[start:]], float)


def _cells(line: str) -> list[str]:
    """A comma parts columns only where nothing else does. Otherwise it is a decimal comma, which is refused."""
    row = line.partition("#")[0].replace('"', "").strip(" \t,;")
    return re.sub(r";|,\s" if re.search(r"[;\s]", row) else ",", " ", row).split()
