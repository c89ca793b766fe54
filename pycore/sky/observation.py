"""The Observation: a map, and all that is known about how it was made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real, read_only
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky import windows
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.harmonics import mode_density
from pycore.sky.masks import keep_flags, resample_mask
from pycore.sky.spectrum import builtin_spectrum

T_CMB_UK = 2.7255e6
Frame = Literal["galactic", "equatorial", "ecliptic"]
# Multipoles are modelled until the rest hold this share of the noise variance.
NEGLIGIBLE_POWER = 0.01
MIN_KEPT_PIXELS = 48
MAX_NSIDE = 4096


@stored
@dataclass(frozen=True, eq=False)
class Observation:
    """data = Y (transfer × sky) + monopole + dipole + white noise, on the kept pixels.

    Make one with `from_arrays`. Its arrays are read-only, since much is derived from them once: `with_data` gives
    another sky.
    """

    data: Real
    """µK in RING order, and zero where masked."""
    mask: Flags
    """True keeps a pixel."""
    noise_variance: Real
    """µK² in each pixel, and infinite where masked."""
    beam: Real
    """B_ℓ from ℓ = 0, at most as long as the spectrum. The map is taken to hold no CMB past its end."""
    spectrum: Real
    """C_ℓ in µK² from ℓ = 0, and zero at ℓ < 2."""
    pixel_window: bool
    frame: Frame
    check_power: bool = True
    """Whether the analyses refuse a map whose spectrum is far from the model's."""
    absent_variance: Real | None = None
    """µK² in each pixel: the part of `noise_variance` that is only a floor in the covariance, and not in the map.

    None if the map holds it all. The analyses measure it for themselves.
    """

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray) and value.flags.writeable:
                object.__setattr__(self, name, read_only(value.copy()))

    @classmethod
    def from_arrays(
        cls,
        data_uK: ArrayLike,
        *,
        fwhm_arcmin: float | None = None,
        beam: ArrayLike | None = None,
        noise_rms_uK: ArrayLike | None = None,
        noise_cl_uK2: float | None = None,
        noise_variance_uK2: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        spectrum: str | ArrayLike = "planck2018",
        pixel_window: bool = True,
        frame: Frame = "galactic",
        check_power: bool = True,
    ) -> Self:
        """Check and copy a user's arrays. Maps are in RING order. Give one form of the beam and one of the noise."""
        data = as_map(data_uK, "the map")
        variance = _noise_variance(data.size, noise_rms_uK, noise_cl_uK2, noise_variance_uK2)
        keep = np.isfinite(data) & np.isfinite(variance)
        if mask is not None:
            flags = keep_flags(as_map(mask, "the mask"))
            keep &= resample_mask(flags, healpy.npix2nside(data.size))
        if keep.sum() < MIN_KEPT_PIXELS:
            raise InputError(f"the mask and missing values leave only {keep.sum()} pixels (in a mask, 1 keeps a pixel)")
        if np.any(keep & (variance <= 0)):
            raise InputError("the noise must be positive in every kept pixel")
        if frame not in FRAME_CODES:
            raise InputError(f"the frame is {frame!r}, not one of {', '.join(FRAME_CODES)}")
        data[~keep], variance[~keep] = 0.0, np.inf
        data, variance = read_only(data), read_only(variance)  # which spares them a second copy

        cl = _checked_spectrum(spectrum)
        bl = _checked_beam(fwhm_arcmin, beam, cl.size - 1)
        observation = cls(data, keep, variance, bl[: cl.size], cl, pixel_window, frame, check_power)
        observation._require_long_tables()
        return observation

    def with_data(self, data_uK: Real) -> Self:
        """Another sky, seen in the same way."""
        return replace(self, data=read_only(np.where(self.mask, data_uK, 0.0)))

    @property
    def nside(self) -> int:
        return healpy.npix2nside(self.data.size)

    @property
    def pixel_area(self) -> float:
        return 4 * np.pi / self.data.size

    @cached_property
    def f_sky(self) -> float:
        return float(self.mask.mean())

    @cached_property
    def lmax(self) -> int:
        """The highest multipole that is modelled as such. The power above it counts as white noise."""
        lost = self._variance_from[1:] <= NEGLIGIBLE_POWER * self._typical_noise_variance
        return min(max(int(np.argmax(lost)), 16), 4 * self.nside, self.beam.size - 1)

    @property
    def transfer(self) -> Real:
        """The beam times the pixel window, to lmax."""
        return self._whole_transfer[: self.lmax + 1]

    @property
    def signal_spectrum(self) -> Real:
        """The CMB's spectrum as the map holds it, to lmax."""
        return self.spectrum[: self.lmax + 1] * self.transfer**2

    @property
    def signal_variance(self) -> float:
        """The CMB's variance in a pixel, to lmax."""
        return float(self._variance_from[0] - self.unresolved_variance)

    @property
    def unresolved_variance(self) -> float:
        """The CMB's variance in a pixel from above lmax."""
        return float(self._variance_from[self.lmax + 1])

    @cached_property
    def white_variance(self) -> Real:
        """µK² in each pixel: the diagonal that the covariance adds to the CMB's."""
        return read_only(self.noise_variance + self.unresolved_variance)

    @cached_property
    def held_variance(self) -> Real:
        """The part of `white_variance` that the map really holds, and so the noise of a null sky."""
        if self.absent_variance is None:
            return self.white_variance
        return read_only(self.white_variance - self.absent_variance)

    @cached_property
    def is_isotropic(self) -> bool:
        """No mask, and even noise."""
        return bool(self.noise_variance.min() == self.noise_variance.max())

    def isotropic_weights(self, variance: float | None = None) -> Real:
        """transfer² / (S + N): the inverse covariance of the sky's multipoles, were there no mask and even noise."""
        variance = self.typical_white_variance if variance is None else variance
        weights = self.transfer**2 / (self.signal_spectrum + variance * self.pixel_area)
        weights[:2] = 0.0
        return weights

    def isotropic_scatter(self) -> Real:
        """Stands to the variance of q = tᵀC⁻¹d as `isotropic_weights` stands to F = tᵀC⁻¹t.

        The two are equal unless part of the noise is only a floor.
        """
        if self.absent_variance is None:
            return self.isotropic_weights()
        held = self.signal_spectrum + np.median(self.held_variance[self.mask]) * self.pixel_area
        assumed = self.signal_spectrum + self.typical_white_variance * self.pixel_area
        return self.isotropic_weights() * held / assumed

    @cached_property
    def typical_white_variance(self) -> float:
        return self._typical_noise_variance + self.unresolved_variance

    @cached_property
    def _typical_noise_variance(self) -> float:
        return float(np.median(self.noise_variance[self.mask]))

    @cached_property
    def _whole_transfer(self) -> Real:
        if not self.pixel_window:
            return self.beam
        return read_only(self.beam * windows.pixel_window(self.nside, self.beam.size - 1))

    @cached_property
    def _variance_from(self) -> Real:
        """The CMB's variance in a pixel from each multipole upwards, ending in a zero."""
        terms = mode_density(self.beam.size - 1) * self.spectrum[: self.beam.size] * self._whole_transfer**2
        return np.append(np.cumsum(terms[::-1])[::-1], 0.0)

    def _require_long_tables(self) -> None:
        shorter = "beam" if self.beam.size < self.spectrum.size else "spectrum"
        last, needed = self.beam.size - 1, min(3 * self.nside - 1, 2000)
        power = self.spectrum[last] * self._whole_transfer[last] ** 2
        if last < needed and power > 0.1 * self._typical_noise_variance * self.pixel_area:
            raise InputError(
                f"the {shorter} ends at l = {last}, where the CMB still stands out from the noise: "
                f"this map needs it to l = {needed}"
            )


