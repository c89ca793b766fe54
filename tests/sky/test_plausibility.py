from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore import bianchi, dipole, sources
from pycore.sky.checks.plausibility import compare_power, require_plausible_power
from pycore.sky.checks.screening import screened
from tests.skies import make_sky

NSIDE = 64
FWHM = 100
PATTERN = {
    "handedness": "left",
    "omega_m": 0.2,
    "omega_lambda": 0.3,
    "x": 0.6,
    "vorticity": 5e-9,
    "beta_deg": 80,
}


@pytest.fixture(scope="module")
def sky():
    return make_sky(NSIDE, fwhm_arcmin=FWHM)


def judged(observation):
    require_plausible_power(observation)
    return [band.ratio for band in compare_power(observation) if band.allowed]


def test_model_is_the_mean_power_through_the_mask(sky):
    ratios = np.mean([judged(pycore.simulate(sky, seed=seed)) for seed in range(30)], axis=0)
    np.testing.assert_allclose(ratios, np.ones(4), atol=0.03)


@pytest.mark.parametrize(
    "anomaly",
    [
        lambda sky: sources.plant(
            sky, [sources.Source(sources.bubble(), 30, 20, size, 1e-4) for size in (8, 80)]
        ),
        lambda sky: dipole.simulate(sky, amplitude=0.5, lon_deg=0, lat_deg=90, lmax=128, seed=0),
        lambda sky: bianchi.plant(sky, bianchi.Pattern(**PATTERN)),
        lambda sky: sky.with_data(
            make_sky(NSIDE, fwhm_arcmin=FWHM, rms=1e-3, spectrum="wmap7").data
        ),
    ],
)
def test_anomalies_and_a_noise_floor_pass(sky, anomaly):
    assert len(judged(anomaly(sky))) == 4


@pytest.mark.parametrize(
    ("told", "cause"),
    [
        (lambda sky: sky.with_data(sky.data / 1e3), "in mK and read as uK"),
        (lambda sky: sky.with_data(sky.data * 1e6), "read as K"),
        (lambda sky: sky.with_data(sky.data * 2.725), "calibration"),
        (lambda sky: sky.with_data(sky.data / 2.7255), "dimensionless, and was read as K"),
        (lambda sky: sky.with_data(sky.data / 2.7255e6), "dimensionless, and was read as uK"),
        (
            lambda sky: replace(sky, spectrum=sky.spectrum * np.arange(sky.spectrum.size) ** 2 / 6),
            "not D_l",
        ),
        (
            lambda sky: make_sky(NSIDE, fwhm_arcmin=FWHM / 60, pixel_window=False).with_data(
                sky.data
            ),
            "arcminutes",
        ),
        (lambda sky: make_sky(NSIDE, fwhm_arcmin=70).with_data(sky.data), "smoother"),
        (lambda sky: make_sky(NSIDE, fwhm_arcmin=130).with_data(sky.data), "beam too wide"),
        (
            lambda sky: sky.with_data(make_sky(NSIDE, fwhm_arcmin=FWHM, rms=40).data),
            "noise too low",
        ),
        (
            lambda sky: make_sky(NSIDE, fwhm_arcmin=FWHM, rms=200).with_data(sky.data),
            "noise is too high",
        ),
    ],
)
def test_wrong_description_is_refused_with_its_cause(sky, told, cause):
    with pytest.raises(pycore.InputError, match=cause):
        require_plausible_power(told(sky))


def test_sharp_map_of_point_samples_passes():
    assert judged(make_sky(16, fwhm_arcmin=5, pixel_window=False)) == pytest.approx([1], abs=0.15)


def test_region_emptied_before_a_dipole_was_removed_is_refused():
    whole = make_sky(32, masked=False)
    keep = pycore.galactic_mask(32, cut_deg=10)
    emptied = healpy.remove_dipole(whole.data * keep).astype(np.float32)
    usual = {"fwhm_arcmin": 250, "noise_rms_uK": 5}
    with pytest.raises(pycore.InputError, match="Give that mask"):
        screened(pycore.Observation.from_arrays(emptied, **usual))
    assert judged(pycore.Observation.from_arrays(emptied, mask=keep, **usual))


def test_galaxy_must_be_masked_unless_the_check_is_off(sky):
    latitude = healpy.pix2ang(NSIDE, np.arange(sky.data.size), lonlat=True)[1]
    clean = make_sky(NSIDE, fwhm_arcmin=FWHM, masked=False)
    galaxy = 1500 * np.exp(-((latitude / 1.5) ** 2))
    assert judged(sky.with_data(sky.data + galaxy)) == pytest.approx(judged(sky))
    with pytest.raises(pycore.InputError, match="foreground"):
        require_plausible_power(clean.with_data(clean.data + galaxy))
    assert max(judged(replace(clean, check_power=False).with_data(clean.data + galaxy))) > 2
