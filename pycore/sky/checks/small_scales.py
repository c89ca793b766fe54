"""A map's small scales in units of their rms, in which foregrounds stand out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from pycore.arrays import Indices, Real
from pycore.sky import appearance, harmonics, windows
from pycore.sky.degrade import degrade
from pycore.sky.geometry import disc_pixels, pixel_directions, to_galactic
from pycore.sky.instrument import Instrument, once_per_instrument, with_noise
from pycore.sky.noise import WhiteNoise
from pycore.sky.null_skies import best_weights
from pycore.sky.observation import Observation
from pycore.sky.workspace import Workspace, workspace_of

# The analyses draw next to nothing from finer scales.
CHECKED_NSIDE = 128
# Scales above this FWHM are taken out.
SMOOTHING_DEG = 5.0
# The smoothed map is divided by the smoothed mask, but never by less than this.
LEAST_COVERAGE = 1e-3

# Under a wider beam than this the map is whitened instead,
WIDE_BEAM_DEG = 1.5
# with so many pixels across the beam's FWHM,
PIXELS_PER_BEAM = 2.5
# from this multipole
LOWEST_MULTIPOLE = 8
# to where the CMB meets a noise floor of this fraction of its rms.
WHITENING_FLOOR = 0.03
# In σ, along any pattern.
WHITENING_ACCURACY = 1.0


@dataclass(frozen=True)
class SmallScales:
    """The small scales of one map.

    Attributes
    ----------
    instrument : Instrument
        At the resolution of `values`.
    values : ndarray
        A map in σ, and zero where masked.
    resolution_deg : float
        The FWHM of the beam and the pixels together.
    modes : float
        The number of independent values on the whole sphere.
    """

    instrument: Instrument
    values: Real
    resolution_deg: float
    modes: float

    @classmethod
    def of(cls, observation: Observation) -> Self:
        """Those of this observation."""
        seen = degrade(observation, CHECKED_NSIDE)
        resolution_deg = appearance.resolution_deg(seen)
        if resolution_deg > WIDE_BEAM_DEG:
            seen = degrade(seen, appearance.nside_for_beam(seen, PIXELS_PER_BEAM))
            detail, power = _whitened(seen)
            noise = np.zeros(detail.size)
        else:
            detail, power = _high_passed(seen)
            noise = seen.white_variance

        density = harmonics.mode_density(power.size - 1)
        variance = density @ power
        modes = min(float(4 * np.pi * variance**2 / (density @ power**2)), detail.size)
        values = np.where(seen.mask, detail / np.sqrt(variance + noise), 0.0)

        # Power that is high everywhere is for the other checks to name.
        robust_rms = np.median(np.abs(values[seen.mask])) / ndtri(0.75)
        return cls(seen, values / max(robust_rms, 1.0), resolution_deg, modes)

    def direction(self, pixel: int) -> Real:
        """The centre of a pixel."""
        return pixel_directions(self.instrument.nside, np.array(pixel))

    def disc(self, pixel: int, radius_deg: float) -> Indices:
        """The pixels around this one, masked or not."""
        return disc_pixels(self.instrument.nside, self.direction(pixel), radius_deg)

    def place(self, pixel: int) -> str:
        """A pixel's height and Galactic position, in words."""
        lon, lat = to_galactic(self.direction(pixel), self.instrument.frame)
        height = abs(self.values[pixel])
        return f"{height:.0f} sigma at (l, b) = ({round(lon) % 360}, {round(lat):+d})"


def _high_passed(seen: Observation) -> tuple[Real, Real]:
    """The map less its smoothed self, and the spectrum of all but its white noise in that."""
    window = windows.gaussian_beam(60 * SMOOTHING_DEG, seen.lmax)
    pixels = appearance.without_dipole(seen)
    coverage = harmonics.smooth(seen.mask.astype(float), window)
    detail = pixels - harmonics.smooth(pixels, window) / np.maximum(coverage, LEAST_COVERAGE)
    return detail, seen.smooth_spectrum * (1 - window) ** 2


def _whitened(seen: Observation) -> tuple[Real, Real]:
    """The Wiener filter in units of each multipole's rms, and its spectrum at best.

    That is with no mask and the lowest noise. A wide beam hides a foreground's small scales from
    the eye, but not from the analyses, which undo it like this.
    """
    workspace = _with_whitening_floor(seen) or seen.workspace
    regular = workspace.instrument
    spectrum = regular.spectrum[: regular.lmax + 1].copy()
    spectrum[:LOWEST_MULTIPOLE] = 0.0

    filtered = workspace.inverse.filter(seen.data, accuracy=WHITENING_ACCURACY)
    detail = harmonics.synthesise(harmonics.scale(filtered, np.sqrt(spectrum)), seen.nside)
    return detail, spectrum * best_weights(regular)


@once_per_instrument
def _with_whitening_floor(instrument: Instrument) -> Workspace | None:
    """None if the noise is above that floor everywhere."""
    floor = WHITENING_FLOOR**2 * instrument.signal_variance
    if instrument.noise.variance.min() >= floor:
        return None
    noise = WhiteNoise(np.maximum(instrument.noise.variance, floor))
    return workspace_of(with_noise(instrument, noise))
