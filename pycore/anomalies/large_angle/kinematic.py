"""The quadrupole that the Sun's motion makes of the CMB's mean temperature."""

import numpy as np

from pycore.arrays import Real
from pycore.sky import harmonics, sun
from pycore.sky.geometry import from_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.observation import T_CMB_UK

QUADRUPOLE = 2


def kinematic_quadrupole(instrument: Instrument) -> Real:
    """T₀ β² (cos²θ − ⅓) through the beam, as a map in µK that is zero where masked.

    θ is the angle from the Sun's direction, and β its speed over that of light. This is the part
    that is the same at all frequencies. Null skies lack it, so take it from the map alone.
    """
    window = np.zeros(QUADRUPOLE + 1)
    legendre_amplitude = 2 / 3 * T_CMB_UK * sun.SPEED**2
    window[-1] = legendre_amplitude / harmonics.mode_density(QUADRUPOLE)[-1]
    window[-1] *= instrument.transfer[QUADRUPOLE]
    apex = from_galactic(sun.LON_DEG, sun.LAT_DEG, instrument.frame)
    pixels = harmonics.synthesise(harmonics.radial_alm(window, apex), instrument.nside)
    return pixels * instrument.mask
