"""Spectra and beams, from text or FITS."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.inputs.fits_tables import Table, listing, named_table, open_tables
from pycore.inputs.text_tables import MAX_ROWS, column_names, read_titled_table
from pycore.sky.beams import normalised_beam
from pycore.sky.observation import T_CMB_UK
from pycore.sky.spectrum import BUILTIN_SPECTRA, builtin_spectrum, cl_from_dl

FITS_SUFFIXES = {".fits", ".fit", ".fts"}
MULTIPOLE_COLUMNS = ("L", "ELL", "ELLS", "MULTIPOLE", "ℓ")
# TT_2_TT is Planck's name for B_ℓ². W_ℓ is the square for some authors, and B_ℓ itself for others.
SQUARED_BEAM = re.compile(r"(B_?(L|ELL)?|BEAM|B\(L\))(\^2|\*\*2|²|_?SQ(UARED)?)|B_?L_?2|TT_2_TT")
PERHAPS_SQUARED = re.compile(rf"\b({SQUARED_BEAM.pattern}|W_?(L|ELL)|W\(L\)|SQUARED)(?!\w)")

# µK in the units of a spectrum: µK², mK², K², or none for (ΔT/T)².
SPECTRUM_UNITS = (1.0, 1e3, 1e6, T_CMB_UK)
JUDGED_MULTIPOLES, LEVEL_FACTOR = slice(10, 60), 5.0
MIN_SPECTRUM_LMAX = 16


class Wanted(NamedTuple):
    """What a file is read for."""

    usual_names: tuple[str, ...]
    key: str
    """The setting that chooses a column."""
    alternative: str
    """The advice if the file has nothing of the kind."""


SPECTRUM = Wanted(
    ("TT", "TEMPERATURE", "CL_TT", "DL_TT", "CLTT", "DLTT"),
    "sky.spectrum_field",
    "name a built-in spectrum",
)
# Planck's CMB maps carry their beam in a second table, under one of the first two names.
BEAM = Wanted(
    ("INT_BEAM", "BEAMWINDOW", "TT_2_TT"), "sky.beam.field", "give the beam as sky.beam.fwhm_arcmin"
)


class Series(NamedTuple):
    values: Real
    """From ℓ = 0."""
    name: str
    """The column's, in capitals; or the whole title, if that does not name each column."""
    has_multipoles: bool
    """False if the values were only counted from ℓ = 0."""


def read_spectrum(path: Path, field: int | str | None = None) -> Real:
    """C_ℓ in µK². The level shows whether the file holds C_ℓ or D_ℓ, and in which unit: these lie far apart."""
    with reading(path, "the spectrum"):
        if not path.suffix and not path.exists():
            raise InputError(
                f"there is no such file, and the built-in spectra are {', '.join(BUILTIN_SPECTRA)}"
            )
        values, _, has_multipoles = _read_series(path, field, SPECTRUM)
        if values.size <= MIN_SPECTRUM_LMAX:
            raise InputError(f"it ends at l = {values.size - 1}")
        # A model has no dipole, and a map's is removed or else far above its quadrupole.
        if not has_multipoles and 0.2 * values[2:5].mean() < values[1] < 20 * values[2:5].mean():
            raise InputError(
                "it has no column of l, and seems to start at l = 2, not at l = 0: "
                "add that column, or make its first two rows zeros for l = 0 and 1"
            )
        values[:2] = 0.0
        return _in_microkelvin(values)


def _in_microkelvin(values: Real) -> Real:
    usual = builtin_spectrum("planck2018")[: values.size][JUDGED_MULTIPOLES]
    with np.errstate(all="ignore"):
        readings = [cl * unit**2 for cl in (cl_from_dl(values), values) for unit in SPECTRUM_UNITS]
        misses = [np.abs(np.log(np.maximum(cl[JUDGED_MULTIPOLES] / usual, 0.0))) for cl in readings]
    nearest = int(np.argmin(np.mean(misses, axis=1)))
    if misses[nearest].max() > np.log(LEVEL_FACTOR):
        raise InputError(
            f"its values at l = 10 to 60 are not within a factor {LEVEL_FACTOR:g} of the CMB's TT spectrum, "
            "as D_l or as C_l, in uK^2, mK^2, K^2 or dimensionless"
        )
    return readings[nearest]


