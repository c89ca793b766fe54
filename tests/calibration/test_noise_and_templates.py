"""The null skies and the statistics against dense algebra, with red noise and bright templates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh

from pycore import analyses, dipole
from pycore.calibration import CalibrationSettings, calibrate
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.contract import Calibration, Description, Statistic
from pycore.sky import harmonics
from pycore.sky.checks.screening import screened
from pycore.sky.null_skies import NullSkies
from pycore.sources import SearchSettings
from tests import reference
from tests.bianchi import slow
from tests.bianchi.test_evidence import prior_patterns, settings
from tests.dipole import dense
from tests.skies import dirty_sky
from tests.sources.test_whole_sky import LARGE_BUBBLE, dense_one_source

LMAX = 6
SKIES = 800


@pytest.fixture(scope="module")
def sky():
    return dirty_sky(8)


@pytest.fixture(scope="module")
def filter_matrix(sky):
    """From the kept pixels to the filtered real modes, and those modes' covariance F."""
    degrees = dense.labels(LMAX)[0]
    response = dense.basis(LMAX, reference.directions(sky)) * sky.transfer[degrees]
    matrix = response.T @ reference.precision(sky)
    return matrix, matrix @ response


def null_skies(sky):
    library = NullSkies(sky.workspace.instrument, 0, "test")
    return (each for block in library.blocks(range(SKIES)) for each in block)


def real_modes(alm):
    return dense.to_real(harmonics.truncate(alm, LMAX))


def assert_is_covariance(first, second, fisher):
    """In F's own eigenmodes, which include those that the templates nearly take."""
    variances, vectors = eigh(fisher)
    whitening = vectors / np.sqrt(variances)
    first = first @ whitening
    second = second @ whitening
    identity = np.eye(len(fisher))
    variances = np.outer(first.var(axis=0), second.var(axis=0)) + identity
    pulls = (first.T @ second / SKIES - identity) / np.sqrt(variances / SKIES)
    # A thousand independent pulls: their mean square is 1 ± 0.045.
    assert np.mean(pulls**2) == pytest.approx(1, abs=0.18)
    assert np.abs(pulls).max() < 5.5
    assert abs(pulls.diagonal().sum()) < 4 * np.sqrt(len(fisher))


def test_filtered_null_skies_have_the_dense_covariance(sky, filter_matrix):
    matrix, fisher = filter_matrix
    inverse = sky.workspace.inverse
    pairs = [(real_modes(each.filtered(inverse)), each.pixels) for each in null_skies(sky)]
    filtered, pixels = map(np.array, zip(*pairs, strict=True))
    errors = (filtered - pixels[:, sky.mask] @ matrix.T) / np.sqrt(fisher.diagonal())
    assert np.abs(errors).max() < 0.02
    assert_is_covariance(filtered, filtered, fisher)


def test_a_paired_sky_shares_all_its_variance_with_the_better_experiment(sky, filter_matrix):
    _, fisher = filter_matrix
    pairs = [each.paired(sky.workspace.inverse, LMAX) for each in null_skies(sky)]
    ours, better = np.swapaxes([list(map(real_modes, pair)) for pair in pairs], 0, 1)
    assert_is_covariance(ours, ours, fisher)
    assert_is_covariance(ours, better, fisher)


def test_the_source_and_pattern_statistics_match_dense_algebra(sky):
    requests = requests_of(
        sources=[LARGE_BUBBLE],
        source_settings=SearchSettings(information_skies=768),
        bianchi=settings(),
    )
    source, pattern = Battery(screened(sky), requests, seed=0).measure(sky.data)
    exact = dense_one_source(sky, LARGE_BUBBLE, reference.bubble_profile)
    assert source == pytest.approx(exact, abs=0.1)
    assert pattern == pytest.approx(slow.ln_bayes_factor(sky, prior_patterns(9), 1e-9), abs=0.01)


def test_the_modulations_statistics_are_the_dense_likelihood_to_second_order(sky):
    likelihood = dense.Likelihood(sky, 12)
    steps = 1e-4 * np.eye(3)
    score = np.array([likelihood(step, 0) - likelihood(-step, 0) for step in steps]) / 2e-4
    fisher = likelihood.fisher(0)
    cube = np.mgrid[3 * [slice(-0.5, 0.5, 41j)]].reshape(3, -1).T
    ball = cube[np.linalg.norm(cube, axis=1) <= 0.5]
    ratios = np.exp(ball @ score - np.sum(ball @ fisher * ball, axis=1) / 2)

    requests = requests_of(dipole=dipole.DipoleSettings(lmax=12, spectrum="fixed"))
    ln_bayes, length = Battery(screened(sky), requests, seed=0).measure(sky.data)
    assert ln_bayes == pytest.approx(np.log(ratios.mean()), abs=0.15)
    assert length == pytest.approx(np.linalg.norm(np.linalg.solve(fisher, score)), abs=0.02)


def test_a_statistic_of_pixels_sees_the_null_skies_cleaned_as_the_map_is(sky, monkeypatch):
    """The fit leaves a map with no amplitude, so a null sky must have none either."""
    vectors = reference.directions(sky)
    templates = np.array(reference.kept_templates(sky))
    weighted = templates @ reference.marginalised_inverse(reference.covariance(sky), vectors)
    in_sigmas = weighted[0] / np.sqrt(weighted[0] @ templates[0])

    class Amplitude(Statistic):
        descriptions = (Description("amplitude", "dipole", "", "σ", "", ()),)

        def measure(self, view):
            return np.array([in_sigmas @ view.pixels[sky.mask]])

    part = Calibration(statistics=lambda observation, request, seed: [Amplitude()])
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)
    found = calibrate(sky, CalibrationSettings(skies=10), dipole=True).statistics["amplitude"]
    assert np.abs([found.value, *found.null_values]).max() < 0.02
