"""A map of the temperature, from its file to µK in RING order."""

from pathlib import Path
from typing import NamedTuple

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.inputs.map_files import MapColumn, read_column
from pycore.inputs.sky_section import SkySettings
from pycore.inputs.units import parse_unit
from pycore.sky.spellings import Frame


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


def read_sky_map(path: Path, sky: SkySettings, role: str = "the map") -> SkyMap:
    """Read a file with the section's `field`, `unit`, `ordering` and `frame`.

    Those that are set override its header. `role` starts the message of any InputError.
    """
    with reading(path, role):
        column = read_column(path, sky.field, ordering=sky.ordering)
        factor = _temperature_factor(column, sky.unit)
        frame = sky.frame or column.frame("sky.frame")
    data = column.values
    data *= factor

    origin = f"{path}, column {column.name}, in {sky.unit or column.unit}, {column.ordering}"
    if frame is None:
        origin += "; its header names no frame"
    return SkyMap(data, frame or "galactic", was_in_uK=factor == 1.0, origin=origin)


def _temperature_factor(column: MapColumn, given: str | None) -> float:
    """µK in the map's unit."""
    if column.is_polarisation:
        raise InputError(f"column {column.name} is polarisation, not temperature")

    text = given or column.unit
    unit = parse_unit(text)
    if unit is None:
        problem = f"the unit {text!r} is not known" if text else "its header gives no unit"
        raise InputError(
            f"{problem}; set sky.unit to K, mK or uK, or to dT/T if the map is dimensionless"
        )
    if unit.power != 1:
        raise InputError(
            f"column {column.name} is in {text!r}, which is no temperature; "
            "choose another with sky.field"
        )
    return unit.microkelvin
