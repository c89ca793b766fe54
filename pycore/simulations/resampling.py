"""From a simulation's Nside, beam and pixel window to the map's.

Averaging the finer pixels is exact where the beams agree, and keeps what a pixel holds of the
finest scales. Whatever else the beams and the windows call for is added in harmonic space.
"""

from functools import cached_property

import numpy as np

from pycore.arrays import Complex, Flags, Indices, Real
from pycore.errors import InputError
from pycore.simulations.library import HIGHEST_LMAX
from pycore.sky import harmonics, windows
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import in_chunks
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE, NEGLIGIBLE_POWER, Instrument
from pycore.sky.masks import resample_mask

# No multipole is raised by more, which allows for a measured beam beside its Gaussian.
MOST_GAIN = 1.1
# A smaller change of a multipole is not made.
NEGLIGIBLE_CHANGE = 1e-6
# Scales past the band limit are dropped once the smoothing leaves less of them than this.
NEGLIGIBLE_GAIN = 0.01
# A plain sum over the pixels gives multipoles to this many times Nside. Others need iterations.
SUMMED_LMAX_PER_NSIDE = 0.5
ITERATIONS = 3
# A smoothed pixel has no value if more than this fraction of it comes from missing ones.
MOST_MISSING = 0.02


class Averaging:
    """Makes maps of one Nside into the means over the instrument's pixels."""

    def __init__(self, instrument: Instrument, nside: int) -> None:
        self._instrument = instrument
        self._nside = nside

    @property
    def smooths(self) -> bool:
        """Whether a pixel of the result depends on more than the pixels within it."""
        return False

    def __call__(self, pixels: Real, *, zero_is_missing: bool) -> Real:
        """A map at the instrument's Nside, from one that may be overwritten. NaN is no value."""
        return self._averaged(pixels)

    def _averaged(self, pixels: Real) -> Real:
        if self._nside == self._instrument.nside:
            return pixels
        return np.concatenate([pixels[rows].mean(axis=1) for rows in self._children])

    @cached_property
    def _children(self) -> list[Indices]:
        return in_chunks(child_pixels(self._nside, self._instrument.nside))


class Resampler(Averaging):
    """Gives them the instrument's beam and window too. It raises InputError if they are smoother.

    Parameters
    ----------
    instrument : Instrument
        That of the map, as it was given.
    nside : int
        Of the simulations, and no less than the map's.
    beam : ndarray or None
        Theirs, from ℓ = 0. None is the map's.
    key : str
        That of the simulations, for a refusal.
    pixel_window : bool
        Whether they hold that of their own Nside.
    """

    def __init__(
        self, instrument: Instrument, nside: int, beam: Real | None, key: str, *, pixel_window: bool
    ) -> None:
        super().__init__(instrument, nside)
        lmax = min(MOST_LMAX_PER_NSIDE * instrument.nside, 3 * nside - 1, HIGHEST_LMAX)
        lmax = min(lmax, instrument.beam.size - 1)
        coarse_window = windows.pixel_window(instrument.nside, lmax)
        fine_window = windows.pixel_window(nside, lmax)

        wanted = _beam_ratio(instrument.beam[: lmax + 1], beam)
        if instrument.pixel_window:
            wanted *= coarse_window
        if pixel_window:
            wanted /= fine_window
        _require_no_sharpening(instrument, wanted, key)
        wanted = np.clip(np.where(np.isfinite(wanted), wanted, 0.0), -MOST_GAIN, MOST_GAIN)

        by_averaging = coarse_window / fine_window
        self._gain = min(wanted[-1] / by_averaging[-1], 1.0)
        wants_samples = nside > instrument.nside and not instrument.pixel_window
        if wants_samples or self._gain < NEGLIGIBLE_GAIN:
            self._gain = 0.0
        change = wanted - self._gain * by_averaging
        last = np.flatnonzero(np.abs(change) > NEGLIGIBLE_CHANGE).max(initial=-1)
        self._change = change[: last + 1]

    @property
    def smooths(self) -> bool:
        return bool(self._change.size)

    def __call__(self, pixels: Real, *, zero_is_missing: bool) -> Real:
        """Smoothing draws on what lies under the mask, as that of the map did.

        With `zero_is_missing`, a zero there shows that the simulation was multiplied by a mask.
        """
        if not self.smooths:
            return self._averaged(pixels)
        missing = np.isnan(pixels)
        if zero_is_missing:
            missing |= (pixels == 0) & self._is_masked
        if not missing.any():
            return self._smoothed(pixels)

        pixels[missing] = 0.0
        pixels[missing] = pixels.sum() / max(np.count_nonzero(~missing), 1)
        lost = self._smoothed(missing.astype(float))
        return np.where(np.abs(lost) > MOST_MISSING, np.nan, self._smoothed(pixels))

    def _smoothed(self, pixels: Real) -> Real:
        # A sum over pixels would spread a large monopole into other multipoles.
        monopole = pixels.mean()
        pixels -= monopole
        change = harmonics.scale(self._coefficients(pixels), self._change)
        smoothed = harmonics.synthesise(change, self._instrument.nside) + monopole
        if self._gain:
            smoothed += self._gain * self._averaged(pixels)
        return smoothed

    def _coefficients(self, pixels: Real) -> Complex:
        lmax = self._change.size - 1
        area = 4 * np.pi / pixels.size
        alm = area * harmonics.synthesise_adjoint(pixels, lmax)
        if lmax > SUMMED_LMAX_PER_NSIDE * self._nside:
            for _ in range(ITERATIONS):
                residual = pixels - harmonics.synthesise(alm, self._nside)
                alm += area * harmonics.synthesise_adjoint(residual, lmax)
        return alm

    @cached_property
    def _is_masked(self) -> Flags:
        return ~resample_mask(self._instrument.mask, self._nside)


def _beam_ratio(wanted: Real, held: Real | None) -> Real:
    """It is infinite where the simulations hold nothing, and the map does."""
    if held is None:
        return np.ones(wanted.size)
    padded = np.r_[held, np.zeros(wanted.size)][: wanted.size]
    with np.errstate(all="ignore"):
        return np.where(wanted == padded, 1.0, wanted / padded)


def _require_no_sharpening(instrument: Instrument, gains: Real, key: str) -> None:
    """It would blow up their noise and their rounding, and cannot bring back what is lost."""
    noise_power = instrument.typical_white_variance * instrument.pixel_area
    is_seen = instrument.signal_spectrum[: gains.size] > NEGLIGIBLE_POWER * noise_power
    sharpened = np.flatnonzero(is_seen & (np.abs(gains[: is_seen.size]) > MOST_GAIN))
    if sharpened.size:
        raise InputError(
            f"{key}: by their beam and pixel_window they are smoother than the map from "
            f"l = {sharpened[0]}, and cannot be sharpened: smooth the map to match them"
        )
