"""One column of a HEALPix FITS file."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.inputs.fits_tables import (
    POLARISATION,
    Table,
    listing,
    named_table,
    open_tables,
    require_no_rival,
)
from pycore.sky.geometry import nested_to_ring
from pycore.sky.pixels import MAX_NSIDE, as_map, require_healpix_shape
from pycore.sky.spellings import Frame, Ordering, frame_named, ordering_named

MAX_PIXELS = 12 * MAX_NSIDE**2
FRAME_CARDS = ("COORDSYS", "SKYCOORD", "COORD", "COORDS", "FRAME")
UNIT_CARDS = ("BUNIT", "TUNIT", "UNIT", "UNITS")
PIXEL_NUMBERS = ("PIXEL", "PIXELS", "PIX", "IPIX", "HPIX")


@dataclass(frozen=True)
class MapHeader:
    """What the headers say of a map.

    Attributes
    ----------
    nside : int
        Its HEALPix resolution.
    name : str
        The column's, in capitals.
    unit : str
        As the headers spell it, or nothing.
    frame_cards : str
        What they say of the frame, or nothing.
    ordering : {"ring", "nested"}
        The file's.
    is_polarisation : bool
        Whether the column or its table is named as Stokes Q or U.
    """

    nside: int
    name: str
    unit: str
    frame_cards: str
    ordering: Ordering
    is_polarisation: bool

    def frame(self, key: str) -> Frame | None:
        """None if the headers are silent. `key` is the setting that serves if they are unclear."""
        frame = frame_named(self.frame_cards)
        if self.frame_cards and frame is None:
            raise InputError(
                f"its header gives the frame as {self.frame_cards!r}; "
                f"set {key} to galactic, equatorial or ecliptic"
            )
        return frame


@dataclass(frozen=True)
class MapColumn(MapHeader):
    """A map, and what the headers say of it.

    Attributes
    ----------
    values : ndarray
        In RING order and the file's unit, with NaN where missing.
    """

    values: Real


class _Choice(NamedTuple):
    table: Table
    name: str


def read_column(
    path: Path,
    field: int | str | None,
    *,
    key: str = "sky.field",
    usual_names: tuple[str, ...] = (),
    ordering: Ordering | None = None,
    fallback_ordering: Ordering | None = None,
    ordering_key: str = "sky.ordering",
) -> MapColumn:
    """Read one map from a file.

    Parameters
    ----------
    path : Path
        A HEALPix FITS file, whole or partial.
    field : int, str or None
        The column, as the user chose it.
    key : str
        The setting that gave `field`, for messages.
    usual_names : tuple of str
        With no `field`, a file of several columns must have one of these.
    ordering : {"ring", "nested"}, optional
        Overrides the header.
    fallback_ordering : {"ring", "nested"}, optional
        Stands in for a silent header.
    ordering_key : str
        The setting that gives those, for messages.
    """
    with open_tables(path) as tables:
        table, name = _choose(_maps_among(tables), field, usual_names, key)
        values = _whole_sky(table, name)

        order = ordering or _own_ordering(table, fallback_ordering, ordering_key)
        # The file's own numbers are the shortest, and so the quickest to reorder.
        pixels = as_map(nested_to_ring(values) if order == "nested" else values, f"column {name}")
        table.blank_missing(name, pixels)
        header = _header(table, name, healpy.npix2nside(pixels.size), order)
        return MapColumn(values=pixels, **vars(header))


def read_header(
    path: Path,
    field: int | str | None,
    *,
    key: str,
    ordering: Ordering | None,
    fallback_ordering: Ordering | None,
    ordering_key: str,
) -> MapHeader:
    """As `read_column`, without the pixels. Of a file that is not packed, it reads next to none."""
    with open_tables(path) as tables:
        table, name = _choose(_maps_among(tables), field, (), key)
        size = table.size(name)
        nside = int(float(table.card("NSIDE") or np.sqrt(size / 12)))
        is_whole = size == 12 * nside**2 and healpy.isnsideok(nside, nest=True)
        if _is_partial(table) or not is_whole or nside > MAX_NSIDE:
            nside = healpy.npix2nside(_whole_sky(table, name).size)
        elif _is_cut_short(path, table):
            raise InputError("the file is cut short")
        order = ordering or _own_ordering(table, fallback_ordering, ordering_key)
        return _header(table, name, nside, order)


def _is_cut_short(path: Path, table: Table) -> bool:
    """The size of a packed file does not tell."""
    place = table.hdu.fileinfo()
    end = place["datLoc"] + table.hdu.size
    return place["file"].compression is None and path.stat().st_size < end


def _maps_among(tables: list[Table]) -> list[Table]:
    return [table for table in tables if _is_map(table)] or tables[:1]


def _own_ordering(table: Table, fallback: Ordering | None, key: str) -> Ordering:
    ordering = ordering_named(table.card("ORDERING")) or fallback
    if ordering is None:
        raise InputError(f"its header gives no ORDERING; set {key} to ring or nested")
    return ordering


def _header(table: Table, name: str, nside: int, ordering: Ordering) -> MapHeader:
    return MapHeader(
        nside=nside,
        name=name,
        unit=_unit(table, name),
        frame_cards=" and ".join(dict.fromkeys(table.cards(*FRAME_CARDS))),
        ordering=ordering,
        is_polarisation=any(POLARISATION.fullmatch(each) for each in (name, table.name)),
    )


def _is_map(table: Table) -> bool:
    size = table.size(table.column_names[0])
    return "ORDERING" in table.hdu.header or bool(size and healpy.isnpixok(size))


def _is_partial(table: Table) -> bool:
    """Whether the first column numbers the pixels.

    Some programs mark a whole sky as EXPLICIT, with no such column.
    """
    first, *others = table.column_names
    is_explicit = table.card("INDXSCHM").upper() == "EXPLICIT"
    is_marked = is_explicit or table.card("OBJECT").upper() == "PARTIAL"
    holds_integers = table.column(first).dtype.base.kind in "iu"
    return bool(others) and (first in PIXEL_NUMBERS or (is_marked and holds_integers))


def _map_columns(table: Table) -> list[str]:
    if table.card("ORDERING").upper() == "NUNIQ":
        raise InputError("it is a multi-order map; flatten it to one Nside")
    if {"INDEX", "REAL", "IMAG"} <= {name.partition("=")[0] for name in table.column_names}:
        raise InputError(
            "it holds harmonic coefficients a_lm, not a map: make one with healpy.alm2map"
        )
    return table.column_names[1:] if _is_partial(table) else table.column_names


def _choose(
    tables: list[Table], field: int | str | None, usual_names: tuple[str, ...], key: str
) -> _Choice:
    named, column = named_table(tables, field)
    searched = [named] if named else tables
    choices = [_Choice(table, name) for table in searched for name in _map_columns(table)]

    if isinstance(column, str):
        found = [choice for choice in choices if choice.name == column.upper()]
    elif column is None and usual_names and len(choices) > 1:
        found = _usual_choices(choices, usual_names)
    else:
        in_first_table = [choice for choice in choices if choice.table is searched[0]]
        found = in_first_table[column or 0 :]

    if not found:
        problem = "it has several columns" if column is None else f"it has no column {field!r}"
        raise InputError(f"{problem}; set {key} to one of {listing(tables)}")
    require_no_rival(found[0].table, searched, key)
    return found[0]


def _usual_choices(choices: list[_Choice], usual_names: tuple[str, ...]) -> list[_Choice]:
    """The likeliest first."""
    found = [choice for usual in usual_names for choice in choices if choice.name == usual]
    if len(found) <= 1:
        return found
    # WMAP's masks are in one of two columns, and the other is filler.
    return [choice for choice in found if not _is_constant(choice)] or found


def _is_constant(choice: _Choice) -> bool:
    values = choice.table.values(choice.name, MAX_PIXELS)
    return bool(values.min() == values.max())


def _whole_sky(table: Table, name: str) -> np.ndarray:
    """A column as a whole map in the file's order, with NaN for the pixels that it leaves out."""
    nside = int(float(table.card("NSIDE") or 0))
    if nside > MAX_NSIDE:
        raise InputError(f"its Nside, {nside}, is past the limit of {MAX_NSIDE}")

    values = table.values(name, MAX_PIXELS)
    if _is_partial(table):
        pixel_numbers = table.values(table.column_names[0], MAX_PIXELS)
        values = _fill_sky(pixel_numbers, values, nside)
    if nside and values.size != 12 * nside**2:
        raise InputError(
            f"its header says Nside {nside}, but it holds {values.size} pixels: it may be cut short"
        )

    require_healpix_shape(values, f"column {name}")
    return values


def _fill_sky(numbers: np.ndarray, values: np.ndarray, nside: int) -> Real:
    if nside <= 0 or numbers.size != values.size or np.any(numbers != np.round(numbers)):
        raise InputError(
            "a partial-sky file needs an NSIDE card and a first column of pixel numbers"
        )
    whole = np.full(12 * nside**2, np.nan)
    if np.any((numbers < 0) | (numbers >= whole.size)):
        raise InputError(f"its pixel numbers do not fit Nside {nside}")

    pixels = numbers.astype(np.intp)
    is_listed = np.zeros(whole.size, bool)
    is_listed[pixels] = True
    if is_listed.sum() < pixels.size:
        raise InputError("its first column lists some pixels twice")
    whole[pixels] = values
    return whole


def _unit(table: Table, name: str) -> str:
    unit = table.unit(name)
    # A card for the whole file speaks only of the first column: the others hold hits or variances.
    if not unit and name == _map_columns(table)[0]:
        unit = table.card(*UNIT_CARDS)
    if unit and table.card("TEMPTYPE").upper() == "ANTENNA":
        return f"{unit}, antenna"
    return unit
