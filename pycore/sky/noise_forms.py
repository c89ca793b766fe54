"""Noise, from the forms in which users give it to a variance in each pixel and a spectrum."""

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky import windows
from pycore.sky.beams import MAX_FWHM_ARCMIN
from pycore.sky.harmonics import mode_density
from pycore.sky.instrument import padded
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.pixels import as_map, as_numbers

# An rms below this is a mistake in its unit.
MIN_RMS_UK = 1e-5
# A pixel above this holds no information.
MAX_RMS_UK = 1e8
RANGE = f"must be positive, with an rms of {MIN_RMS_UK:g} to {MAX_RMS_UK:g} uK in a pixel"
# In µK². No experiment comes near it, and any spectrum in K² or of ΔT/T lies below it.
LEAST_NOISE_POWER = 1e-8
# A floor that is chosen has this fraction of the map's rms. A lower one slows every solve.
CHOSEN_FLOOR = 0.02


def pixel_variance(
    npix: int, *, rms: ArrayLike | None, cl: ArrayLike | None, variance: ArrayLike | None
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
            raise InputError("noise_cl_uK2 is one number; give a spectrum as noise_spectrum_uK2")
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


def checked_noise_spectrum(spectrum: ArrayLike | None, name: str = "the noise spectrum") -> Real:
    """N_ℓ in µK² from ℓ = 0 to its last power, with none in the marginalised multipoles."""
    if spectrum is None:
        return np.zeros(0)
    values = as_numbers(spectrum, name)
    if values.ndim != 1:
        raise InputError(f"{name} must be one list of N_l, from l = 0")
    values[:FIRST_MULTIPOLE] = 0.0

    for ell in np.flatnonzero(values < 0)[:1]:
        raise InputError(
            f"{name} is negative at l = {ell}, as no power is: "
            "if it was measured, give a smooth fit to it"
        )
    for ell in np.flatnonzero(~(values <= MAX_RMS_UK**2))[:1]:
        raise InputError(
            f"{name} is {values[ell]:.3g} at l = {ell}, but must lie within 0 to "
            f"{MAX_RMS_UK**2:g} uK^2"
        )
    if 0 < values.max(initial=0.0) < LEAST_NOISE_POWER:
        raise InputError(
            f"{name} is {values.max():.2g} at most, so it is probably in K^2 or dimensionless: "
            "give N_l in uK^2"
        )
    return np.trim_zeros(values, "b")


def smoothed_spectrum(
    cl: float | None, native_fwhm_arcmin: float, beam: Real, npix: int, pixel_window: bool
) -> Real:
    """N_ℓ in µK² of white noise `cl`, once the map was taken from its native beam to `beam`."""
    if cl is None:
        if native_fwhm_arcmin:
            raise InputError("native_fwhm_arcmin belongs to smoothed_noise_cl_uK2")
        return np.zeros(0)
    level = as_numbers(cl, "smoothed_noise_cl_uK2")
    if level.ndim or not LEAST_NOISE_POWER <= level <= MAX_RMS_UK**2:
        raise InputError(
            f"the smoothed noise's cl_uK2 must be one number from {LEAST_NOISE_POWER:g} to "
            f"{MAX_RMS_UK**2:g} uK^2"
        )
    width = as_numbers(native_fwhm_arcmin, "native_fwhm_arcmin")
    if width.ndim or not 0 <= width <= MAX_FWHM_ARCMIN:
        raise InputError(f"native_fwhm_arcmin must be one number from 0 to {MAX_FWHM_ARCMIN:g}")

    native = windows.gaussian_beam(float(width), beam.size - 1)
    judged = np.flatnonzero(beam < 0.5).min(initial=beam.size - 1)
    if beam[judged] >= native[judged]:
        raise InputError(
            f"the map's beam is no wider than its native one of {width:g} arcmin, so its noise "
            "was not smoothed: give it as white noise"
        )

    # Where the native beam has left nothing, a table's tail is its rounding.
    is_known = native > np.minimum(np.abs(beam), abs(beam[judged]))
    smoothing = np.divide(beam, native, out=np.zeros(beam.size), where=is_known)
    if pixel_window:
        smoothing *= windows.pixel_window(healpy.npix2nside(npix), beam.size - 1)
    smoothing[:FIRST_MULTIPOLE] = 0.0
    return np.trim_zeros(level * smoothing**2, "b")


def summed(*spectra: Real) -> Real:
    """Each is zero past its end."""
    size = max(spectrum.size for spectrum in spectra)
    return np.sum([padded(spectrum, size) for spectrum in spectra], axis=0)


def chosen_floor(signal_spectrum: Real, noise_spectrum: Real) -> float:
    """White noise in µK² a pixel that keeps the covariance of these two fields regular."""
    power = summed(signal_spectrum, noise_spectrum)
    return CHOSEN_FLOOR**2 * float(mode_density(power.size - 1) @ power)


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
