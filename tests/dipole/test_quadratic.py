"""The quadratic estimator, against dense algebra."""

from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore import dipole
from pycore.dipole import DipoleSettings
from pycore.dipole.model import derived
from pycore.dipole.quadratic.correlations import Correlator, paired_training, plain_training
from pycore.dipole.quadratic.estimator import QuadraticEstimator, quadratic_estimate
from pycore.dipole.quadratic.statistic import DipoleStatistic
from pycore.sky.geometry import from_galactic
from pycore.sky.noise import WhiteNoise
from pycore.sky.null_skies import NullSky
from pycore.sky.view import MapView
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky

LMAX = 9
ALPHAS = np.array([0.0, -0.7])
SHAPES = DipoleSettings(lmax=LMAX).shape(ALPHAS)


def capped_sky(f_sky):
    heights = healpy.pix2vec(4, np.arange(192))[2]
    blank = pycore.Observation.from_arrays(
        np.zeros(192), mask=heights > 1 - 2 * f_sky, fwhm_arcmin=900, noise_rms_uK=8
    )
    return pycore.simulate(blank, seed=0)


def with_floor(sky):
    """Nine tenths of its noise is only a floor."""
    variance = sky.noise.variance
    return replace(sky, noise=WhiteNoise(variance, np.where(sky.mask, 0.9 * variance, 0.0)))


def trained(sky, train, count):
    training = train(sky.workspace.inverse, LMAX, count, seed=0)
    return QuadraticEstimator(sky, SHAPES, training, free_spectrum=False)


@pytest.mark.parametrize(
    ("f_sky", "train", "tolerance"),
    [(0.9, paired_training, 0.07), (0.35, paired_training, 0.15), (0.9, plain_training, 0.15)],
)
def test_fisher_matrix_and_score_equal_dense_algebra(f_sky, train, tolerance):
    sky = capped_sky(f_sky)
    estimator = trained(sky, train, 800)
    exact = dense.Likelihood(sky, LMAX)
    filtered = sky.workspace.inverse.filter(sky.data, accuracy=1e-6)
    scores = estimator.score(Correlator(LMAX)(filtered))

    for index, alpha in enumerate(ALPHAS):
        whiten = np.linalg.inv(np.linalg.cholesky(exact.fisher(alpha)))
        whitened = whiten @ estimator.fisher[index] @ whiten.T
        np.testing.assert_allclose(whitened, np.eye(3), atol=tolerance)
        changes = [exact(step, alpha) - exact(-step, alpha) for step in 1e-5 * np.eye(3)]
        misses = whiten @ (scores[index] - np.array(changes) / 2e-5)
        np.testing.assert_allclose(misses, 0, atol=3.5 / np.sqrt(800))


@pytest.mark.parametrize("train", [paired_training, plain_training])
def test_red_noise_is_not_modulated_and_templates_are_marginalised(train):
    sky = dirty_sky(8, fwhm_arcmin=500)
    shapes = DipoleSettings(lmin=4, lmax=LMAX).shape(ALPHAS)
    training = train(sky.workspace.inverse, LMAX, 800, seed=0)
    fisher = QuadraticEstimator(sky, shapes, training, free_spectrum=False).fisher[1]
    exact = dense.Likelihood(sky, LMAX, lmin=4).fisher(ALPHAS[1])
    np.testing.assert_allclose(np.linalg.solve(exact, fisher), np.eye(3), atol=0.15)


def test_the_stand_in_for_ln_b_follows_the_priors_radius():
    sky = make_sky(8, fwhm_arcmin=400)
    view = MapView(sky.workspace.instrument, sky.data)

    def ln_b(radius):
        settings = DipoleSettings(lmax=20, prior_radius=radius)
        return DipoleStatistic(sky.workspace.inverse, settings, seed=0).measure(view)[0]

    assert ln_b(0.001) == pytest.approx(0, abs=0.02)
    assert ln_b(0.6) - ln_b(0.9) == pytest.approx(3 * np.log(1.5), abs=0.02)


def test_on_a_full_sky_a_few_paired_skies_give_the_exact_fisher_matrix():
    sky = make_sky(8, masked=False, fwhm_arcmin=400, rms=1)
    exact = dense.Likelihood(sky, LMAX).fisher(0.0)
    fisher = trained(sky, paired_training, 20).fisher[0]
    np.testing.assert_allclose(fisher, exact, atol=0.02 * exact[0, 0])


def test_a_noise_floor_biases_neither_the_fisher_matrix_nor_the_null_vectors():
    sky = with_floor(capped_sky(0.6))
    exact = dense.Likelihood(sky, LMAX).fisher(0.0)
    fisher = trained(sky, plain_training, 800).fisher[0]
    assert fisher.trace() == pytest.approx(exact.trace(), rel=0.1)

    settings = DipoleSettings(lmax=LMAX, null_skies=800)
    estimates = [
        quadratic_estimate(pycore.simulate(sky, seed=seed), settings, 0.0, seed=0)
        for seed in range(100)
    ]
    pulls = np.array([each.vector / each.null_vectors.std(axis=0) for each in estimates])
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.3)
    assert pulls.std() == pytest.approx(1, abs=0.12)


def test_calibration_and_other_skies_reuse_a_runs_null_skies(monkeypatch):
    sky = capped_sky(0.9)
    settings = DipoleSettings(lmax=LMAX, model="power_law")
    assert quadratic_estimate(sky, settings, -0.3, seed=0).null_vectors.shape == (200, 3)

    monkeypatch.delattr(NullSky, "paired")
    quadratic_estimate(pycore.simulate(sky, seed=1), settings, -0.9, seed=0)
    DipoleStatistic(sky.workspace.inverse, settings, seed=0)


def test_quadratic_estimate_recovers_a_modulation_with_the_forecast_error():
    blank = make_sky(32, masked=False, fwhm_arcmin=120, rms=1)
    sky = dipole.simulate(blank, amplitude=0.12, lon_deg=200, lat_deg=-30, lmax=60, seed=0)
    estimate = quadratic_estimate(sky, DipoleSettings(lmax=60), 0.0, seed=0)
    sd = derived.forecast_sd(sky, DipoleSettings(lmax=60).shape(0.0))
    assert estimate.null_vectors.std() == pytest.approx(sd, rel=0.1)
    np.testing.assert_allclose(estimate.vector, 0.12 * from_galactic(200, -30), atol=3.5 * sd)


def test_the_error_holds_with_few_null_skies():
    """On its own 20 training skies, the estimator's scatter would be about a sixth too low."""
    north = healpy.pix2vec(8, np.arange(768))[2] > 0
    blank = pycore.Observation.from_arrays(
        np.zeros(768), mask=north, fwhm_arcmin=1000, noise_rms_uK=5
    )
    settings = DipoleSettings(lmax=12, null_skies=20)
    estimates = [
        quadratic_estimate(pycore.simulate(blank, seed=seed), settings, 0.0, seed=seed)
        for seed in range(100)
    ]
    stated = np.sqrt(np.mean([each.null_vectors**2 for each in estimates]))
    scatter = np.sqrt(np.mean([each.vector**2 for each in estimates]))
    assert stated == pytest.approx(scatter, rel=0.12)
