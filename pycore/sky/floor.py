"""A noise floor: white noise that keeps the covariance regular, and that a smoothed map lacks.

Wherever the floor is near the CMB's power, the map has less power than the model. Null skies must
lack it too, and an analysis that measures power there needs a lower floor.
"""

from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky.checks.noise_level import measure_noise
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument, once_per_instrument, with_noise
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.noise import WhiteNoise
from pycore.sky.observation import Observation

# The stated noise stands unless the map is this many σ from it.
SIGMAS = 4.0
# A map that holds less than this fraction of the stated variance keeps the rest as a floor.
FLOOR_BELOW = 0.25
# The bias that a floor may leave in one C_ℓ, in σ.
MULTIPOLE_BIAS = 0.25
# The same for the asymmetry in power that a one-sided mask makes of all their biases.
ASYMMETRY_BIAS = 0.1
# As a fraction of the CMB's rms. Below it, a solve takes many hundreds of iterations.
LOWEST_FLOOR = 5e-4
# Null skies keep this fraction of the floor's variance, so that their noise is never zero.
TRACE_OF_FLOOR = 1e-6


def with_measured_noise(observation: Observation) -> Observation:
    """With the noise that the map holds, if that is clearly not what was stated."""
    measured = measure_noise(observation)
    stated = observation.noise.variance
    if is_all_floor(observation) and measured.level > max(measured.doubt, FLOOR_BELOW):
        return replace(observation, noise=WhiteNoise(measured.level * stated))
    if measured.significance < SIGMAS:
        return observation

    if measured.level < FLOOR_BELOW:
        absent = np.where(observation.mask, (1 - measured.level) * stated, 0.0)
        return replace(observation, noise=WhiteNoise(stated, floor=absent))
    if abs(measured.level - 1) < measured.doubt:
        return observation
    return replace(observation, noise=WhiteNoise(measured.level * stated))


def is_all_floor(instrument: Instrument) -> bool:
    """Whether no white noise was stated, so that all of it is a floor that pycore chose."""
    floor = instrument.noise.floor
    return floor is not None and not instrument.noise.held_variance.any(where=instrument.mask)


def without_floor(instrument: Instrument) -> Instrument:
    """The model to draw null skies from. It is too near to singular to be inverted."""
    return instrument if instrument.noise.floor is None else _with_held_noise(instrument)


@once_per_instrument
def _with_held_noise(instrument: Instrument) -> Instrument:
    noise = WhiteNoise(instrument.noise.with_floor_scaled(TRACE_OF_FLOOR).variance)
    return with_noise(instrument, noise)


def with_low_floor(observation: Observation, lmax: int) -> Observation:
    """With a floor so low that it does not bias the power up to `lmax`.

    Raises
    ------
    InputError
        If such a floor is too low to keep the covariance regular.
    """
    if observation.noise.floor is None:
        return observation
    floor = _typical_floor(observation)
    allowed = _highest_floors(observation)
    wanted = allowed[min(lmax, allowed.size - 1)]
    if floor <= wanted:
        return observation

    if wanted < _lowest_floor(observation):
        raise InputError(
            f"the map holds next to no noise, and at l = {lmax} its beam leaves too little of the "
            "CMB for any noise floor to lie below it: "
            f"lower lmax to {highest_safe_lmax(observation) - 1} or less"
        )

    lowered = replace(observation, noise=observation.noise.with_floor_scaled(wanted / floor))
    # What lay far below the first floor, such as the errors of averaging pixels, may show now.
    return with_measured_noise(lowered) if observation.check_noise else lowered


def highest_safe_lmax(instrument: Instrument) -> int:
    """The highest `lmax` that `with_low_floor` accepts, or the last that the map holds."""
    if instrument.noise.floor is None:
        return instrument.lmax
    return int(np.count_nonzero(_highest_floors(instrument) >= _lowest_floor(instrument))) - 1


def _typical_floor(instrument: Instrument) -> float:
    assert instrument.noise.floor is not None
    return float(np.median(instrument.noise.floor[instrument.mask]))


def _lowest_floor(instrument: Instrument) -> float:
    """In µK² a pixel."""
    return min(LOWEST_FLOOR**2 * instrument.smooth_variance, _typical_floor(instrument))


def _highest_floors(instrument: Instrument) -> Real:
    """In µK² a pixel, for each lmax from 0. A floor N makes the power S look low by N/S."""
    held = without_floor(instrument)
    ell = np.arange(FIRST_MULTIPOLE, held.lmax + 1)
    power = held.smooth_spectrum[FIRST_MULTIPOLE:] / held.pixel_area + held.typical_white_variance
    modes = instrument.f_sky * (2 * ell + 1)
    by_multipole = MULTIPOLE_BIAS * np.sqrt(2 / modes) * power

    summed_bias = _one_sidedness(instrument) * np.cumsum(modes / power)
    asymmetry_per_floor = summed_bias / np.sqrt(2 * np.cumsum(modes))

    floors = 1 / np.maximum(1 / by_multipole, asymmetry_per_floor / ASYMMETRY_BIAS)
    return np.minimum.accumulate(np.r_[np.full(FIRST_MULTIPOLE, np.inf), floors])


def _one_sidedness(instrument: Instrument) -> float:
    """The correlation between a gradient in power across the sky and the spectrum's level.

    It is 0 under an even mask, and 1 on a small patch.
    """
    directions = pixel_directions(instrument.nside, np.flatnonzero(instrument.mask))
    mean = directions.mean(axis=0)
    second_moments = directions.T @ directions / len(directions)
    return float(np.sqrt(mean @ np.linalg.solve(second_moments, mean)))
