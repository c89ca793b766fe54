"""Modulated skies."""

import numpy as np

from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.settings import DipoleSettings
from pycore.runtime.streams import stream
from pycore.sky.geometry import from_galactic
from pycore.sky.observation import Observation


def simulate(
    observation: Observation,
    *,
    amplitude: float,
    lon_deg: float,
    lat_deg: float,
    lmax: int,
    alpha: float = 0.0,
    pivot: float = 16.0,
    seed: int,
) -> Observation:
    """The sky that `pycore.simulate` draws from this seed, modulated by amplitude × (ℓ/pivot)^alpha up to lmax."""
    model = SkyModel(observation, DipoleSettings(lmax=lmax, pivot=pivot))
    vector = np.asarray(amplitude * from_galactic(lon_deg, lat_deg, observation.frame))
    return observation.with_data(
        model.draw_sky(model.fiducial, Parameters(vector, alpha), stream(seed, "sky"))[0]
    )
