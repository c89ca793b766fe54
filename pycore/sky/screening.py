"""What every analysis does first: hold the map against its description."""

from pycore.sky.observation import Observation
from pycore.sky.plausibility import require_plausible_power


def screened(observation: Observation) -> Observation:
    """The observation to analyse, or an InputError that names what is wrong with it."""
    require_plausible_power(observation)
    return observation