def read_beam(path: Path, field: int | str | None = None) -> Real:
    """B_ℓ from ℓ = 0, also from a column that is named as its square."""
    with reading(path, "the beam"):
        values, name, _ = _read_series(path, field, BEAM)
        if SQUARED_BEAM.fullmatch(name):
            values = np.sqrt(np.maximum(values, 0.0))
        elif PERHAPS_SQUARED.search(name):
            raise InputError(
                f"its title, {name.strip('# ')!r:.60}, leaves open whether it holds B_l or its square: "
                "name the column B_l or B_l^2"
            )
        return normalised_beam(values)


def read_text_table(path: Path) -> Real:
    """The rows of numbers, without their title."""
    return read_titled_table(path)[0]


def _read_series(path: Path, field: int | str | None, wanted: Wanted) -> Series:
    is_fits = FITS_SUFFIXES & {suffix.lower() for suffix in path.suffixes}
    ell, values, name = (_fits_columns if is_fits else _text_columns)(path, field, wanted)
    if ell is not None:
        if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
            raise InputError("its column of l must count in steps of 1 from 0, 1 or 2")
        values = np.concatenate([np.zeros(int(ell[0])), values])
    if (missing := np.flatnonzero(~np.isfinite(values[2:]))).size:
        raise InputError(f"it has no finite value at l = {missing[0] + 2}")
    return Series(values, name, ell is not None)


def _text_columns(
    path: Path, field: int | str | None, wanted: Wanted
) -> tuple[Real | None, Real, str]:
    """The multipoles, if it has them; the values; and their name."""
    rows, title = read_titled_table(path)
    if len(rows) < 4:
        raise InputError(f"it has only {len(rows)} rows, and needs one for each multipole")
    columns, names = list(rows.T), column_names(title)
    if len(names) != len(columns):
        names = [title.upper()] * len(columns)

    ell = None
    starts_as_values = rows[1, 0] <= rows[0, 0] <= 1  # as a spectrum or a beam does at ℓ = 0
    titled = [index for index, name in enumerate(names) if name in MULTIPOLE_COLUMNS]
    if titled or (len(columns) > 1 and not starts_as_values):
        place = titled[0] if titled else 0
        ell = columns.pop(place)
        del names[place]
    index = _column_index(names, field, wanted.usual_names)
    if index is None:
        advice = (
            "of values beside l"
            if field is None
            else f"{field!r}; set {wanted.key} to a title, or a number from 0"
        )
        raise InputError(f"it has no column {advice}")
    return ell, columns[index], names[index]


def _fits_columns(
    path: Path, field: int | str | None, wanted: Wanted
) -> tuple[Real | None, Real, str]:
    """The multipoles, if it has them; the values; and their name."""
    with open_tables(path) as everything:
        table, field = _choose_table(everything, field, wanted)
        names = [name for name in table.column_names if name not in MULTIPOLE_COLUMNS]
        index = _column_index(names, field, wanted.usual_names)
        if index is None:
            raise InputError(
                f"it has no column {field!r}; set {wanted.key} to one of {listing(everything)}"
            )
        values = table.values(names[index], MAX_ROWS).astype(float)
        if not values.any():
            raise InputError(f"its column {names[index]} is empty; {wanted.alternative}")
        table.blank_missing(names[index], values)
        counted = [
            table.values(name, MAX_ROWS) for name in table.column_names if name in MULTIPOLE_COLUMNS
        ]
        return counted[0].astype(float) if counted else None, values, names[index]


def _choose_table(
    everything: list[Table], field: int | str | None, wanted: Wanted
) -> tuple[Table, int | str | None]:
    """And what is left of the field, which chooses among its columns."""
    tables = [table for table in everything if "ORDERING" not in table.hdu.header]
    if not tables:
        raise InputError(f"it holds a map, not a table by multipole; {wanted.alternative}")
    named, field = named_table(tables, field)
    if named:
        return named, field
    names = {field.upper()} if isinstance(field, str) else set(wanted.usual_names)
    found = [table for table in tables if names & set(table.column_names)] or tables
    if len(found) > 1:
        raise InputError(f"it holds several tables; set {wanted.key} to one of {listing(tables)}")
    return found[0], field


def _column_index(
    names: list[str], field: int | str | None, usual_names: tuple[str, ...]
) -> int | None:
    """With no field: the first column with a usual name, or else the first of all."""
    if isinstance(field, str):
        return names.index(field.upper()) if field.upper() in names else None
    if field is None:
        field = next((index for index, name in enumerate(names) if name in usual_names), 0)
    return field if field < len(names) else None
