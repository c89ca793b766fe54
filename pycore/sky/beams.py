"""A user's beam, as B_ℓ from ℓ = 0."""

import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.pixels import as_numbers
from pycore.sky.windows import gaussian_beam

# A beam must keep this much of the quadrupole,
MIN_QUADRUPOLE = 0.8
# and this is about the widest Gaussian that does.
MAX_FWHM_ARCMIN = 2200.0
# Measured beams miss 1 at ℓ = 0 by up to this.
NORM_TOLERANCE = 0.02
# A beam that is off by more than this factor is in another unit, such as percent or steradians.
OTHER_UNIT = 2.0
# No B_ℓ rises to this.
MAX_GAIN = 3.0
# A list starts late if one Gaussian then fits its first three values to this fraction.
WIDTH_TOLERANCE = 0.02


def checked_beam(fwhm_arcmin: float | None, beam: ArrayLike | None, lmax: int) -> Real:
    """B_ℓ from the one form that is given, from ℓ = 0 to `lmax` at most."""
    if beam is not None and fwhm_arcmin is None:
        return normalised_beam(as_numbers(beam, "the beam"))[: lmax + 1]
    if beam is not None or fwhm_arcmin is None:
        raise InputError("give exactly one of fwhm_arcmin and beam")

    fwhm = as_numbers(fwhm_arcmin, "fwhm_arcmin")
    if fwhm.ndim or not 0 <= fwhm <= MAX_FWHM_ARCMIN:
        raise InputError(f"the beam's fwhm_arcmin must be one number from 0 to {MAX_FWHM_ARCMIN:g}")
    return gaussian_beam(float(fwhm), lmax)


def normalised_beam(bl: Real) -> Real:
    """A checked B_ℓ that tends to 1 at ℓ = 0.

    Its level is judged from ℓ = 2 and 3, since files often hold nothing of use below them.
    """
    if bl.ndim != 1 or bl.size < 4 or not np.all(np.isfinite(bl[2:])) or not np.all(bl[2:4] > 0):
        raise InputError("the beam must be one list of B_l from l = 0, finite, and near 1 at l = 2")
    _require_start_at_zero(bl)

    with np.errstate(all="ignore"):
        # ln B falls as ℓ(ℓ + 1), so by as much from ℓ = 0 to 2 as from 2 to 3.
        level = bl[2] * (bl[2] / bl[3])
        relative = bl / level
    if not (relative[2] > MIN_QUADRUPOLE and np.abs(relative[2:]).max() < MAX_GAIN):
        raise InputError("the beam is no B_l, which is near 1 at l = 2 and falls from there")

    if not 1 / OTHER_UNIT < level < OTHER_UNIT:
        bl = relative
    elif abs(level - 1) > NORM_TOLERANCE:
        raise InputError(
            f"the beam is not normalised: it tends to {level:.4g} at l = 0, and must be near 1. "
            "Divide it by that, and the map too if the map really holds that factor"
        )

    is_near_one = np.abs(bl[:2] - 1) < 1 - MIN_QUADRUPOLE
    return np.r_[np.where(is_near_one, bl[:2], 1.0), bl[2:]]


def _require_start_at_zero(bl: Real) -> None:
    """In a list that starts at ℓ = 1 or 2, the first values of ln B go as those of ℓ(ℓ + 1)."""
    if not np.all((bl[:3] > 0) & (bl[:3] < 1)):
        return
    for first in 1, 2:
        ell = first + np.arange(3)
        widths = np.log(bl[:3]) / (ell * (ell + 1))
        if np.allclose(widths, widths[0], rtol=WIDTH_TOLERANCE, atol=0):
            raise InputError(
                f"the beam starts at l = {first}, not at l = 0: put a 1 in front for each missing l"
            )
