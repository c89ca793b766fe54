"""One column of a HEALPix FITS file."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import healpy
import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.observation import Frame, as_map

FRAMES: dict[str, Frame] = {
    **dict.fromkeys(["G", "GAL", "GALACTIC"], "galactic"),
    **dict.fromkeys(["C", "Q", "CEL", "CELESTIAL", "EQUATORIAL", "ICRS"], "equatorial"),
    **dict.fromkeys(["E", "ECL", "ECLIPTIC"], "ecliptic"),
}


@dataclass(frozen=True)
class MapColumn:
    values: Real
    """In RING order, with NaN where missing."""
    name: str
    unit: str
    frame: Frame | None

    @property
    def is_polarisation(self) -> bool:
        return bool(re.fullmatch(r"[QU]([_\- ]?(STOKES|POL).*)?", self.name.upper()))


@contextmanager
def first_table(path: Path) -> Iterator[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        with fits.open(path, memmap=False) as hdus:
            table = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
            if table is None:
                raise InputError("it holds an image or nothing, not a table")
            try:
                table.data  # noqa: B018  (reads it)
            except (TypeError, ValueError):
                raise InputError("the file is cut short") from None
            yield table


def read_column(
    path: Path,
    field: int | str | None,
    *,
    usual_names: tuple[str, ...] = (),
    ordering: str | None = None,
    fallback_ordering: str | None = None,
) -> MapColumn:
    """With no `field`, a file of several columns must have one of `usual_names`. `ordering` overrides the header."""
    with first_table(path) as table:
        header = table.header
        stated = str(header.get("ORDERING", "")).strip().lower()
        if stated == "nuniq":
            raise InputError("it is a multi-order map; flatten it to one Nside")
        order = ordering or {"ring": "ring", "nest": "nested", "nested": "nested"}.get(stated, fallback_ordering)
        if order is None:
            raise InputError("its header gives no ORDERING; set sky.ordering to ring or nested")
        partial = str(header.get("INDXSCHM", "")).strip().upper() == "EXPLICIT" or header.get("OBJECT") == "PARTIAL"
        column = _choose(list(table.columns)[partial:], field, usual_names)
        values = np.ravel(table.data[column.name])
        if partial:
            values = _fill_sky(np.ravel(table.data.field(0)), values, header.get("NSIDE"))
    values = as_map(values, f"column {column.name}")
    if "NSIDE" in header and int(header["NSIDE"]) != healpy.get_nside(values):
        raise InputError(f"its header says Nside {header['NSIDE']}, but it holds {values.size} pixels")
    frame = str(header.get("COORDSYS", "")).strip().upper()
    if frame not in (*FRAMES, "", "UNKNOWN"):
        raise InputError(f"its COORDSYS, {frame!r}, is not Galactic, equatorial or ecliptic")
    ring = healpy.reorder(values, n2r=True) if order == "nested" else values
    return MapColumn(ring, column.name, (column.unit or "").strip(), FRAMES.get(frame))


def _choose(columns: list[Any], field: int | str | None, usual_names: tuple[str, ...]) -> Any:
    names = [column.name.upper() for column in columns]
    if field is None:
        field = 0 if len(names) == 1 else next((name for name in usual_names if name in names), None)
    if isinstance(field, str) and field.upper() in names:
        return columns[names.index(field.upper())]
    if isinstance(field, int) and field < len(columns):
        return columns[field]
    problem = "say which column to read" if field is None else f"it has no column {field!r}"
    raise InputError(f"{problem}; it has {', '.join(names)}")


def _fill_sky(pixels: np.ndarray, values: np.ndarray, nside: Any) -> Real:
    if nside is None or not 0 < int(nside) <= 8192 or pixels.dtype.kind not in "iu":
        raise InputError("a partial-sky file needs an NSIDE card and a first column of pixel numbers")
    whole = np.full(12 * int(nside) ** 2, np.nan)
    if np.any((pixels < 0) | (pixels >= whole.size)):
        raise InputError(f"its pixel numbers do not fit Nside {nside}")
    whole[pixels] = values
    return whole
