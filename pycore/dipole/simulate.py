"""Modulated skies."""

import numpy as np

from pycore.dipole.model import motion
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.settings import DEFAULT_PIVOT, DipoleSettings
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.geometry import from_galactic
from pycore.sky.observation import Observation


def simulate(
    observation: Observation,
    *,
    amplitude: float,
    lon_deg: float,
    lat_deg: float,
    lmax: int,
    lmin: int = 2,
    alpha: float = 0.0,
    pivot: float = DEFAULT_PIVOT,
    boost_factor: float | None = None,
    seed: int,
) -> Observation:
    """The sky that `pycore.simulate` draws from this seed, with a dipole modulation.

    From ℓ = `lmin` to `lmax`, the amplitude at multipole ℓ is amplitude × (ℓ/pivot)^alpha. The
    noise is not modulated.

    Parameters
    ----------
    observation : Observation
        Gives the mask, beam, noise and spectrum. Its map is not used.
    amplitude : float
        A at the pivot: the fraction by which fluctuations grow in the stronger direction.
    lon_deg, lat_deg : float
        That direction, in Galactic degrees.
    lmax : int
        The highest modulated multipole.
    lmin : int, default 2
        The lowest one.
    alpha : float, default 0
        The index of the power law. With 0, the modulation is a step.
    pivot : float, default 16
        The multipole at which `amplitude` holds.
    boost_factor : float, optional
        If given, the sky holds our own motion too, with this factor as in `DipoleSettings`.
    seed : int
        Fixes the CMB and the noise.

    Returns
    -------
    Observation
        The simulated sky, seen in the same way.

    Raises
    ------
    InputError
        If the observation does not hold the CMB to lmax + 1.
    """
    held = without_floor(observation)
    model = SkyModel(held, DipoleSettings(lmin=lmin, lmax=lmax, pivot=pivot))
    vector = np.asarray(amplitude * from_galactic(lon_deg, lat_deg, observation.frame))
    pixels, alm = model.draw_sky(model.fiducial, Parameters(vector, alpha), stream(seed, "sky"))
    if boost_factor is not None:
        added = motion.change(held, alm, boost_factor)
        pixels += harmonics.synthesise(model.transfer * added, observation.nside)
    return observation.with_data(pixels)
