from dataclasses import replace

import numpy as np
import pytest

from pycore import dipole
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.dipole.resolution import analysed_observation
from pycore.sky import harmonics
from pycore.sky.checks.screening import screened
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources import texture
from tests.sky.smoothed import cap, smoothed_sky

MODULATION = dipole.DipoleSettings(lmax=32, spectrum="fixed")


def mean_p_value(searches, mask, *, check_noise):
    skies = [
        replace(smoothed_sky(16, 640, seed=seed, mask=mask), check_noise=check_noise)
        for seed in range(40)
    ]
    battery = Battery(screened(skies[0]), searches, seed=0)
    nulls = battery.null_values(80, seed=0)[:, 0]
    return np.mean([np.mean(nulls >= battery.measure(sky.data)[0]) for sky in skies])


@pytest.mark.parametrize(
    ("searches", "mask"),
    [(requests_of(sources=[texture()]), None), (requests_of(dipole=MODULATION), cap(16))],
)
def test_p_values_are_fair_with_a_floor(searches, mask):
    # The mean of 40 p-values from 80 null skies scatters by 0.056.
    assert mean_p_value(searches, mask, check_noise=True) == pytest.approx(0.5, abs=0.17)


def test_floor_taken_as_noise_spoils_the_textures_p_values():
    assert mean_p_value(requests_of(sources=[texture()]), None, check_noise=False) > 0.7


def test_modulations_likelihood_expects_the_power_that_the_map_has():
    """The χ² of the modulated multipoles, less what it would be if the map held the floor, in σ."""
    sky = smoothed_sky(16, 640, seed=0, mask=cap(16))
    assert power_deficit(screened(sky)) > 1
    assert power_deficit(analysed_observation(sky, MODULATION)) == pytest.approx(0, abs=0.25)


def power_deficit(seen):
    inverse = InverseCovariance(seen)
    modelled = np.mean(
        [low_power(inverse, with_the_models_noise(seen, seed)) for seed in range(20)]
    )
    return (modelled - low_power(inverse, seen.data)) / np.sqrt(2 * modelled)


def low_power(inverse, pixels):
    filtered = harmonics.truncate(inverse.filter(pixels), MODULATION.lmax)
    return np.sum(
        harmonics.to_real(harmonics.scale(filtered, np.sqrt(inverse.instrument.spectrum))) ** 2
    )


def with_the_models_noise(seen, seed):
    return seen.data + np.sqrt(seen.noise.floor) * np.random.default_rng(seed).standard_normal(
        seen.data.size
    )
