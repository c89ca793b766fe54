"""The Instrument: all that is known about how a map was made, without the map."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import healpy
import numpy as np

from pycore.arrays import Flags, Real, freeze_fields, read_only
from pycore.errors import InputError
from pycore.sky import windows
from pycore.sky.harmonics import mode_density
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.noise import WhiteNoise
from pycore.sky.spellings import Frame

# Multipoles are modelled until the rest hold this fraction of the noise variance.
NEGLIGIBLE_POWER = 0.01
# Under a wide beam that rest lies in few modes. So up to this multipole and 2 Nside, each one that
# has NEGLIGIBLE_POWER of the noise's power is modelled too.
WIDE_BEAM_LMAX = 128
LEAST_LMAX = 16
MOST_LMAX_PER_NSIDE = 4
# A beam or spectrum may end where the CMB has this fraction of the noise's power,
POWER_AT_TABLE_END = 0.1
# or else at 3 Nside − 1 or this multipole.
LONG_TABLE_LMAX = 2000

Value = TypeVar("Value")


def once_per_instrument(derive: Callable[["Instrument"], Value]) -> Callable[["Instrument"], Value]:
    """Work out `derive(instrument)` once for all the skies that come from one Observation.

    The value lives as long as any of them. It must not depend on a map's data, nor refer to the
    instrument, which would make a cycle that reference counting cannot free.
    """

    @functools.wraps(derive)
    def remembered(instrument: "Instrument") -> Value:
        if derive not in instrument._derived:
            instrument._derived[derive] = derive(instrument)
        return instrument._derived[derive]

    return remembered


@dataclass(frozen=True, eq=False)
class Instrument:
    """What fixes the pixel covariance C = Y (S + N_ℓ) Yᵀ + N of an isotropic sky.

    Y makes a map of harmonic coefficients, and S is the CMB's spectrum through the beam. N_ℓ is the
    correlated noise, and N the white noise. The monopole, the dipole and the templates have
    infinite variance.

    Attributes
    ----------
    mask : ndarray of bool
        In RING order. True keeps a pixel.
    noise : WhiteNoise
        Its ``variance`` is in µK² for each pixel, and infinite where masked.
    beam : ndarray
        B_ℓ from ℓ = 0, at most as long as the spectrum. The map holds no CMB past its end.
    spectrum : ndarray
        C_ℓ in µK² from ℓ = 0, and zero at ℓ < 2.
    pixel_window : bool
        Whether a pixel holds the sky's mean over its area, and not the value at its centre.
    frame : {"galactic", "equatorial", "ecliptic"}
        That of the pixels.
    noise_spectrum : ndarray
        N_ℓ in µK² from ℓ = 0, as the map holds it. It is zero at ℓ < 2 and past its end, and empty
        if the noise is white.
    templates : ndarray
        [template, pixel]: maps of unknown amplitude, which are zero where masked.
    template_names : tuple of str
        One for each.
    """

    mask: Flags
    noise: WhiteNoise
    beam: Real
    spectrum: Real
    pixel_window: bool
    frame: Frame
    noise_spectrum: Real = field(default_factory=lambda: np.zeros(0), kw_only=True)
    templates: Real = field(default_factory=lambda: np.zeros((0, 0)), kw_only=True)
    template_names: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __getstate__(self) -> dict[str, Any]:
        """A copy derives the rest again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        freeze_fields(self)

    @property
    def nside(self) -> int:
        """The HEALPix resolution: the map has 12 Nside² pixels."""
        return healpy.npix2nside(self.mask.size)

    @property
    def pixel_area(self) -> float:
        """A pixel's solid angle, in steradians."""
        return 4 * np.pi / self.mask.size

    @property
    @once_per_instrument
    def f_sky(self) -> float:
        """The fraction of the sky that the mask keeps."""
        return float(self.mask.mean())

    @property
    @once_per_instrument
    def lmax(self) -> int:
        """The highest multipole that is modelled as such. Power above it counts as white noise."""
        noise_variance = self._typical_noise_variance
        rest_is_negligible = self._variance_from[1:] <= NEGLIGIBLE_POWER * noise_variance
        last_by_variance = int(np.argmax(rest_is_negligible))

        low_power = self._whole_power[: min(2 * self.nside, WIDE_BEAM_LMAX) + 1]
        noise_power = noise_variance * self.pixel_area
        is_seen = low_power > NEGLIGIBLE_POWER * noise_power
        last_seen = int(np.flatnonzero(is_seen).max(initial=0))

        wanted = max(last_by_variance, last_seen, LEAST_LMAX)
        return min(wanted, MOST_LMAX_PER_NSIDE * self.nside, self.beam.size - 1)

    @property
    def transfer(self) -> Real:
        """The beam times the pixel window, from ℓ = 0 to `lmax`."""
        return self._whole_transfer[: self.lmax + 1]

    @property
    def signal_spectrum(self) -> Real:
        """S: the CMB's spectrum as the map holds it, in µK² from ℓ = 0 to `lmax`."""
        return self.spectrum[: self.lmax + 1] * self.transfer**2

    @property
    def correlated_spectrum(self) -> Real:
        """N_ℓ: the correlated noise's spectrum, in µK² from ℓ = 0 to `lmax`."""
        return padded(self.noise_spectrum[: self.lmax + 1], self.lmax + 1)

    @property
    def smooth_spectrum(self) -> Real:
        """S + N_ℓ: all of the map's power that is not white, in µK² from ℓ = 0 to `lmax`."""
        return self.signal_spectrum + self.correlated_spectrum

    @property
    def signal_variance(self) -> float:
        """The CMB's variance in a pixel from multipoles to `lmax`, in µK²."""
        if not self.noise_spectrum.size:
            return self.smooth_variance
        return float(np.sum(mode_density(self.lmax) * self.signal_spectrum))

    @property
    def smooth_variance(self) -> float:
        """The variance in a pixel from `smooth_spectrum`, in µK²."""
        return float(self._variance_from[0] - self.unresolved_variance)

    @property
    def unresolved_variance(self) -> float:
        """That in a pixel from the CMB and the correlated noise above `lmax`, in µK²."""
        return float(self._variance_from[self.lmax + 1])

    @property
    @once_per_instrument
    def effective_noise(self) -> WhiteNoise:
        """N in the covariance: the white noise, and all power above `lmax`."""
        return self.noise.plus(self.unresolved_variance)

    @property
    def white_variance(self) -> Real:
        """The diagonal of N, in µK² for each pixel and infinite where masked."""
        return self.effective_noise.variance

    @property
    @once_per_instrument
    def held_variance(self) -> Real:
        """The part of `white_variance` that the map really holds, in µK² for each pixel."""
        return read_only(self.effective_noise.held_variance)

    @property
    def typical_white_variance(self) -> float:
        """The median of `white_variance` over the kept pixels, in µK²."""
        return self._typical_noise_variance + self.unresolved_variance

    @property
    @once_per_instrument
    def is_full_and_even(self) -> bool:
        """Whether C is isotropic: no pixel is masked, all have one noise, and no template."""
        if self.template_names:
            return False
        return bool(self.noise.variance.min() == self.noise.variance.max())

    def isotropic_weights(self, variance: float | None = None) -> Real:
        """The inverse covariance of the sky's multipoles, were there no mask and even noise.

        Parameters
        ----------
        variance : float, optional
            That noise, in µK² a pixel. The default is `typical_white_variance`.

        Returns
        -------
        ndarray
            transfer² / (S + N_ℓ + N) in 1/µK², from ℓ = 0 to `lmax`. It is zero at ℓ < 2.
        """
        if variance is None:
            variance = self.typical_white_variance
        weights = self.transfer**2 / (self.smooth_spectrum + variance * self.pixel_area)
        weights[:FIRST_MULTIPOLE] = 0.0
        return weights

    def isotropic_scatter(self) -> Real:
        """Stands to the variance of q = tᵀC⁻¹d as `isotropic_weights` stands to F = tᵀC⁻¹t.

        Here t is a template and d the map. The two are equal unless part of the noise is a floor.

        Returns
        -------
        ndarray
            In 1/µK², from ℓ = 0 to `lmax`.
        """
        if self.noise.floor is None:
            return self.isotropic_weights()
        held = self.smooth_spectrum + self._typical_held_variance * self.pixel_area
        assumed = self.smooth_spectrum + self.typical_white_variance * self.pixel_area
        return self.isotropic_weights() * held / assumed

    @functools.cached_property
    def _derived(self) -> dict[Any, Any]:
        """The values of `once_per_instrument`. All skies of one instrument hold the same dict."""
        return {}

    @property
    @once_per_instrument
    def _typical_noise_variance(self) -> float:
        return float(np.median(self.noise.variance[self.mask], overwrite_input=True))

    @property
    @once_per_instrument
    def _typical_held_variance(self) -> float:
        return float(np.median(self.held_variance[self.mask], overwrite_input=True))

    @property
    @once_per_instrument
    def _whole_transfer(self) -> Real:
        if not self.pixel_window:
            return self.beam
        return read_only(self.beam * windows.pixel_window(self.nside, self.beam.size - 1))

    @property
    @once_per_instrument
    def _variance_from(self) -> Real:
        """The variance in a pixel from each multipole upwards, ending in a zero."""
        terms = mode_density(self._whole_power.size - 1) * self._whole_power
        return np.append(np.cumsum(terms[::-1])[::-1], 0.0)

    @property
    @once_per_instrument
    def _whole_power(self) -> Real:
        """S + N_ℓ, to the end of the longer."""
        size = max(self.beam.size, self.noise_spectrum.size)
        signal = self.spectrum[: self.beam.size] * self._whole_transfer**2
        return padded(signal, size) + padded(self.noise_spectrum, size)


