"""Correlated noise and marginalised templates, against dense algebra."""

import healpy
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import pycore
from pycore import InputError, dipole
from pycore.dipole import DipoleSettings, infer
from pycore.dipole.model import map_covariance
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.lockstep import together
from pycore.dipole.model.map_covariance import DenseCovariance
from pycore.dipole.model.modulation import ISOTROPIC, Parameters
from pycore.dipole.model.white_fit import WhiteFit
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.rescaling import Rescaling
from tests import reference
from tests.dipole import dense
from tests.dipole.test_map_covariance import (
    KINDS,
    PARAMETERS,
    SETTINGS,
    changed_spectrum,
    exact_terms,
)
from tests.dipole.test_samplers import QUICK, assert_matches
from tests.skies import foregrounds, make_sky, red_noise

MAPS = foregrounds(4)
PLANTED = {"amplitude": 0.4, "lon_deg": 40, "lat_deg": 10, "lmax": 7, "seed": 1}


def loud_sky(maps=MAPS, **options):
    """Its correlated noise is about as strong as the CMB, and far over its white noise."""
    noise = 4 * red_noise(4)
    blank = make_sky(4, fwhm_arcmin=1200, noise_spectrum_uK2=noise, marginalise=maps, **options)
    modulated = dipole.simulate(blank, **PLANTED)
    return modulated.with_data(modulated.data + 20 * sum(maps.values()))


@pytest.fixture(scope="module")
def sky():
    return loud_sky()


def test_posterior_and_bayes_factors_are_exact(sky):
    result = infer(sky, DipoleSettings(**QUICK, spectrum="fixed"))
    assert_matches(result, *dense.Likelihood(sky, 7, 4).posterior([0.0], [1.0], 6, 5))


def test_a_sampled_spectrum_equals_importance_sampling_from_the_prior(sky):
    bounds = (0.1, 5)
    result = infer(
        sky, DipoleSettings(**QUICK | {"lmax": 4, "target_ess": 300}, spectrum_bounds=bounds)
    )

    rng = np.random.default_rng(0)
    directions = rng.standard_normal((3000, 3))
    lengths = 0.5 * np.cbrt(rng.random(3000))
    vectors = directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
    spectra = np.tile(sky.spectrum[:6], (3000, 1))
    spectra[:, 2:5] *= np.exp(rng.uniform(*np.log(bounds), (3000, 3)))
    exact = dense.Likelihood(sky, 4, 4)
    modulated = np.array([exact(v, 0, cl) for v, cl in zip(vectors, spectra, strict=True)])
    isotropic = np.array([exact(np.zeros(3), 0, cl) for cl in spectra])

    mean = softmax(modulated) @ np.c_[vectors, np.log(spectra[:, 2:5])]
    draws = np.dstack([result.vector, np.log(result.spectrum[..., 2:5])])
    misses = np.abs(draws.mean(axis=(0, 1)) - mean)
    np.testing.assert_array_less(misses, 0.25 * draws.std(axis=(0, 1)))
    expected = logsumexp(modulated) - logsumexp(isotropic)
    assert result.ln_bayes_factor == pytest.approx(expected, abs=0.2)


def test_rescaling_follows_the_likelihood_with_the_noise_held(monkeypatch):
    sky = loud_sky(rms=150)
    problem = Problem(sky, DipoleSettings(lmax=4))
    model = problem.model
    rng = np.random.default_rng(0)
    parameters = Parameters(np.array([0.2, -0.3, 0.25]), 0.0)
    task = model.draw_given_data(sky, model.fiducial, parameters, rng)
    [fields] = together(sky.workspace.inverse, [task])

    vectors = reference.directions(sky)
    white = np.diag(sky.white_variance[sky.mask])
    precision = reference.marginalised_inverse(white, vectors, reference.kept_templates(sky))
    basis = dense.basis(sky.lmax, vectors)

    def ln_density():
        smooth = dense.to_real(model.transfer * fields.cmb + fields.noise)
        residual = sky.data[sky.mask] - basis @ smooth
        return -residual @ precision @ residual / 2

    changes = []

    def halve(self, ell, power, q, fisher, rng):
        changes.append(-q / 2 - fisher / 8)
        return 0.5

    monkeypatch.setattr(Rescaling, "_draw_scale", halve)
    before = ln_density()
    Rescaling(problem).move(fields, model.fiducial.copy(), parameters, rng)
    assert len(changes) == 3
    assert ln_density() - before == pytest.approx(sum(changes), rel=1e-6)


@KINDS
def test_the_marginal_moves_likelihood_and_simulations_are_exact(sky, kind, monkeypatch):
    monkeypatch.setattr(map_covariance, "DRAW_ACCURACY", 1e-3)
    covariance = kind(sky, SkyModel(sky, SETTINGS))
    models = [(changed_spectrum(sky), PARAMETERS), (sky.spectrum[: sky.lmax + 1], ISOTROPIC)]
    found = together(sky.workspace.inverse, [covariance.filter_data(*model) for model in models])
    chi_squared, _, expected = exact_terms(sky, *models[0])
    change = chi_squared - exact_terms(sky, *models[1])[0]
    assert found[0][0] - found[1][0] == pytest.approx(change, abs=2e-3)

    rng = np.random.default_rng(0)
    tasks = [covariance.filter_simulation(*models[0], rng) for _ in range(300)]
    draws = np.array([dense.to_real(alm) for alm in together(sky.workspace.inverse, tasks)])
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    misses = (draws.T @ draws / len(draws) - expected) / scales
    assert np.abs(misses).max() < 4 * np.sqrt(2 / len(draws))


def test_templates_may_hide_a_whole_multipole():
    x, y, z = healpy.pix2vec(4, np.arange(192))
    sky = loud_sky(dict(zip("abcde", [x * y, y * z, z * x, x**2 - y**2, z**2], strict=True)))
    covariance = DenseCovariance(sky, SkyModel(sky, SETTINGS))
    models = [(changed_spectrum(sky), PARAMETERS), (sky.spectrum[: sky.lmax + 1], ISOTROPIC)]
    found = together(sky.workspace.inverse, [covariance.filter_data(*model) for model in models])
    change = exact_terms(sky, *models[0])[0] - exact_terms(sky, *models[1])[0]
    assert found[0][0] - found[1][0] == pytest.approx(change, abs=2e-3)


def test_the_white_fit_marginalises_the_templates(sky):
    fit = WhiteFit(sky)
    white = np.diag(sky.white_variance[sky.mask])
    vectors = reference.directions(sky)
    precision = reference.marginalised_inverse(white, vectors, reference.kept_templates(sky))
    weighted = fit.weights * fit.removed(sky.data)
    np.testing.assert_allclose(weighted[sky.mask], precision @ sky.data[sky.mask], atol=1e-8)


def test_planting_modulates_the_cmb_and_not_the_noise(sky):
    quiet = make_sky(4, fwhm_arcmin=1200)

    def change(blank):
        return dipole.simulate(blank, **PLANTED).data - pycore.simulate(blank, seed=1).data

    assert sky.lmax == quiet.lmax
    np.testing.assert_allclose(change(sky), change(quiet), atol=1e-9)


def test_the_papers_sampler_refuses_correlated_noise_and_templates(sky):
    settings = DipoleSettings(**QUICK, sampler="paper")
    with pytest.raises(InputError, match="takes the noise to be white"):
        infer(sky, settings)
    with pytest.raises(InputError, match="a marginalised template hides"):
        infer(make_sky(4, fwhm_arcmin=1200, marginalise=MAPS), settings)
