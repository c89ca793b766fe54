"""What it costs to read the user's simulations."""

from pycore.contract import Cost
from pycore.simulations.library import Simulations
from pycore.sky.observation import Observation

# Of reading, hashing and averaging one of the user's files, and what is held meanwhile.
READ_SECONDS_PER_PIXEL = 4e-8
READ_BYTES_PER_PIXEL = 30


def reading_cost(sky: Observation, simulations: Simulations) -> Cost:
    """Its text says how many they are."""
    pixels = 12 * (simulations.listed_nside() or sky.nside) ** 2
    files = simulations.count + simulations.noise_count
    text = f"{simulations.count} simulations of your own"
    if simulations.noise_count:
        text += f", with {simulations.noise_count} of noise"
    return Cost(text, files * pixels * READ_SECONDS_PER_PIXEL, pixels * READ_BYTES_PER_PIXEL / 1e9)