def as_map(values: ArrayLike, name: str) -> Real:
    """A native float64 copy, with NaN for UNSEEN and for the masked entries of a masked array."""
    shape = np.shape(values)
    if len(shape) != 1 or not healpy.isnpixok(shape[0]) or not healpy.isnsideok(healpy.npix2nside(shape[0]), nest=True):
        raise InputError(f"{name} has shape {shape}: it is no HEALPix map, of 12 Nside² pixels with Nside a power of 2")
    if shape[0] > 12 * MAX_NSIDE**2:
        raise InputError(f"{name} is past the limit of Nside {MAX_NSIDE}")
    with np.errstate(invalid="ignore"):  # a signalling NaN
        pixels = np.array(np.ma.getdata(values), np.float64)
    unseen = (pixels < 0.99999 * healpy.UNSEEN) & (pixels > 1.00001 * healpy.UNSEEN)
    pixels[unseen | np.ma.getmask(values)] = np.nan
    return pixels


def _noise_variance(npix: int, rms: ArrayLike | None, cl: float | None, variance: ArrayLike | None) -> Real:
    given = [form for form in (rms, cl, variance) if form is not None]
    if len(given) != 1:
        raise InputError("give exactly one of noise_rms_uK, noise_cl_uK2 and noise_variance_uK2")
    values = np.full(npix, given[0], float) if np.ndim(given[0]) == 0 else as_map(given[0], "the noise map")
    if values.size != npix:
        raise InputError(f"the noise map has Nside {healpy.get_nside(values)} and the map {healpy.npix2nside(npix)}")
    if rms is not None:
        return values * np.abs(values)  # a negative rms stays negative, and is refused
    return values if cl is None else values * npix / (4 * np.pi)


def _checked_spectrum(spectrum: str | ArrayLike) -> Real:
    cl = builtin_spectrum(spectrum) if isinstance(spectrum, str) else np.array(spectrum, float)
    if cl.ndim != 1 or cl.size < 3 or not np.all(np.isfinite(cl[2:]) & (cl[2:] >= 0)):
        raise InputError("the spectrum must be a list of C_l from l = 0, finite and not negative")
    cl[:2] = 0.0
    return cl


def _checked_beam(fwhm_arcmin: float | None, beam: ArrayLike | None, lmax: int) -> Real:
    if (fwhm_arcmin is None) == (beam is None):
        raise InputError("give exactly one of fwhm_arcmin and beam")
    bl = np.array(beam, float) if fwhm_arcmin is None else windows.gaussian_beam(fwhm_arcmin, lmax)
    if bl.ndim != 1 or bl.size < 3 or not np.all(np.isfinite(bl)) or not 0.8 < bl[2] < 1.2:
        raise InputError("the beam must be a list of B_l from l = 0, finite, and near 1 at l = 2")
    return bl
