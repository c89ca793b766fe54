"""The Observation: a map, and all that is known about how it was made."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real, read_only
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky import noise, windows
from pycore.sky.beams import checked_beam
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.harmonics import mode_density
from pycore.sky.masks import keep_flags, require_not_inverted, resample_mask
from pycore.sky.pixels import as_map, fill_values, require_ring_order
from pycore.sky.spectrum import checked_spectrum
from pycore.sky.spellings import Frame

T_CMB_UK = 2.7255e6
# Multipoles are modelled until the rest hold this share of the noise variance. Under a wide beam that rest lies in few
# modes, so up to the second number and 2 Nside, each one with this share of the noise's power is modelled too.
NEGLIGIBLE_POWER, WIDE_BEAM_LMAX = 0.01, 128
MIN_KEPT_PIXELS = 48
CORRECT_THE_CARD = "correct its file's ORDERING card, or give an array in RING order"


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
    check_noise: bool = True
    """Whether the analyses measure the noise that the map holds, or take it as stated."""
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
        check_noise: bool = True,
    ) -> Self:
        """Check and copy a user's arrays. Give one form of the beam and one of the noise.

        Maps are in RING order, and `beam` (B_ℓ) and `spectrum` (C_ℓ in µK²) start at ℓ = 0. In `mask`, 1 keeps a pixel.
        Pixels that hold NaN, UNSEEN or a fill value, or whose noise is zero, are masked too.
        """
        if frame not in list(FRAME_CODES):
            raise InputError(f"the frame is {frame!r}, not one of {', '.join(FRAME_CODES)}")
        data = as_map(data_uK, "the map")
        variance = noise.pixel_variance(data.size, rms=noise_rms_uK, cl=noise_cl_uK2, variance=noise_variance_uK2)
        flags = None if mask is None else keep_flags(as_map(mask, "the mask"))
        if check_power and flags is not None:
            require_ring_order(flags, np.ones_like(flags), "the mask", CORRECT_THE_CARD)
            require_not_inverted(flags, frame)
        keep = _kept_pixels(data, variance, flags)
        if check_power:
            require_ring_order(data, keep, "the map", "set sky.ordering, or give an array in RING order")
            require_ring_order(variance, keep, "the noise map", CORRECT_THE_CARD)
        data[~keep], variance[~keep] = 0.0, np.inf
        data, variance = read_only(data), read_only(variance)  # which spares them a second copy

        cl = checked_spectrum(spectrum)
        bl = checked_beam(fwhm_arcmin, beam, cl.size - 1)
        observation = cls(data, keep, variance, bl, cl, pixel_window, frame, check_power, check_noise)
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
    def data_sha256(self) -> str:
        """The hash of the kept pixels, in µK."""
        return hashlib.sha256(self.data.data).hexdigest()

    @cached_property
    def f_sky(self) -> float:
        return float(self.mask.mean())

    @cached_property
    def lmax(self) -> int:
        """The highest multipole that is modelled as such. The power above it counts as white noise."""
        lost = self._variance_from[1:] <= NEGLIGIBLE_POWER * self._typical_noise_variance
        power = self.spectrum[: self.beam.size] * self._whole_transfer**2
        noise_power = self._typical_noise_variance * self.pixel_area
        seen = power[: min(2 * self.nside, WIDE_BEAM_LMAX) + 1] > NEGLIGIBLE_POWER * noise_power
        last_seen = int(np.flatnonzero(seen).max(initial=0))
        return min(max(int(np.argmax(lost)), last_seen, 16), 4 * self.nside, self.beam.size - 1)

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


def _kept_pixels(data: Real, variance: Real, flags: Flags | None) -> Flags:
    """Each step looks only at what those before it have kept, so what lies under the mask changes nothing."""
    keep = np.isfinite(data)
    if flags is not None:
        keep &= resample_mask(flags, healpy.npix2nside(data.size))
    keep = noise.observed(variance, keep)
    if keep.sum() >= MIN_KEPT_PIXELS:
        for value in fill_values(data[keep]):
            keep &= data != value
    if keep.sum() < MIN_KEPT_PIXELS:
        raise InputError(f"the mask and missing values leave only {keep.sum()} pixels (in a mask, 1 keeps a pixel)")
    return keep
