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

MAX_ROW_BYTES_PER_VALUE = 256
# A marker in a header has the digits of its text, and one in a column may have those of a float32.
MARKER_PRECISION = 2e-7
SILENT = ("", "UNKNOWN", "NONE", "N/A")
POLARISATION = re.compile(r"[QU]([_\- ]?(STOKES|POL).*)?|STOKES[_\- ]?[QU]")


@dataclass(frozen=True)
class Table:
    """Its data stay on the disk until they are used."""

    hdu: Any
    primary_header: Any
    number: int
    """Its place in the file, where the primary header is 0."""

    @property
    def name(self) -> str:
        return str(self.hdu.name).upper()

    @property
    def column_names(self) -> list[str]:
        return [str(name).upper() for name in self.hdu.columns.names]

    def column(self, name: str) -> Any:
        return self.hdu.columns[self.column_names.index(name)]

    def size(self, name: str) -> int:
        return self.hdu.header["NAXIS2"] * int(np.prod(self.column(name).dtype.shape))

    def cards(self, *keys: str) -> list[str]:
        """Those that say something, the table's own first. WMAP puts some in the primary header."""
        found = [
            header[key]
            for header in (self.hdu.header, self.primary_header)
            for key in keys
            if key in header
        ]
        return [text for value in found if (text := str(value).strip()).upper() not in SILENT]

    def card(self, *keys: str) -> str:
        return next(iter(self.cards(*keys)), "")

    def unit(self, name: str) -> str:
        own = str(self.column(name).unit or "").strip()
        return "" if own.upper() in SILENT else own

    def values(self, name: str, most: int) -> np.ndarray:
        """As the file holds them. The header alone shows whether there are more than `most`."""
        header = self.hdu.header
        if (
            self.size(name) > most
            or header["NAXIS2"] * header["NAXIS1"] > most * MAX_ROW_BYTES_PER_VALUE
        ):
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
    """There is at least one."""
    with path.open("rb") as file:
        opening = file.read(24)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        try:
            with fits.open(path) as hdus:
                tables = [
                    Table(hdu, hdus[0].header, number)
                    for number, hdu in enumerate(hdus)
                    if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and len(hdu.columns)
                ]
                if not tables:
                    raise InputError(
                        "it holds an image or nothing, not a table such as healpy writes"
                    )
                yield tables
        except (
            OSError,
            fits.VerifyError,
            KeyError,
            TypeError,
            AssertionError,
            zlib.error,
        ) as error:
            if opening.startswith(b"\x93NUMPY"):
                raise InputError(
                    "it is a NumPy array, not a FITS file: save it with healpy.write_map"
                ) from None
            if opening.startswith((b"SIMPLE", b"\x1f\x8b")):
                raise InputError(
                    f"it is not a valid FITS file ({' '.join(str(error).split())})"
                ) from None
            raise InputError(
                f"it is not a FITS file: it begins with {opening.decode('latin-1')!a}"
            ) from None


def named_table(
    tables: Sequence[Table], field: int | str | None
) -> tuple[Table | None, int | str | None]:
    """Splits a field of the form TABLE or TABLE/COLUMN. Each part is a name or a number."""
    if not isinstance(field, str) or any(field.upper() in table.column_names for table in tables):
        return None, field
    wanted, slash, column = field.upper().partition("/")
    found = [
        table for table in tables if wanted == table.name or (slash and wanted == str(table.number))
    ]
    if len(found) != 1:
        return None, field
    return found[0], int(column) if column.isdigit() else column or None


def require_no_rival(chosen: Table, tables: Sequence[Table], key: str) -> None:
    """Tables with the same columns are alternatives, such as one for each frequency, and none is the default."""
    alike = [each for each in tables if each.column_names == chosen.column_names]
    if len([each for each in alike if not POLARISATION.fullmatch(each.name)]) > 1:
        raise InputError(f"it holds several tables; set {key} to one of {listing(alike)}")


def listing(tables: Sequence[Table]) -> str:
    """The fields that a user can choose, as they are to be typed."""
    if len(tables) == 1:
        return ", ".join(tables[0].column_names)
    names = [table.name for table in tables]
    labels = [
        table.name if table.name and names.count(table.name) == 1 else table.number
        for table in tables
    ]
    return ", ".join(
        f"{label}/{column}"
        for label, table in zip(labels, tables, strict=True)
        for column in table.column_names
    )
