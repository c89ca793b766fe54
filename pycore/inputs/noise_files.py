"""A map of hits, variance, rms or inverse variance, as a variance in µK²."""

import re

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.inputs.map_files import MapColumn
from pycore.inputs.sky_parts import NoiseSettings
from pycore.inputs.units import Unit, parse_unit

HITS_COLUMNS = ("N_OBS", "NOBS", "HITS", "HIT", "NHITS", "N_HITS")
VARIANCE_COLUMNS = ("II_COV", "VARIANCE", "VAR", "IVAR", "INV_VAR", "RMS", "SIGMA")
# What a map holds, by the power of a temperature in its unit.
KINDS = {2: "a variance", 1: "an rms", -2: "an inverse variance", -1: "an inverse rms"}
# The power of a temperature that a column's name implies. The first that fits counts.
POWERS_BY_NAME = {
    r"INV.*(RMS|SIGMA(?!_?2)|STD)": -1,
    r"IVAR|INV|WEIGHT": -2,
    r"VAR|COV|SIGMA_?2": 2,
    r"RMS|SIGMA|STD|ERR": 1,
}
# A noise map with no unit, whose rms in µK would be lower than this, is more likely in mK or K.
LEAST_LIKELY_RMS_UK = 0.03
SET_THE_UNIT = (
    "set sky.noise.unit to what it holds, such as uK^2 or K^2 for a variance, uK for an rms, "
    "or uK^-2 for an inverse variance"
)


def noise_map_variance(column: MapColumn, noise: NoiseSettings, *, map_is_uK: bool) -> Real:
    """A map in µK².

    Signs are kept, and zero becomes zero or infinity, for `Observation.from_arrays` to judge.
    """
    if noise.sigma0_uK:
        _require_hits(column)
        unit = Unit(noise.sigma0_uK, power=-2)  # hits are an inverse variance, in units of σ₀
    else:
        unit = _variance_unit(column, noise.unit, map_is_uK)

    with np.errstate(divide="ignore", over="ignore"):
        variance = np.abs(column.values) ** (2 / unit.power)
        return np.copysign(variance, column.values) * unit.microkelvin**2


def _require_hits(column: MapColumn) -> None:
    if column.name in HITS_COLUMNS:
        return
    stated = parse_unit(column.unit)
    power = stated.power if stated else _power_named(column.name)
    # A name such as WEIGHT may well stand for hits.
    if power and (stated or power > 0):
        clue = "unit" if stated else "name"
        raise InputError(
            f"column {column.name} holds {KINDS[power]}, not hits, by its {clue}: "
            "give it as sky.noise.variance_map"
        )


def _variance_unit(column: MapColumn, given: str | None, map_is_uK: bool) -> Unit:
    """The config's word counts first, then the header's unit, then the column's name."""
    if not given and column.name in HITS_COLUMNS:
        raise InputError(
            f"column {column.name} holds hits: give it as sky.noise.hits_map, with sigma0_uK"
        )

    named = _power_named(column.name)
    if text := given or column.unit:
        unit = parse_unit(text)
        if unit is None:
            raise InputError(f"the unit {text!r} is not known; {SET_THE_UNIT}")
        if not given and named not in (None, unit.power):
            raise InputError(
                f"column {column.name} has the unit {text!r}, that of {KINDS[unit.power]}; "
                f"{SET_THE_UNIT}"
            )
        return unit

    unit = Unit(1.0, named or 2)
    positive = column.values[column.values > 0]
    is_too_low = positive.size and np.median(positive) ** (1 / unit.power) < LEAST_LIKELY_RMS_UK
    if is_too_low or not map_is_uK:
        raise InputError(f"its header gives no unit; {SET_THE_UNIT}")
    return unit


def _power_named(name: str) -> int | None:
    for pattern, power in POWERS_BY_NAME.items():
        if re.search(pattern, name):
            return power
    return None