def padded(table: Real, size: int) -> Real:
    """A copy, with zeros after it if it is shorter than `size`."""
    return np.pad(table, (0, max(size - table.size, 0)))


def instrument_fields(instrument: Instrument) -> dict[str, Any]:
    """The fields of `Instrument` by name, without any that an Observation adds."""
    return {each.name: getattr(instrument, each.name) for each in fields(Instrument)}


def with_noise(instrument: Instrument, noise: WhiteNoise) -> Instrument:
    """The instrument with another noise under the same mask. An Observation loses its map."""
    values = instrument_fields(instrument)
    values["noise"] = noise
    return Instrument(**values)


@once_per_instrument
def without_templates(instrument: Instrument) -> Instrument:
    """The instrument with only the monopole and dipole marginalised."""
    values = instrument_fields(instrument)
    del values["templates"], values["template_names"]
    return Instrument(**values)


def share_derived(source: Instrument, twin: Instrument) -> None:
    """Let `twin`, which has the same `instrument_fields`, use all that is derived for `source`."""
    vars(twin)["_derived"] = source._derived


def require_long_tables(instrument: Instrument) -> None:
    """Refuse a beam or spectrum that ends while the CMB still stands out from the noise."""
    last = instrument.beam.size - 1
    needed = min(3 * instrument.nside - 1, LONG_TABLE_LMAX)
    power = instrument.spectrum[last] * instrument._whole_transfer[last] ** 2
    white_power = instrument._typical_noise_variance * instrument.pixel_area
    allowed = POWER_AT_TABLE_END * (white_power + padded(instrument.noise_spectrum, last + 1)[last])
    if last < needed and power > allowed:
        shorter = "beam" if instrument.beam.size < instrument.spectrum.size else "spectrum"
        raise InputError(
            f"the {shorter} ends at l = {last}, where the CMB still stands out from the noise: "
            f"this map needs it to l = {needed}"
        )
