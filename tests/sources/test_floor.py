"""A smoothed map, which lacks the white floor that its covariance has."""

from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore.sky.geometry import from_galactic
from pycore.sky.noise import WhiteNoise
from pycore.sky.simulate import draw_sky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import filter_sky
from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search, texture
from pycore.sources.census import take_census
from pycore.sources.grid.evidence_grid import lay_out
from pycore.sources.grid.filters import filter_bank
from pycore.sources.grid.shares import measure_shares
from pycore.sources.model import floor
from pycore.sources.model.templates import template_windows
from pycore.sources.resolutions import Resolutions
from tests import reference
from tests.sources.dense import whitened_templates

SMALL = replace(
    texture(), size_range_deg=(4.0, 6.0), amplitude_range=(5e-5, 1e-4), thresholds={4: 3.5}
)


def floored(mask=None):
    blank = pycore.Observation.from_arrays(
        np.zeros(768), fwhm_arcmin=1280, noise_rms_uK=4, mask=mask
    )
    variance = blank.noise.variance
    all_floor = WhiteNoise(variance, floor=np.where(blank.mask, variance, 0))
    return pycore.simulate(replace(blank, noise=all_floor), seed=1)


NORTH = healpy.pix2vec(8, np.arange(768))[2] > 0


def test_mean_bayes_factor_is_one_where_the_mask_hides_most_of_a_source():
    """Given each node's F and V, that mean is a plain sum."""
    sky = floored(NORTH)
    model = replace(bubble(), size_range_deg=(10.0, 60.0))
    (shares,) = measure_shares(InverseCovariance(sky), [model], skies=32, seed=0)
    turns = np.arange(300)  # an even spiral, which does not line up with the pixels
    centres = healpy.ang2vec(np.arccos((turns + 0.5) / 150 - 1), 2.4 * turns)
    sizes = np.array([12.0, 25, 50])
    windows = template_windows(model, sizes, sky.lmax)[:, 0]
    cosines = centres @ reference.directions(sky).T
    templates = np.array([reference.series(each * sky.transfer, cosines) for each in windows])
    weighted = templates @ reference.precision(sky)
    information = np.sum(weighted * templates, axis=-1)
    variance = information - weighted**2 @ sky.noise.floor[sky.mask]

    def mean_factor(gains):
        deficit = gains**2 * information - gains**4 * variance
        return np.exp(-deficit[..., None] * np.linspace(0, 1e-4, 30) ** 2 / 2).mean()

    full_sky = floor.gains(sky, windows)[:, None]
    assert mean_factor(full_sky) < 0.93
    masked = full_sky * shares.mask_gains(sizes, centres)
    assert mean_factor(masked) == pytest.approx(1, abs=0.02)  # the gains' noise is 0.007


def test_null_skies_have_unit_significance_and_a_mean_bayes_factor_of_one():
    sky = floored(NORTH)
    rng = np.random.default_rng(0)
    inverse = InverseCovariance(sky)
    (shares,) = measure_shares(inverse, [SMALL], skies=192, seed=0)
    bank = filter_bank(sky, SMALL, shares)
    grid = lay_out(sky, SMALL, shares)
    skies = [filter_sky(inverse, draw_sky(sky, rng)[0]) for _ in range(200)]
    squares = np.mean([bank.significance(each) ** 2 for each in skies], axis=0)
    assert bank.gains[0] ** 2 > 1.3
    assert squares[bank.variance > 0.25].mean() == pytest.approx(1, abs=0.05)
    factors = np.exp([grid.ln_bayes_factor(each) for each in skies])
    assert factors.mean() == pytest.approx(1, abs=3 * factors.std() / np.sqrt(factors.size))


@pytest.mark.parametrize(("method", "mask"), [("corrected", NORTH), ("paper", None)])
def test_candidate_has_the_likelihood_of_its_q(method, mask):
    model = replace(bubble(edge=True), size_range_deg=(8.0, 20.0))
    sky = plant(floored(mask), [Source(model, 60, -3, 12, 1e-4, 6e-5)])
    settings = SearchSettings(method=method, patch_radius_deg=180 if method == "paper" else None)
    listed = {"bubble": [Limits(60, -3, 4, 10, 14)]}
    (found,) = search(sky, [model], candidates=listed, settings=settings)["bubble"].candidates

    cosines = reference.directions(sky) @ from_galactic(found.lon_deg, found.lat_deg)
    windows = [
        reference.window(each, found.size_deg, sky.lmax)
        for each in (reference.bubble_profile, reference.edge_profile)
    ]
    templates = np.array([reference.series(window * sky.transfer, cosines) for window in windows])
    weighted = templates @ reference.precision(sky)
    q = weighted @ sky.data[sky.mask]
    information = weighted @ templates.T
    variance = information - weighted * sky.noise.floor[sky.mask] @ weighted.T
    assert found.significance**2 == pytest.approx(q @ np.linalg.solve(variance, q), rel=0.02)
    errors = np.sqrt(np.linalg.inv(information @ np.linalg.solve(variance, information)).diagonal())
    assert (found.fitted_amplitude_error, found.fitted_edge_amplitude_error) == pytest.approx(
        errors, rel=0.03
    )


def test_population_has_the_likelihood_of_q():
    """So few sources are expected that B − 1 is N̄ (Z₁ − 1) to first order."""
    model = replace(SMALL, amplitude_range=(1e-4, 3e-4))
    observation = plant(floored(), [Source(model, 60, 40, 5, 2e-4)])
    sky = Resolutions(observation)
    most = 0.01
    grid = lay_out(observation, model, *measure_shares(sky.inverse, [model], skies=16, seed=0))
    settings = SearchSettings(expected_number_max=most, tolerance=0.08)
    rng = np.random.default_rng(0)
    found = take_census(sky, grid, sky.inverse.filter(observation.data), settings, rng)

    sizes, weights = reference.gauss(4, 6, 4)
    amplitudes, amplitude_weights = reference.gauss(1e-4, 3e-4, 12)
    centres = np.array(healpy.pix2vec(32, healpy.query_disc(32, from_galactic(60, 40), 0.3))).T
    templates, data = whitened_templates(observation, reference.texture_profile, sizes, centres)
    gains = floor.gains(observation, template_windows(model, sizes, sky.lmax)[:, 0])
    ratios = np.repeat(gains**2, len(centres))
    q = ratios * (templates @ data)
    information = ratios * np.sum(templates**2, axis=1)
    terms = np.cosh(np.outer(q, amplitudes)) * np.exp(-np.outer(information, amplitudes**2) / 2)
    by_node = np.average(terms, 1, amplitude_weights).reshape(sizes.size, -1)
    by_size = by_node.sum(axis=1) / (12 * 32**2)
    one_source = np.average(by_size, weights=weights * sizes**-3)
    assert one_source > 1000  # so the rest of the sky is nothing
    assert np.expm1(found.ln_bayes_factor) == pytest.approx(most / 2 * (one_source - 1), rel=0.1)
