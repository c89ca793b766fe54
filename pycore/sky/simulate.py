"""Simulated skies, and survey-like masks and noise to see them through."""

import numpy as np

from pycore.arrays import Complex, Flags, Real
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.geometry import disc_pixels, frame_rotation, heights_along
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation


def simulate(observation: Observation, *, seed: int) -> Observation:
    """An isotropic Gaussian sky with the observation's spectrum, beam, noise and mask.

    Parameters
    ----------
    observation : Observation
        Its own map is not used, and may be blank.
    seed : int
        The same seed gives the same sky.

    Returns
    -------
    Observation
        It shares the work that depends on the instrument, as one from `with_data` does.
    """
    pixels, _ = draw_sky(observation, stream(seed, "sky"))
    return observation.with_data(pixels)


def draw_sky(instrument: Instrument, rng: np.random.Generator) -> tuple[Real, Complex]:
    """A null sky's map, and the coefficients of the CMB in it through the beam. Both are in µK.

    The map is zero where masked, and lacks any noise floor.
    """
    held = without_floor(instrument)
    alm = harmonics.draw_alm(held.signal_spectrum, rng)
    return noisy_map(held, alm, rng), harmonics.truncate(alm, instrument.lmax)


def noisy_map(instrument: Instrument, smoothed_alm: Complex, rng: np.random.Generator) -> Real:
    """The map in µK of coefficients to lmax, with a draw of all the noise. It is zero if masked."""
    correlated = draw_correlated_noise(instrument, rng)
    if correlated is not None:
        smoothed_alm = smoothed_alm + correlated
    # Not `effective_noise`, which the instrument would keep, at up to Nside 2048.
    noise = instrument.noise.plus(instrument.unresolved_variance).draw(rng)
    pixels = harmonics.synthesise(smoothed_alm, instrument.nside) + noise
    return np.where(instrument.mask, pixels, 0.0)


def draw_correlated_noise(instrument: Instrument, rng: np.random.Generator) -> Complex | None:
    """Its coefficients to lmax in µK, or None, with no use of `rng`, if the noise is white."""
    if not instrument.noise_spectrum.size:
        return None
    return harmonics.draw_alm(instrument.correlated_spectrum, rng)


def galactic_mask(
    nside: int, *, cut_deg: float, holes: int = 0, hole_radius_deg: float = 0.6, seed: int = 0
) -> Flags:
    """A mask of the Galactic plane, with holes at random places as for point sources.

    Parameters
    ----------
    nside : int
        The HEALPix resolution.
    cut_deg : float
        Galactic latitudes within so many degrees of the plane are masked.
    holes : int, default 0
        The number of masked discs.
    hole_radius_deg : float, default 0.6
        Their radius, in degrees.
    seed : int, default 0
        For their places.

    Returns
    -------
    ndarray of bool
        A Galactic map in RING order. True keeps a pixel.
    """
    [heights] = heights_along(np.array([[0.0, 0.0, 1.0]]), nside)
    keep = np.abs(heights) >= np.sin(np.radians(cut_deg))
    for vector in stream(seed, "holes").standard_normal((holes, 3)):
        centre = vector / np.linalg.norm(vector)
        keep[disc_pixels(nside, centre, hole_radius_deg)] = False
    return keep


def scan_variance(nside: int, *, contrast: float) -> Real:
    """The uneven noise of a satellite that sees the ecliptic poles most often.

    Parameters
    ----------
    nside : int
        The HEALPix resolution.
    contrast : float
        The variance is this many times lower at the ecliptic poles than on the ecliptic.

    Returns
    -------
    ndarray
        A relative variance of mean 1, as a Galactic map in RING order.
    """
    [heights] = heights_along(frame_rotation("galactic", "ecliptic")[2:], nside)
    variance = 1 / (1 + (contrast - 1) * np.square(heights**2))
    return variance / variance.mean()
