"""One pattern as coefficients, as a map, and planted in a sky."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.bianchi.pattern import template
from pycore.bianchi.settings import Pattern
from pycore.errors import InputError
from pycore.sky import harmonics, modes
from pycore.sky.observation import Observation


def pattern_alm(pattern: Pattern, lmax: int, frame: str = "galactic") -> Complex:
    """In µK and healpy's order, with the dipole and with no beam."""
    if not 1 <= lmax <= template.MAX_L:
        raise InputError(f"a pattern's lmax must be 1 to {template.MAX_L}, not {lmax}")
    shape = np.array(
        [[pattern.omega_m, max(1 - pattern.omega_m - pattern.omega_lambda, 0.0), pattern.x]]
    )
    values = pattern.vorticity * template.coefficients(
        shape, pattern.handedness, lmax, pattern.emission_redshift
    )
    alpha, beta, gamma = np.radians([[pattern.alpha_deg], [pattern.beta_deg], [pattern.gamma_deg]])
    return modes.to_alm(template.rotate(values * np.exp(-1j * gamma), alpha, beta)[0, 0], frame)


def pattern_map(observation: Observation, pattern: Pattern, lmax: int | None = None) -> Real:
    """The multipoles from 2 to `lmax`, by default all that the observation holds, with its beam and frame."""
    lmax = min(observation.lmax, template.MAX_L if lmax is None else lmax)
    window = observation.transfer[: lmax + 1] * (np.arange(lmax + 1) >= 2)
    alm = harmonics.scale(pattern_alm(pattern, lmax, observation.frame), window)
    return harmonics.synthesise(alm, observation.nside)


def plant(observation: Observation, pattern: Pattern) -> Observation:
    return observation.with_data(observation.data + pattern_map(observation, pattern))
