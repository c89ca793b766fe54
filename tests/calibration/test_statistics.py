from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from pycore import InputError, bianchi, dipole
from pycore.bianchi.pattern import template
from pycore.calibration import CalibrationSettings, InjectionSettings, calibrate
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.sources import bubble
from tests import reference
from tests.bianchi import slow
from tests.bianchi.test_evidence import LMAX, PLANTED, prior_patterns, settings
from tests.dipole import dense
from tests.skies import make_sky


@pytest.fixture(scope="module")
def sky():
    return make_sky(8)


@pytest.mark.parametrize("model", ["step", "power_law"])
def test_dipole_statistics_follow_the_exact_likelihood(sky, model):
    likelihood = dense.Likelihood(sky, 12)
    alphas, weights = reference.gauss(-2, 0, 4) if model == "power_law" else ([0.0], np.ones(1))
    nodes, shares, ln_factors = likelihood.posterior(
        alphas, weights / weights.sum(), radial=6, polar=4
    )
    battery = Battery(
        sky,
        requests_of(dipole=dipole.DipoleSettings(model=model, lmax=12, spectrum="fixed")),
        seed=0,
    )
    ln_bayes, amplitude = battery.measure(sky.data)
    assert ln_bayes == pytest.approx(ln_factors[0], abs=0.3)
    if model == "step":
        assert amplitude == pytest.approx(np.linalg.norm(shares @ nodes[:, :3]), abs=0.03)


@pytest.mark.parametrize("frame", ["galactic", "ecliptic"])
def test_pattern_statistic_matches_the_analysis(frame):
    sky = bianchi.plant(make_sky(8, frame=frame), PLANTED)
    (value,) = Battery(sky, requests_of(bianchi=settings()), seed=0).measure(sky.data)
    if frame == "galactic":
        exact = slow.ln_bayes_factor(sky, prior_patterns(9), 1e-9)
    else:
        exact = (
            bianchi.infer(sky, settings(tolerance=0.03))
            .models["fixed_decoupled"]
            .patterns["left"]
            .ln_bayes_factor
        )
    assert value == pytest.approx(exact, abs=0.1)


def test_coupled_statistic_matches_brute_force_at_one_cosmology(sky):
    priors = bianchi.Priors(lcdm_omega_lambda=(0.599, 0.601), lcdm_omega_k=(0.149, 0.151))
    coupled = bianchi.BianchiSettings(
        model="open_coupled", lmax=LMAX, handedness="left", priors=priors
    )
    planted = bianchi.plant(sky, PLANTED)
    shapes = np.c_[np.full(64, 0.25), np.full(64, 0.15), 0.01 + 0.99 * (np.arange(64) + 0.5) / 64]
    exact = slow.ln_bayes_factor(planted, template.coefficients(shapes, "left", LMAX, 1100), 1e-9)
    pinned = requests_of(
        bianchi=coupled, high_l=bianchi.FunctionLikelihood(lambda cl, lmin: 0.0, 12)
    )
    assert Battery(sky, pinned, seed=0).measure(planted.data)[0] == pytest.approx(exact, abs=0.05)


def test_extra_power_is_no_anomaly_where_the_spectrum_is_free(sky):
    free = requests_of(
        dipole=dipole.DipoleSettings(lmax=12), bianchi=settings(lmax=12, vary_amplitude=True)
    )
    fixed = requests_of(
        dipole=dipole.DipoleSettings(lmax=12, spectrum="fixed"), bianchi=settings(lmax=12)
    )
    free_change, fixed_change = (
        np.abs(battery.measure(1.3 * sky.data) - battery.measure(sky.data))
        for battery in (Battery(sky, searches, seed=0) for searches in (free, fixed))
    )
    assert np.all(free_change < fixed_change / 3)


def test_planted_signals_are_found_as_they_grow_and_intervals_cover(sky):
    ranges = {
        "sources": {"amplitudes": [1e-7, 3e-4], "sizes": [40]},
        "dipole": {"amplitudes": [1e-4, 0.8], "sizes": [12]},
    }
    inject = InjectionSettings(skies=40, coverage_skies=120, false_alarm=0.25, **ranges)
    model = replace(bubble(), size_range_deg=(20.0, 50.0))
    result = calibrate(
        sky,
        CalibrationSettings(skies=99, inject=inject),
        sources=[model],
        dipole=dipole.DipoleSettings(lmax=12),
    )
    assert list(result.recoveries) == ["sources_bubble", "dipole"]
    for recovery in result.recoveries.values():
        assert recovery.detected[0] == pytest.approx([0.25, 1], abs=0.2)
    for places in result.recoveries["sources_bubble"].places.values():
        assert kstest(places, "uniform").pvalue > 0.001
    assert np.mean(
        [result.recoveries["dipole"].covered(axis, 0.68) for axis in ("v_x", "v_y", "v_z")]
    ) == pytest.approx(0.68, abs=0.15)


@pytest.mark.parametrize(
    ("options", "searches", "message"),
    [
        ({}, {"dipole": dipole.DipoleSettings(model="none", lmax=8)}, "nothing to calibrate"),
        ({}, {"sources": [bubble(edge=True)]}, "edge"),
        ({"skies": 10, "inject": True}, {"sources": [bubble()]}, "more null skies"),
        (
            {"inject": {"sources": {"amplitudes": [100]}}},
            {"sources": [bubble()]},
            "sources.amplitudes must lie",
        ),
    ],
)
def test_requests_that_cannot_work_are_refused(sky, options, searches, message):
    with pytest.raises(InputError, match=message):
        calibrate(sky, CalibrationSettings(**options), **searches)
