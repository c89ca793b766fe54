"""Simulated skies, and survey-like masks and noise to see them through."""

import healpy
import numpy as np

from pycore.arrays import Complex, Flags, Real
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.geometry import frame_rotation
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation


def simulate(observation: Observation, *, seed: int) -> Observation:
    """An isotropic Gaussian sky with the observation's spectrum, beam, noise and mask. Its own data are not used."""
    return observation.with_data(draw_sky(observation, stream(seed, "sky"))[0])


def draw_sky(instrument: Instrument, rng: np.random.Generator) -> tuple[Real, Complex]:
    """A null sky, with the noise that the map holds and zero where masked, and the coefficients of the CMB in it."""
    held = without_floor(instrument)
    alm = harmonics.draw_alm(held.signal_spectrum, rng)
    return noisy_map(held, alm, rng), harmonics.truncate(alm, instrument.lmax)


def noisy_map(instrument: Instrument, smoothed_alm: Complex, rng: np.random.Generator) -> Real:
    """The coefficients' map with a draw of the covariance's noise, and zero where masked."""
    noise = instrument.effective_noise.draw(rng)
    return np.where(
        instrument.mask, harmonics.synthesise(smoothed_alm, instrument.nside) + noise, 0.0
    )


def galactic_mask(
    nside: int, *, cut_deg: float, holes: int = 0, hole_radius_deg: float = 0.6, seed: int = 0
) -> Flags:
    """Masks |b| < cut_deg, and discs at random places as for point sources."""
    keep = np.abs(healpy.pix2vec(nside, np.arange(12 * nside**2))[2]) >= np.sin(np.radians(cut_deg))
    for centre in stream(seed, "holes").standard_normal((holes, 3)):
        keep[
            healpy.query_disc(nside, centre / np.linalg.norm(centre), np.radians(hole_radius_deg))
        ] = False
    return keep


def scan_variance(nside: int, *, contrast: float) -> Real:
    """A relative noise variance of mean 1, `contrast` times lower at the ecliptic poles than on the ecliptic."""
    height = frame_rotation("galactic", "ecliptic")[2] @ np.array(
        healpy.pix2vec(nside, np.arange(12 * nside**2))
    )
    variance = 1 / (1 + (contrast - 1) * height**4)
    return variance / variance.mean()
