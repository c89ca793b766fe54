"""One column of a HEALPix FITS file."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.geometry import nested_to_ring
from pycore.sky.observation import MAX_NSIDE, Frame, as_map

FRAMES: dict[str, Frame] = {
    **dict.fromkeys(["G", "GAL", "GALACTIC"], "galactic"),
    **dict.fromkeys(["C", "Q", "CEL", "CELESTIAL", "EQUATORIAL", "ICRS"], "equatorial"),
    **dict.fromkeys(["E", "ECL", "ECLIPTIC"], "ecliptic"),
}
MAX_ROW_BYTES_PER_PIXEL = 256


@dataclass(frozen=True)
class MapColumn:
    values: Real
    """In RING order, with NaN where missing."""
    name: str
    unit: str
    frame: Frame | None
    ordering: str
    """The file's."""

    @property
    def is_polarisation(self) -> bool:
        return bool(re.fullmatch(r"[QU]([_\- ]?(STOKES|POL).*)?", self.name.upper()))


@contextmanager
def open_tables(path: Path) -> Iterator[tuple[Any, Iterator[Any]]]:
    """The primary header, and the tables. Their data stay on the disk until they are used."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        try:
            with fits.open(path) as hdus:
                yield hdus[0].header, (hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU))
        except (fits.VerifyError, KeyError, TypeError, AssertionError, zlib.error) as error:
            raise InputError(f"it is not a valid FITS file ({error})") from None


def first_table(tables: Iterator[Any]) -> Any:
    if (table := next(tables, None)) is None:
        raise InputError("it holds an image or nothing, not a table")
    return table


def column_values(table: Any, name: str, most: int) -> np.ndarray:
    """As the file holds them. The header alone shows whether there are more than `most`."""
    dtype, rows = table.columns[name].dtype, table.header["NAXIS2"]
    if rows * int(np.prod(dtype.shape)) > most or rows * table.header["NAXIS1"] > most * MAX_ROW_BYTES_PER_PIXEL:
        raise InputError(f"column {name} is past the limit of {most} values")
    try:
        values = table.data[name]
    except (TypeError, ValueError, EOFError):
        raise InputError("the file is cut short") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"column {name} does not hold real numbers")
    return np.ravel(values)


def read_column(
    path: Path,
    field: int | str | None,
    *,
    usual_names: tuple[str, ...] = (),
    ordering: str | None = None,
    fallback_ordering: str | None = None,
) -> MapColumn:
    """With no `field`, a file of several columns must have one of `usual_names`. `ordering` overrides the header."""
    with open_tables(path) as (primary, tables):
        table = first_table(tables)

        def card(*keys: str) -> str:
            """WMAP puts some cards in the primary header."""
            found = (header[key] for header in (table.header, primary) for key in keys if key in header)
            return str(next(found, "")).strip().upper()

        if card("ORDERING") == "NUNIQ":
            raise InputError("it is a multi-order map; flatten it to one Nside")
        if (nside := int(float(card("NSIDE") or 0))) > MAX_NSIDE:
            raise InputError(f"its Nside, {nside}, is past the limit of {MAX_NSIDE}")
        partial = card("INDXSCHM") == "EXPLICIT" or card("OBJECT") == "PARTIAL"
        column = _choose(table, list(table.columns)[partial:], field, usual_names)
        values = _values(table, column.name)
        if partial:
            values = _fill_sky(_values(table, table.columns[0].name), values, nside)
        if nside and values.size != 12 * nside**2:
            raise InputError(f"its header says Nside {nside}, but it holds {values.size} pixels: it may be cut short")
        values = as_map(values, f"column {column.name}")
        order = ordering or {"RING": "ring", "NEST": "nested", "NESTED": "nested"}.get(
            card("ORDERING"), fallback_ordering
        )
        frame = card("COORDSYS", "SKYCOORD")
    if order is None:
        raise InputError("its header gives no ORDERING; set sky.ordering to ring or nested")
    if frame not in (*FRAMES, "", "UNKNOWN"):
        raise InputError(f"its COORDSYS, {frame!r}, is not Galactic, equatorial or ecliptic")
    ring = nested_to_ring(values) if order == "nested" else values
    return MapColumn(ring, column.name, (column.unit or "").strip(), FRAMES.get(frame), order)


def _values(table: Any, name: str) -> np.ndarray:
    return column_values(table, name, 12 * MAX_NSIDE**2)


def _choose(table: Any, columns: list[Any], field: int | str | None, usual_names: tuple[str, ...]) -> Any:
    names = [str(column.name).upper() for column in columns]
    if field is None:
        usual = [name for name in usual_names if name in names]
        if len(usual) > 1:  # WMAP's masks are in one of two columns, and the other is filler
            usual = [name for name in usual if np.ptp(_values(table, columns[names.index(name)].name) * 1.0)] or usual
        field = 0 if len(names) == 1 else next(iter(usual), None)
    if isinstance(field, str) and field.upper() in names:
        return columns[names.index(field.upper())]
    if isinstance(field, int) and field < len(columns):
        return columns[field]
    problem = "say which column to read" if field is None else f"it has no column {field!r}"
    raise InputError(f"{problem}; it has {', '.join(names)}")


def _fill_sky(pixels: np.ndarray, values: np.ndarray, nside: int) -> Real:
    if nside <= 0 or pixels.dtype.kind not in "iu":
        raise InputError("a partial-sky file needs an NSIDE card and a first column of pixel numbers")
    whole = np.full(12 * nside**2, np.nan)
    if np.any((pixels < 0) | (pixels >= whole.size)):
        raise InputError(f"its pixel numbers do not fit Nside {nside}")
    whole[pixels] = values
    return whole
