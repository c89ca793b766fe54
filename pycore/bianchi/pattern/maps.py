"""One pattern as coefficients, as a map, and planted in a sky."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.bianchi.pattern import template
from pycore.bianchi.settings import Pattern
from pycore.errors import InputError
from pycore.sky import harmonics, modes
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation


def pattern_alm(pattern: Pattern, lmax: int, frame: str = "galactic") -> Complex:
    """A pattern's harmonic coefficients, with its dipole and with no beam.

    Parameters
    ----------
    pattern : Pattern
        Its parameters.
    lmax : int
        The highest multipole.
    frame : {"galactic", "ecliptic", "equatorial"}
        That of the coefficients. The pattern's angles are always Galactic.

    Returns
    -------
    ndarray
        The complex a_ℓm in µK, in healpy's order.

    Raises
    ------
    InputError
        If `lmax` is under 1, or higher than a pattern can be computed to.
    """
    if not 1 <= lmax <= template.MAX_L:
        raise InputError(f"a pattern's lmax must be 1 to {template.MAX_L}, not {lmax}")
    unit, alpha, beta = template.of_pattern(pattern, lmax)
    turned = pattern.vorticity * unit
    return modes.to_alm(template.rotate(turned, alpha, beta)[0, 0], frame)


def pattern_map(observation: Instrument, pattern: Pattern, lmax: int | None = None) -> Real:
    """A pattern as an observation would see it, with no monopole or dipole.

    Parameters
    ----------
    observation : Observation or Instrument
        It gives the beam, the Nside and the frame.
    pattern : Pattern
        Its parameters.
    lmax : int, optional
        The highest multipole. By default it is the highest that the observation holds.

    Returns
    -------
    ndarray
        The whole sky in µK, in RING order.
    """
    lmax = min(observation.lmax, template.MAX_L if lmax is None else lmax)
    window = np.where(np.arange(lmax + 1) < 2, 0.0, observation.transfer[: lmax + 1])
    alm = harmonics.scale(pattern_alm(pattern, lmax, observation.frame), window)
    return harmonics.synthesise(alm, observation.nside)


def plant(observation: Observation, pattern: Pattern) -> Observation:
    """Add a pattern to a sky.

    Parameters
    ----------
    observation : Observation
        The sky, which is left as it is.
    pattern : Pattern
        What is added, through the observation's beam.

    Returns
    -------
    Observation
        The sky with the pattern.
    """
    return observation.with_data(observation.data + pattern_map(observation, pattern))
