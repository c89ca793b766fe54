"""The tables of a FITS file, their header cards, and the choice of one column."""

import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from pycore.arrays import Real
from pycore.errors import InputError

# A table may hold so many bytes, in all its columns, for each value that is allowed in one.
MAX_ROW_BYTES_PER_VALUE = 256
# A marker in a header has the digits of its text, and one in a column may have those of a float32.
MARKER_PRECISION = 2e-7
# What a card holds when it says nothing.
SILENT = ("", "UNKNOWN", "NONE", "N/A")
POLARISATION = re.compile(r"[QU]([_\- ]?(STOKES|POL).*)?|STOKES[_\- ]?[QU]")
# What astropy raises for a damaged file.
FITS_ERRORS = (OSError, fits.VerifyError, KeyError, TypeError, AssertionError, zlib.error)
# So many of the first bytes of a file that is not FITS are shown.
SHOWN_BYTES = 24
NUMPY_OPENING = b"\x93NUMPY"
# Plain, and packed by gzip.
FITS_OPENINGS = (b"SIMPLE", b"\x1f\x8b")


@dataclass(frozen=True)
class Table:
    """One table of an open file. Its data stay on the disk until they are used.

    Attributes
    ----------
    hdu : BinTableHDU or TableHDU
        astropy's.
    primary_header : Header
        The file's.
    number : int
        Its place in the file, where the primary header is 0.
    """

    hdu: Any
    primary_header: Any
    number: int

    @property
    def name(self) -> str:
        """In capitals, or nothing."""
        return str(self.hdu.name).upper()

    @property
    def column_names(self) -> list[str]:
        """In capitals."""
        return [str(name).upper() for name in self.hdu.columns.names]

    def column(self, name: str) -> Any:
        """astropy's description of a column."""
        return self.hdu.columns[self.column_names.index(name)]

    def size(self, name: str) -> int:
        """The number of values in a column, whose rows may each hold many."""
        return self.hdu.header["NAXIS2"] * int(np.prod(self.column(name).dtype.shape))

    def cards(self, *keys: str) -> list[str]:
        """The text of those of these cards that say something.

        The table's own come first. WMAP puts some in the primary header.
        """
        headers = [self.hdu.header, self.primary_header]
        texts = [str(header[key]).strip() for header in headers for key in keys if key in header]
        return [text for text in texts if text.upper() not in SILENT]

    def card(self, *keys: str) -> str:
        """The first of `cards`, or nothing."""
        return next(iter(self.cards(*keys)), "")

    def unit(self, name: str) -> str:
        """A column's own unit, or nothing."""
        own = str(self.column(name).unit or "").strip()
        return "" if own.upper() in SILENT else own

    def values(self, name: str, most: int) -> np.ndarray:
        """A column as the file holds it. The header alone shows if it has more than `most`."""
        header = self.hdu.header
        table_bytes = header["NAXIS2"] * header["NAXIS1"]
        if self.size(name) > most or table_bytes > most * MAX_ROW_BYTES_PER_VALUE:
            raise InputError(f"column {name} is past the limit of {most} values")

        try:
            values = self.hdu.data.field(self.column_names.index(name))
        except (TypeError, ValueError, EOFError):
            raise InputError("the file is cut short") from None
        if values.dtype.kind not in "biuf":
            raise InputError(f"column {name} does not hold real numbers")
        return np.ravel(values)

    def blank_missing(self, name: str, values: Real) -> None:
        """Writes NaN over the column's values that the headers say stand for missing data."""
        column = self.column(name)
        markers = [float(text) for text in self.cards("BAD_DATA", "BADDATA")]
        nulls = [float(text) for text in self.cards("BLANK")]
        if isinstance(column.null, int):
            nulls.append(column.null)
        markers += [null * (column.bscale or 1) + (column.bzero or 0) for null in nulls]

        for marker in markers:
            margin = MARKER_PRECISION * abs(marker)
            values[(values >= marker - margin) & (values <= marker + margin)] = np.nan


@contextmanager
def open_tables(path: Path) -> Iterator[list[Table]]:
    """The tables of a FITS file, of which there is at least one."""
    with path.open("rb") as file:
        opening = file.read(SHOWN_BYTES)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        try:
            with fits.open(path) as hdus:
                yield _tables(hdus)
        except FITS_ERRORS as error:
            raise InputError(_why_unreadable(opening, error)) from None


def _tables(hdus: fits.HDUList) -> list[Table]:
    tables = [
        Table(hdu, hdus[0].header, number)
        for number, hdu in enumerate(hdus)
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and len(hdu.columns)
    ]
    if not tables:
        raise InputError("it holds an image or nothing, not a table such as healpy writes")
    return tables


def _why_unreadable(opening: bytes, error: Exception) -> str:
    if opening.startswith(NUMPY_OPENING):
        return "it is a NumPy array, not a FITS file: save it with healpy.write_map"
    if opening.startswith(FITS_OPENINGS):
        one_line = " ".join(str(error).split())
        return f"it is not a valid FITS file ({one_line})"
    return f"it is not a FITS file: it begins with {opening.decode('latin-1')!a}"


def named_table(
    tables: Sequence[Table], field: int | str | None
) -> tuple[Table | None, int | str | None]:
    """The table and the column of a field TABLE or TABLE/COLUMN. Each part is a name or a number.

    A field that names no table comes back whole, after None.
    """
    if not isinstance(field, str) or any(field.upper() in table.column_names for table in tables):
        return None, field

    wanted, slash, column = field.upper().partition("/")
    found = [
        table for table in tables if wanted == table.name or (slash and wanted == str(table.number))
    ]
    if len(found) != 1:
        return None, field
    if column.isdigit():
        return found[0], int(column)
    return found[0], column or None


def require_no_rival(chosen: Table, tables: Sequence[Table], key: str) -> None:
    """Refuse to choose between tables with the same columns, such as one for each frequency."""
    alike = [table for table in tables if table.column_names == chosen.column_names]
    temperatures = [table for table in alike if not POLARISATION.fullmatch(table.name)]
    if len(temperatures) > 1:
        raise InputError(f"it holds several tables; set {key} to one of {listing(alike)}")


def listing(tables: Sequence[Table]) -> str:
    """The fields that a user can choose, as they are to be typed."""
    if len(tables) == 1:
        return ", ".join(tables[0].column_names)

    names = [table.name for table in tables]
    fields = []
    for table in tables:
        has_own_name = table.name and names.count(table.name) == 1
        label = table.name if has_own_name else table.number
        fields += [f"{label}/{column}" for column in table.column_names]
    return ", ".join(fields)
