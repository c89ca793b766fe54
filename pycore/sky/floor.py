"""A noise floor: white noise that keeps the covariance regular, and that a smoothed map does not hold.

Wherever the floor is near the CMB's power, the map has less power than the model. Null skies must lack it too, and an
analysis that measures power there needs a lower floor.
"""

import weakref
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.checks.noise_level import measure_noise
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.noise import WhiteNoise
from pycore.sky.observation import Observation

# The stated noise stands unless the map is this many σ from it.
SIGMAS = 4.0
# A map that holds less than this share of the stated variance keeps the rest as a floor.
FLOOR_BELOW = 0.25
# The bias that a floor may leave, in σ: in one C_ℓ, and in the modulation that a one-sided mask makes of them all.
MULTIPOLE_BIAS, MODULATION_BIAS = 0.25, 0.1
# As a share of the CMB's rms. Below it, a solve takes many hundreds of iterations.
LOWEST_FLOOR = 5e-4
_WITHOUT_FLOOR: weakref.WeakKeyDictionary[Instrument, Instrument] = weakref.WeakKeyDictionary()


def with_measured_noise(observation: Observation) -> Observation:
    """With the noise that the map holds, if that is clearly not what was stated."""
    level, significance, doubt = measure_noise(observation)
    if significance < SIGMAS:
        return observation
    if level < FLOOR_BELOW:
        absent = np.where(observation.mask, (1 - level) * observation.noise.variance, 0.0)
        return replace(observation, noise=WhiteNoise(observation.noise.variance, absent))
    if abs(level - 1) < doubt:
        return observation
    return replace(observation, noise=WhiteNoise(level * observation.noise.variance))


def without_floor(instrument: Instrument) -> Instrument:
    """The model to draw null skies from. It is too near to singular to be inverted."""
    if instrument.noise.floor is None:
        return instrument
    if instrument not in _WITHOUT_FLOOR:
        variance = instrument.noise.with_floor_scaled(1e-6).variance
        _WITHOUT_FLOOR[instrument] = replace(instrument, noise=WhiteNoise(variance))
    return _WITHOUT_FLOOR[instrument]


def with_low_floor(observation: Observation, lmax: int) -> Observation:
    """With a floor so low that it does not bias the power up to `lmax`, or an InputError if that is too low."""
    if observation.noise.floor is None:
        return observation
    floor = float(np.median(observation.noise.floor[observation.mask]))
    allowed = _highest_floors(observation)
    wanted = allowed[min(lmax, allowed.size - 1)]
    if floor <= wanted:
        return observation
    lowest = min(LOWEST_FLOOR**2 * observation.signal_variance, floor)
    if wanted < lowest:
        raise InputError(
            f"the map holds next to no noise, and at l = {lmax} its beam leaves too little of the CMB for any noise "
            f"floor to lie below it: lower lmax to {np.count_nonzero(allowed >= lowest) - 2} or less"
        )
    # What lay far below the old floor, such as the errors of averaging pixels, may not be below the new one.
    return with_measured_noise(
        replace(observation, noise=observation.noise.with_floor_scaled(wanted / floor))
    )


def _highest_floors(observation: Observation) -> Real:
    """For each highest multipole, in µK² a pixel. A floor N makes the power S look low by N/S."""
    held = without_floor(observation)
    power = held.signal_spectrum[2:] / held.pixel_area + held.typical_white_variance
    modes = observation.f_sky * (2 * np.arange(2, held.lmax + 1) + 1)
    by_multipole = MULTIPOLE_BIAS * np.sqrt(2 / modes) * power
    bias_per_floor = (
        _one_sidedness(observation) * np.cumsum(modes / power) / np.sqrt(2 * np.cumsum(modes))
    )
    floors = 1 / np.maximum(1 / by_multipole, bias_per_floor / MODULATION_BIAS)
    return np.minimum.accumulate(np.r_[np.inf, np.inf, floors])


def _one_sidedness(observation: Observation) -> float:
    """The correlation between a modulation and the spectrum's level: 0 under an even mask, and 1 on a small patch."""
    directions = pixel_directions(observation.nside, np.flatnonzero(observation.mask))
    mean = directions.mean(axis=0)
    return float(np.sqrt(mean @ np.linalg.solve(directions.T @ directions / len(directions), mean)))
