"""One column of values by multipole, from a text or FITS table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.inputs.fits_tables import Table, listing, named_table, open_tables
from pycore.inputs.text_tables import MAX_ROWS, column_names, read_titled_table

FITS_SUFFIXES = {".fits", ".fit", ".fts"}
MULTIPOLE_COLUMNS = ("L", "ELL", "ELLS", "MULTIPOLE", "ℓ")
MIN_TEXT_ROWS = 4


class Wanted(NamedTuple):
    """What a file is read for.

    Attributes
    ----------
    usual_names : tuple of str
        The names of the columns that are read if the user chooses none.
    key : str
        The setting that chooses a column.
    alternative : str
        The advice if the file has nothing of the kind.
    """

    usual_names: tuple[str, ...]
    key: str
    alternative: str


class Series(NamedTuple):
    """Values by multipole.

    Attributes
    ----------
    values : ndarray
        From ℓ = 0, and finite from ℓ = 2.
    name : str
        The column's, in capitals; or the whole title, if that does not name each column.
    has_multipoles : bool
        False if the values were only counted from ℓ = 0.
    header : str
        The lines above a text table, or a FITS column's name with its unit in brackets.
    """

    values: Real
    name: str
    has_multipoles: bool
    header: str


class _Column(NamedTuple):
    """As the file holds it."""

    values: Real
    name: str
    multipoles: Real | None
    header: str


def is_fits(path: Path) -> bool:
    """By its name, which may also end as that of a packed file does."""
    return any(suffix.lower() in FITS_SUFFIXES for suffix in path.suffixes)


def read_series(path: Path, field: int | str | None, wanted: Wanted) -> Series:
    """The column that `field` names or numbers, or else the likeliest one."""
    read = _fits_column if is_fits(path) else _text_column
    values, name, ell, header = read(path, field, wanted)

    if ell is not None:
        if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
            raise InputError(
                "its column of l must count in steps of 1 from 0, 1 or 2: "
                "if the table is binned or starts later, interpolate it to every l"
            )
        values = np.concatenate([np.zeros(int(ell[0])), values])

    missing = np.flatnonzero(~np.isfinite(values[2:]))
    if missing.size:
        raise InputError(f"it has no finite value at l = {missing[0] + 2}")
    return Series(values, name, has_multipoles=ell is not None, header=header)


def _text_column(path: Path, field: int | str | None, wanted: Wanted) -> _Column:
    rows, title, header = read_titled_table(path)
    if len(rows) < MIN_TEXT_ROWS:
        raise InputError(f"it has only {len(rows)} rows, and needs one for each multipole")
    columns = list(rows.T)
    names = column_names(title)
    if len(names) != len(columns):
        names = [title.upper()] * len(columns)

    multipoles = None
    place = _place_of_multipoles(rows, names)
    if place is not None:
        multipoles = columns.pop(place)
        del names[place]

    index = _column_index(names, field, wanted.usual_names)
    if index is not None:
        return _Column(columns[index], names[index], multipoles, header)
    if field is None:
        raise InputError("it has no column of values beside l")
    raise InputError(f"it has no column {field!r}; set {wanted.key} to a title, or a number from 0")


def _place_of_multipoles(rows: Real, names: list[str]) -> int | None:
    for index, name in enumerate(names):
        if name in MULTIPOLE_COLUMNS:
            return index
    starts_as_values = rows[1, 0] <= rows[0, 0] <= 1  # as a spectrum or a beam does at ℓ = 0
    return 0 if len(names) > 1 and not starts_as_values else None


def _fits_column(path: Path, field: int | str | None, wanted: Wanted) -> _Column:
    with open_tables(path) as tables:
        table, field = _choose_table(tables, field, wanted)
        names = [name for name in table.column_names if name not in MULTIPOLE_COLUMNS]
        index = _column_index(names, field, wanted.usual_names)
        if index is None:
            raise InputError(
                f"it has no column {field!r}; set {wanted.key} to one of {listing(tables)}"
            )

        name = names[index]
        values = table.values(name, MAX_ROWS).astype(float)
        if not values.any():
            raise InputError(f"its column {name} is empty; {wanted.alternative}")
        table.blank_missing(name, values)

        counting = [each for each in table.column_names if each in MULTIPOLE_COLUMNS]
        multipoles = table.values(counting[0], MAX_ROWS).astype(float) if counting else None
        return _Column(values, name, multipoles, header=f"{name} [{table.unit(name)}]")


def _choose_table(
    all_tables: list[Table], field: int | str | None, wanted: Wanted
) -> tuple[Table, int | str | None]:
    """The table, and what is left of the field, which chooses among its columns."""
    tables = [table for table in all_tables if "ORDERING" not in table.hdu.header]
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
