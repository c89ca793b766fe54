"""Temperature units as archives spell them."""

import re
import unicodedata
from typing import NamedTuple

from pycore.errors import InputError
from pycore.sky.observation import T_CMB_UK

# µK in each unit, as it is spelt without spaces, signs or capitals.
MICROKELVIN = {
    "k": 1e6,
    **dict.fromkeys(["mk", "millik", "103k", "1e3k", "1e03k"], 1e3),
    **dict.fromkeys(["uk", "muk", "microk", "106k", "1e6k", "1e06k"], 1.0),
    **dict.fromkeys(["nk", "nanok"], 1e-3),
    **dict.fromkeys(["dt/t", "deltat/t", "δt/t", "dimensionless"], T_CMB_UK),
}


class Unit(NamedTuple):
    """A temperature to some power: mK⁻² is (1000, −2)."""

    microkelvin: float
    power: int


def parse_unit(unit: str) -> Unit | None:
    """None if the text names no power of a temperature.

    Raises
    ------
    InputError
        If it names a unit that needs more than a factor to convert.
    """
    text = unicodedata.normalize("NFKC", unit).lower().replace("μ", "u").replace("−", "-")
    _require_convertible(text, unit)

    text = re.sub(r"-?(thermo(dynamic)?|cmb)|[\s_,()\[\]^*{}$\\]", "", text)
    text = re.sub("kelvins?", "k", text)
    parts = re.fullmatch(r"(?P<over>1?/)?(?P<name>.*?)(?P<power>-?[12])?", text)
    assert parts is not None

    # A minus sign is dropped from the name with the hyphens, so 10^6 K must not pass for 10^-6 K.
    has_positive_exponent = re.match(r"(10|1e)\d", parts["name"])
    name = parts["name"].replace("-", "")
    if has_positive_exponent or name not in MICROKELVIN:
        return None
    power = int(parts["power"] or 1)
    return Unit(MICROKELVIN[name], -power if parts["over"] else power)


def _require_convertible(text: str, as_given: str) -> None:
    advice = "convert the map to thermodynamic (CMB) temperature"
    if re.search("rj|antenna|rayleigh", text):
        raise InputError(f"{as_given!r} is a Rayleigh-Jeans unit; {advice}")
    if re.search("jy|/ ?sr", text):
        raise InputError(f"{as_given!r} is an intensity; {advice}")
    if "arcmin" in text:
        raise InputError(
            f"{as_given!r} is a depth; divide it by the side of a pixel in arcminutes, "
            "which gives the rms"
        )
