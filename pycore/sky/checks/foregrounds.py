"""Foregrounds left unmasked, told by their shape.

A strong anomaly is as bright as a foreground, so brightness cannot tell them apart. But the Galaxy lies along its
plane, and a point source is as sharp as the beam. Both are looked for in the map's small scales.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import healpy
import numpy as np
from scipy.special import ndtri
from scipy.stats import chi2

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.sky import appearance, harmonics, windows
from pycore.sky.degrade import degrade
from pycore.sky.geometry import disc_pixels, frame_rotation, offset, pixel_directions, to_galactic
from pycore.sky.noise import WhiteNoise
from pycore.sky.null_skies import best_weights
from pycore.sky.observation import Observation
from pycore.sky.pixels import OVERRIDE

# The analyses draw next to nothing from finer scales.
CHECKED_NSIDE = 128
# Scales above this FWHM are taken out.
SMOOTHING_DEG = 5.0
# Under a wider beam than this the map is whitened instead.
WIDE_BEAM_DEG, PIXELS_PER_BEAM = 1.5, 2.5
# That runs from this multipole to where the CMB meets a noise of this share of its rms.
LOWEST_MULTIPOLE, WHITENING_FLOOR = 8, 0.03
OUTLIER_SIGMAS = 6.0
BRIGHT_SIGMAS = 3.0
# A foreground is refused once it adds this share to the variance of the whole map's small scales.
PLANE_SHARE, POINT_SHARE = 0.05, 0.03
# The chance that a band of an ordinary sky has enough variance to count.
FALSE_ALARM = 1e-4
NARROWEST_BAND_DEG, WIDEST_BAND_DEG = 2.0, 12.0
# The smallest source in the priors keeps more than this share of its peak at this radius.
SHARP_FALL, SOURCE_RADIUS_DEG = 0.4, 1.0
# Under a wider beam than that, so many sharp peaks may be sources.
UNRESOLVED_SOURCES = 12


@dataclass(frozen=True)
class SmallScales:
    observation: Observation
    values: Real
    """In σ, and zero where masked."""
    resolution_deg: float
    """The FWHM of the beam and the pixels together."""
    modes: float
    """The number of independent values on the whole sphere."""

    @classmethod
    def of(cls, observation: Observation) -> "SmallScales":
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
        typical = np.median(np.abs(values[seen.mask])) / ndtri(0.75)
        return cls(seen, values / max(typical, 1.0), resolution_deg, modes)

    def disc(self, pixel: int, radius_deg: float) -> Indices:
        nside = self.observation.nside
        return disc_pixels(nside, pixel_directions(nside, np.array(pixel)), radius_deg)

    def place(self, pixel: int) -> str:
        lon, lat = to_galactic(
            pixel_directions(self.observation.nside, np.array(pixel)), self.observation.frame
        )
        return (
            f"{abs(self.values[pixel]):.0f} sigma at (l, b) = ({round(lon) % 360}, {round(lat):+d})"
        )


def _high_passed(seen: Observation) -> tuple[Real, Real]:
    """The map less its smoothed self, and the spectrum of the CMB in that."""
    window = windows.gaussian_beam(60 * SMOOTHING_DEG, seen.lmax)
    pixels = appearance.without_dipole(seen)
    coverage = harmonics.smooth(seen.mask.astype(float), window)
    detail = pixels - harmonics.smooth(pixels, window) / np.maximum(coverage, 1e-3)
    return detail, seen.signal_spectrum * (1 - window) ** 2


def _whitened(seen: Observation) -> tuple[Real, Real]:
    """The Wiener filter in units of each multipole's rms, and its spectrum with no mask and the lowest noise.

    A wide beam hides a foreground's small scales from the eye, but not from the analyses, which undo it like this.
    """
    floor = WHITENING_FLOOR**2 * seen.signal_variance
    regular = replace(seen, noise=WhiteNoise(np.maximum(seen.noise.variance, floor)))
    spectrum = regular.spectrum[: regular.lmax + 1] * (
        np.arange(regular.lmax + 1) >= LOWEST_MULTIPOLE
    )
    filtered = regular.workspace.inverse.filter(regular.data, accuracy=1.0)
    detail = harmonics.synthesise(harmonics.scale(filtered, np.sqrt(spectrum)), seen.nside)
    return detail, spectrum * best_weights(regular)


@dataclass(frozen=True)
class Foreground:
    severity: float
    """Above 1, the map is refused."""
    text: str
    """What it is, and where."""


def find_foreground(observation: Observation) -> Foreground | None:
    """However faint."""
    detail = SmallScales.of(observation)
    plane = max(_along_the_plane(detail), key=lambda each: each.severity, default=None)
    points = _point_sources(detail)
    if plane and points and plane.severity > 0:
        return Foreground(max(plane.severity, points.severity), f"{plane.text}; and {points.text}")
    return points or plane


def require_faint(foreground: Foreground | None) -> None:
    if foreground and foreground.severity > 1:
        raise InputError(
            f"a foreground is left unmasked: {foreground.text}. Cover it with sky.mask. {OVERRIDE}"
        )


def _along_the_plane(detail: SmallScales) -> Iterator[Foreground]:
    """Bands about the plane with too much variance, and brighter features than all the rest of the sky."""
    seen = detail.observation
    squares = detail.values**2
    brightness = np.maximum(squares - BRIGHT_SIGMAS**2, 0.0)
    pole = frame_rotation("galactic", seen.frame)[:, 2]
    heights = np.abs(pixel_directions(seen.nside, np.arange(squares.size)) @ pole)

    half_width_deg = max(NARROWEST_BAND_DEG, detail.resolution_deg / 2)
    while half_width_deg <= WIDEST_BAND_DEG:
        band = seen.mask & (heights <= np.sin(np.radians(half_width_deg)))
        brightest = int(np.argmax(squares * band))
        # One source may lie on the plane by chance.
        rest = band.copy()
        rest[detail.disc(brightest, 2 * half_width_deg)] = False
        modes_per_pixel = detail.modes / squares.size
        chance = chi2.sf(modes_per_pixel * squares[rest].sum(), modes_per_pixel * rest.sum())
        if chance < FALSE_ALARM and brightness[rest].sum() > brightness[~band].sum():
            yield Foreground(
                float(np.sum(squares[rest] - 1) / seen.mask.sum() / PLANE_SHARE),
                f"within {half_width_deg:.0f} deg of the Galactic plane the small scales have "
                f"{squares[band].mean():.1f} times the model's variance, and reach {detail.place(brightest)}",
            )
        elif band[np.argmax(squares)] and squares[brightest] > OUTLIER_SIGMAS**2:
            yield Foreground(
                0.0,
                f"the brightest feature, of {detail.place(brightest)}, is on the Galactic plane",
            )
        half_width_deg *= 2


def _point_sources(detail: SmallScales) -> Foreground | None:
    """Outliers that fall away faster than any source in the priors."""
    seen = detail.observation
    heights = np.abs(detail.values)
    outliers = np.flatnonzero(heights > OUTLIER_SIGMAS)
    if not outliers.size:
        return None
    peaks = outliers[
        heights[outliers] >= heights[healpy.get_all_neighbours(seen.nside, outliers)].max(axis=0)
    ]
    radius_deg = max(SOURCE_RADIUS_DEG, 0.75 * detail.resolution_deg)
    is_resolved = radius_deg == SOURCE_RADIUS_DEG

    def is_sharp(pixel: int) -> bool:
        centre = pixel_directions(seen.nside, np.array(pixel))
        ring = offset(centre, np.radians(radius_deg), np.linspace(0, 2 * np.pi, 12, endpoint=False))
        around = healpy.get_interp_val(detail.values, *healpy.vec2ang(ring)) / detail.values[pixel]
        by_axis = around.reshape(2, -1).max(axis=0)
        # Under a wide beam a bubble's edge is a narrow ridge too, so there a peak must fall in every direction.
        return bool((by_axis.min() if is_resolved else by_axis.max()) < SHARP_FALL)

    points = [int(pixel) for pixel in peaks[np.argsort(-heights[peaks])] if is_sharp(pixel)]
    if len(points) <= (0 if is_resolved else UNRESOLVED_SOURCES):
        return None
    covered = np.zeros(heights.size, bool)
    for pixel in points:
        covered[detail.disc(pixel, 2 * radius_deg)] = True
    share = float(np.sum(heights[covered & seen.mask] ** 2 - 1) / seen.mask.sum())
    return Foreground(
        share / POINT_SHARE,
        f"peaks as sharp as the beam ({len(points)} of them, over {OUTLIER_SIGMAS:g} sigma) add {share:.1%} to the "
        f"variance of the small scales, and reach {detail.place(points[0])}",
    )
