"""Temperature units as archives spell them."""

import re

from pycore.errors import InputError

MICROKELVIN = {"k": 1e6, "mk": 1e3, "uk": 1.0, "muk": 1.0, "microk": 1.0, "millik": 1e3}


def microkelvin_per(unit: str, *, squared: bool = False) -> float | None:
    """The factor to µK, or to µK². None if the text names no such unit."""
    text = re.sub(r"[\s_,()^*{}\-]", "", unit.lower().replace("µ", "u").replace("μ", "u").replace("²", "2"))
    if "rj" in text or "antenna" in text:
        raise InputError(f"{unit!r} is a Rayleigh-Jeans unit; convert the map to thermodynamic (CMB) temperature")
    text = re.sub("thermodynamic|cmb", "", text).replace("kelvin", "k")
    if squared:
        return MICROKELVIN[text[:-1]] ** 2 if text.endswith("2") and text[:-1] in MICROKELVIN else None
    return MICROKELVIN.get(text)
