"""The spectrum of correlated noise, from text or FITS.

Noise may have any level and slope, so only the table's header can tell its form and its unit.
"""

import re
import unicodedata
from pathlib import Path

from pycore.arrays import Real
from pycore.errors import InputError, reading
from pycore.inputs.series import Series, Wanted, is_fits, read_series
from pycore.inputs.units import parse_unit
from pycore.sky.noise_forms import checked_noise_spectrum
from pycore.sky.spectrum import cl_from_dl

NOISE = Wanted(
    usual_names=("N_L", "NL", "N_ELL", "NELL", "NL_TT", "NLTT", "N_TT", "NOISE", "TEMPERATURE"),
    key="sky.noise.spectrum_field",
    alternative="give the white noise alone",
)
# These four are looked for in capitals.
AS_NL = re.compile(r"(?<![A-Z])[NC][_(]?\\?(ELL|L)(TT)?(?![A-Z])")
AS_DL = re.compile(r"(?<![A-Z])D[_( ]?\\?(ELL|L)(TT)?(?![A-Z])")
DL_FACTOR = re.compile(r"L\s*\*?\s*\(\s*\\?(EL)?L\s*\+\s*1\s*\)")
TWO_PI = re.compile(r"2\s*\*?\s*\\?(PI|Π)")
# K2 is one only in brackets, since it may be a detector's name.
SQUARED_UNIT = re.compile(
    r"(?<![a-z])(?!(?<![\[(])k2)"
    r"(?:n|(?:[umμ]|mu|micro|milli)[ -]?)?k(?:elvin)?(?:_?cmb)?"
    r"\)?(?:\^|\*\*)?2(?![\d.]\d)",
    re.IGNORECASE,
)
TEX = re.compile(r"[${}]|\\(mathrm|text|rm|,)\s*")
# Within brackets, once the squared units are taken out.
OTHER_UNIT = re.compile(
    r"[\[(][^\])]*?(?P<word>(?<![a-z])([umnμ]|mu)?k(cmb|rj)?(?![a-z])|jy|arcmin)", re.IGNORECASE
)


def read_noise_spectrum(path: Path, field: int | str | None = None) -> Real:
    """N_ℓ in µK² from ℓ = 0, also from a table whose header says D_ℓ or another unit."""
    with reading(path, "the noise spectrum"):
        series = read_series(path, field, NOISE)
        # In FITS, a list from ℓ = 0 is HEALPix's convention.
        if not (series.has_multipoles or is_fits(path)) and series.values[:2].any():
            raise InputError(
                "it has no column of l, so it may start at l = 0 or at l = 2: "
                "add that column, or make its first two rows zeros for l = 0 and 1"
            )
        values = cl_from_dl(series.values) if _holds_dl(series) else series.values
        return checked_noise_spectrum(values * _microkelvin(series) ** 2, "it")


def _plain(text: str) -> str:
    """With ℓ, µ and ² as their plain forms, and without TeX's markup."""
    return TEX.sub("", unicodedata.normalize("NFKC", text.replace("²", "^2")))


def _holds_dl(series: Series) -> bool:
    """The column's own name counts first, and then the rest of the header."""
    name = _plain(series.name).upper()
    header = _plain(series.header).upper()
    for text in name, header:
        has_factor = DL_FACTOR.search(text)
        says_dl = AS_DL.search(text)
        says_nl = AS_NL.search(text)
        if (has_factor and TWO_PI.search(text)) or (says_dl and not says_nl):
            return True

        is_factor_unexplained = DL_FACTOR.search(header) and not AS_DL.search(header)
        if has_factor or says_dl or (says_nl and is_factor_unexplained):
            raise InputError(
                "its header leaves open whether it holds N_l or D_l = l(l+1) N_l / 2pi: "
                "give it the one title 'l N_l' or 'l D_l'"
            )
        if says_nl:
            return False
    return False


def _microkelvin(series: Series) -> float:
    """µK in the unit whose square the table is in. The title counts before the lines above it."""
    *above, title = _plain(series.header).split("\n")
    if other := OTHER_UNIT.search(SQUARED_UNIT.sub("", title)):
        raise InputError(
            f"its title gives a unit in {other['word']} that is no squared temperature: "
            "convert it to N_l in uK^2"
        )

    named = SQUARED_UNIT.findall(title) or SQUARED_UNIT.findall("\n".join(above))
    factors = {unit.microkelvin for unit in map(parse_unit, named) if unit}
    if len(factors) > 1:
        raise InputError(f"its header gives several units, {' and '.join(named)}: leave only one")
    return factors.pop() if factors else 1.0
