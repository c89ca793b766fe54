"""The Instrument: all that is known about how a map was made, without the map."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import healpy
import numpy as np

from pycore.arrays import Flags, Real, freeze_fields, read_only
from pycore.errors import InputError
from pycore.sky import windows
from pycore.sky.harmonics import mode_density
from pycore.sky.noise import WhiteNoise
from pycore.sky.spellings import Frame

# Multipoles are modelled until the rest hold this share of the noise variance. Under a wide beam that rest lies in few
# modes, so up to the second number and 2 Nside, each one with this share of the noise's power is modelled too.
NEGLIGIBLE_POWER, WIDE_BEAM_LMAX = 0.01, 128


@dataclass(frozen=True, eq=False)
class Instrument:
    """What fixes the pixel covariance C = Y S Yᵀ + N of an isotropic sky.

    Y makes a map of harmonic coefficients, S is the spectrum through the beam, and N is the noise.

    Attributes
    ----------
    mask : ndarray of bool
        In RING order. True keeps a pixel.
    noise : WhiteNoise
        Its variance in each pixel.
    beam : ndarray
        B_ℓ from ℓ = 0, at most as long as the spectrum. The map holds no CMB past its end.
    spectrum : ndarray
        C_ℓ in µK² from ℓ = 0, and zero at ℓ < 2.
    pixel_window : bool
        Whether a pixel holds the sky's mean over its area, and not the value at its centre.
    frame : {"galactic", "equatorial", "ecliptic"}
        That of the pixels.
    """

    mask: Flags
    noise: WhiteNoise
    beam: Real
    spectrum: Real
    pixel_window: bool
    frame: Frame

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __getstate__(self) -> dict[str, Any]:
        """A copy derives the rest again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        freeze_fields(self)

    @property
    def nside(self) -> int:
        return healpy.npix2nside(self.mask.size)

    @property
    def pixel_area(self) -> float:
        return 4 * np.pi / self.mask.size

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
    def effective_noise(self) -> WhiteNoise:
        """N in the covariance: the noise, and the CMB above lmax."""
        return self.noise.plus(self.unresolved_variance)

    @property
    def white_variance(self) -> Real:
        """µK² in each pixel: the diagonal that the covariance adds to the CMB's."""
        return self.effective_noise.variance

    @cached_property
    def held_variance(self) -> Real:
        """The part of `white_variance` that the map really holds, and so the noise of a null sky."""
        return read_only(self.effective_noise.held_variance)

    @cached_property
    def is_full_and_even(self) -> bool:
        """No mask, and even noise."""
        return bool(self.noise.variance.min() == self.noise.variance.max())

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
        if self.noise.floor is None:
            return self.isotropic_weights()
        held = self.signal_spectrum + np.median(self.held_variance[self.mask]) * self.pixel_area
        assumed = self.signal_spectrum + self.typical_white_variance * self.pixel_area
        return self.isotropic_weights() * held / assumed

    @cached_property
    def typical_white_variance(self) -> float:
        return self._typical_noise_variance + self.unresolved_variance

    @cached_property
    def _typical_noise_variance(self) -> float:
        return float(np.median(self.noise.variance[self.mask]))

    @cached_property
    def _whole_transfer(self) -> Real:
        if not self.pixel_window:
            return self.beam
        return read_only(self.beam * windows.pixel_window(self.nside, self.beam.size - 1))

    @cached_property
    def _variance_from(self) -> Real:
        """The CMB's variance in a pixel from each multipole upwards, ending in a zero."""
        terms = (
            mode_density(self.beam.size - 1)
            * self.spectrum[: self.beam.size]
            * self._whole_transfer**2
        )
        return np.append(np.cumsum(terms[::-1])[::-1], 0.0)

    def require_long_tables(self) -> None:
        shorter = "beam" if self.beam.size < self.spectrum.size else "spectrum"
        last, needed = self.beam.size - 1, min(3 * self.nside - 1, 2000)
        power = self.spectrum[last] * self._whole_transfer[last] ** 2
        if last < needed and power > 0.1 * self._typical_noise_variance * self.pixel_area:
            raise InputError(
                f"the {shorter} ends at l = {last}, where the CMB still stands out from the noise: "
                f"this map needs it to l = {needed}"
            )
