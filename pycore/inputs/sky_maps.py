"""A map of the temperature, from its file to µK in RING order."""

from pathlib import Path
from typing import Any, NamedTuple

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.inputs.map_files import MapHeader, read_column, read_header
from pycore.inputs.sky_section import SkySettings
from pycore.inputs.units import parse_unit
from pycore.sky.spellings import Frame, Ordering


class SkyMap(NamedTuple):
    """A map as it was read.

    Attributes
    ----------
    data_uK : ndarray
        In RING order, at the file's own Nside, with NaN where it has no value.
    frame : {"galactic", "equatorial", "ecliptic"}
        That of its pixels.
    was_in_uK : bool
        Whether the file's unit is µK.
    origin : str
        Where it came from, in words.
    """

    data_uK: Real
    frame: Frame
    was_in_uK: bool
    origin: str


class MapReading(NamedTuple):
    """How a file is read.

    Attributes
    ----------
    section : str
        That of the config whose keys these are, for messages.
    field, unit, ordering, frame
        As in `SkySettings`. Those that are set override the header.
    fallback_unit, fallback_ordering, fallback_frame
        They stand in for a silent header.
    """

    section: str
    field: int | str
    unit: str | None
    ordering: Ordering | None
    frame: Frame | None
    fallback_unit: str | None = None
    fallback_ordering: Ordering | None = None
    fallback_frame: Frame = "galactic"


def read_sky_map(path: Path, sky: SkySettings) -> SkyMap:
    """Read a file with the section's `field`, `unit`, `ordering` and `frame`."""
    how = MapReading("sky", sky.field, sky.unit, sky.ordering, sky.frame)
    return read_temperature(path, how, "the map")


def read_temperature(path: Path, how: MapReading, role: str) -> SkyMap:
    """Read a file. `role` starts the message of any InputError."""
    with reading(path, role):
        column = read_column(path, how.field, **_column_keywords(how))
        factor = _temperature_factor(column, how)
        frame = _frame(column, how)
    data = column.values
    data *= factor

    unit = how.unit or column.unit or how.fallback_unit
    origin = f"{path}, column {column.name}, in {unit}, {column.ordering}"
    if frame is None:
        origin += "; its header names no frame"
    return SkyMap(data, frame or how.fallback_frame, was_in_uK=factor == 1.0, origin=origin)


def inspect_temperature(path: Path, how: MapReading, role: str) -> tuple[int, Frame]:
    """A file's Nside and frame. It is refused for all that the headers show to be wrong."""
    with reading(path, role):
        header = read_header(path, how.field, **_column_keywords(how))
        _temperature_factor(header, how)
        return header.nside, _frame(header, how) or how.fallback_frame


def microkelvin_in(text: str | None, section: str, what: str) -> float:
    """µK in this unit of temperature. `what` has the unit, and `section` the keys to change it."""
    unit = parse_unit(text or "")
    if unit is None:
        problem = f"the unit {text!r} is not known" if text else "its header gives no unit"
        raise InputError(
            f"{problem}; set {section}.unit to K, mK or uK, or to dT/T if the map is dimensionless"
        )
    if unit.power != 1:
        raise InputError(
            f"{what} is in {text!r}, which is no temperature; choose another with {section}.field"
        )
    return unit.microkelvin


def _column_keywords(how: MapReading) -> dict[str, Any]:
    return {
        "key": f"{how.section}.field",
        "ordering": how.ordering,
        "fallback_ordering": how.fallback_ordering,
        "ordering_key": f"{how.section}.ordering",
    }


def _frame(header: MapHeader, how: MapReading) -> Frame | None:
    return how.frame or header.frame(f"{how.section}.frame")


def _temperature_factor(header: MapHeader, how: MapReading) -> float:
    if header.is_polarisation:
        raise InputError(f"column {header.name} is polarisation, not temperature")
    text = how.unit or header.unit or how.fallback_unit
    return microkelvin_in(text, how.section, f"column {header.name}")
