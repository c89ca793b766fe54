"""Noise, from the forms in which users give it to a variance in each pixel and a spectrum."""

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.pixels import as_map, as_numbers

# An rms below this is a mistake in its unit.
MIN_RMS_UK = 1e-5
# A pixel above this holds no information.
MAX_RMS_UK = 1e8
RANGE = f"must be positive, with an rms of {MIN_RMS_UK:g} to {MAX_RMS_UK:g} uK in a pixel"


def pixel_variance(
    npix: int, *, rms: ArrayLike | None, cl: float | None, variance: ArrayLike | None
) -> Real:
    """A map in µK², from the one form that is given. A negative rms gives a negative variance.

    For even noise it is one number, of no dimensions.
    """
    forms = {"rms_uK": rms, "cl_uK2": cl, "variance_uK2": variance}
    given = [(name, form) for name, form in forms.items() if form is not None]
    if len(given) != 1:
        raise InputError("give exactly one of noise_rms_uK, noise_cl_uK2 and noise_variance_uK2")

    name, form = given[0]
    values = as_numbers(form, f"noise_{name}")
    if values.ndim:
        if cl is not None:
            raise InputError("noise_cl_uK2 is one number, since the noise is white")
        values = as_map(values, "the noise map")
        require_nside_of_map(values, npix)

    with np.errstate(over="ignore"):
        if rms is not None:
            values = values * np.abs(values)
        if cl is not None:
            values = values * npix / (4 * np.pi)
    if values.ndim:
        return values
    if not MIN_RMS_UK**2 <= values <= MAX_RMS_UK**2:
        raise InputError(f"the noise's {name} is {form}, but it {RANGE}")
    return np.asarray(values)


def checked_noise_spectrum(spectrum: ArrayLike | None) -> Real:
    """N_ℓ in µK² from ℓ = 0 to its last power, with none in the marginalised multipoles."""
    if spectrum is None:
        return np.zeros(0)
    values = as_numbers(spectrum, "the noise spectrum")
    if values.ndim != 1:
        raise InputError("the noise spectrum must be one list of N_l, from l = 0")
    values[:FIRST_MULTIPOLE] = 0.0
    for ell in np.flatnonzero(~((values >= 0) & (values <= MAX_RMS_UK**2)))[:1]:
        raise InputError(
            f"the noise spectrum is {values[ell]:.3g} at l = {ell}, but must lie within 0 to "
            f"{MAX_RMS_UK**2:g} uK^2"
        )
    return np.trim_zeros(values, "b")


def require_nside_of_map(values: Real, npix: int) -> None:
    """Refuse a noise map that has not the map's `npix` pixels."""
    if values.size != npix:
        raise InputError(
            f"the noise map has Nside {healpy.get_nside(values)} and the map "
            f"{healpy.npix2nside(npix)}; healpy.ud_grade brings it there, with power=2 for a "
            "variance, or -2 for hits or an inverse variance"
        )


def observed(variance: Real, keep: Flags) -> Flags:
    """The kept pixels whose variance is no mark of missing data.

    The marks are NaN, zero, a huge value and one negative value.
    """
    negative = variance[keep & (variance < 0) & np.isfinite(variance)]
    if negative.size and negative.min() < negative.max():
        raise InputError(
            f"the noise must be positive, but {negative.size} pixels of the noise map are "
            "negative: it may be a map of the noise itself, not of its variance"
        )

    seen = keep & (variance > 0) & (variance <= MAX_RMS_UK**2)
    if keep.any() and not seen.any():
        raise InputError(f"the noise map leaves no pixel: the noise {RANGE}")

    least = variance.min(where=seen, initial=np.inf)
    if least < MIN_RMS_UK**2:
        raise InputError(
            f"the noise map's rms falls to {np.sqrt(least):.2g} uK, but it {RANGE}: check its unit"
        )
    return seen
