"""A lowest modulated multipole and a smaller ball, against dense algebra."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pycore
from pycore import InputError, dipole
from pycore.dipole import DipoleSettings, infer
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.report import tables, words
from pycore.dipole.settings import PlantedModulation
from pycore.sky import harmonics
from tests import reference
from tests.dipole import dense
from tests.dipole.test_kernels import DEGREES, DIRECTIONS, LMAX, SPECTRUM, differences, loaded
from tests.dipole.test_samplers import QUICK, assert_matches, modulated_sky
from tests.skies import make_sky


@pytest.fixture(scope="module")
def stored():
    return pycore.open_run(Path(__file__).parents[1] / "stored" / "format-1" / "out").dipole


@pytest.mark.parametrize("prior", [{"prior_radius": 0.08}, {"prior": "flat"}])
def test_a_bands_energy_and_gradient_are_exact(prior):
    modulation, alm = loaded(lmin=6, pivot=7, model="power_law", **prior)
    position = np.array([0.7, -1.1, 0.4, 0.3])
    parameters, ln_prior = modulation.locate(position)
    matrix = dense.operator(DIRECTIONS, LMAX, 7, *parameters, lmin=6)
    unmodulated = np.linalg.solve(matrix, dense.to_real(alm))
    energy = np.sum(unmodulated**2 / SPECTRUM[DEGREES]) / 2 + np.linalg.slogdet(matrix)[1]

    state = modulation.state(position)
    assert state.energy == pytest.approx(energy - ln_prior, rel=1e-9)
    expected = differences(lambda point: modulation.state(point).energy, position)
    np.testing.assert_allclose(state.gradient, expected, atol=1e-5)


def test_the_ball_bounds_the_amplitude_at_lmin():
    modulation, _ = loaded(lmin=6, pivot=7, model="power_law", prior_radius=0.08)
    (vector, alpha), _ = modulation.locate(np.array([300.0, 0, 400, -0.5]))
    assert np.linalg.norm(vector) * (6 / 7) ** alpha == pytest.approx(0.08)


def test_a_bands_flat_prior_ends_where_the_modulation_is_singular():
    radius = radius_at_pivot(DipoleSettings(lmin=8, lmax=LMAX, pivot=4, prior="flat"), -1.0)
    matrix = dense.operator(DIRECTIONS, LMAX, 4, np.array([0, radius, 0]), -1.0, lmin=8)
    assert np.linalg.eigvals(matrix).real.min() == pytest.approx(0, abs=1e-9)


def test_a_narrow_band_that_the_ball_cuts_is_exact():
    sky = modulated_sky()
    settings = DipoleSettings(**QUICK, spectrum="fixed", lmin=6, prior_radius=0.1)
    result = infer(sky, settings)

    exact = dense.Likelihood(sky, 7, 4, lmin=6)
    assert_matches(result, *exact.posterior([0.0], [1.0], radial=4, polar=4, prior_radius=0.1))
    assert result.amplitude_estimate.kind == "unconstrained"
    assert "from ℓ = 6 to 7, of amplitude up to 0.1," in words.scope(settings)
    table = tables.by_multipole(result)
    assert table["l"][table["amplitude_median"] > 0].tolist() == [6, 7]


def test_a_power_law_in_a_band_is_exact():
    sky = modulated_sky()
    band = {"lmin": 5, "pivot": 6, "prior_radius": 0.3, "target_ess": 400}
    result = infer(sky, DipoleSettings(**QUICK | band, spectrum="fixed", model="power_law"))
    alphas, weights = reference.gauss(-2, 0, 4)
    exact = dense.Likelihood(sky, 7, 6, lmin=5)
    assert_matches(result, *exact.posterior(alphas, weights / 2, 5, 4, prior_radius=0.3))


@pytest.mark.parametrize(("sigmas", "is_found"), [(2.9, False), (3.4, True)])
def test_a_small_ball_does_not_make_a_detection(stored, sigmas, is_found):
    """An isotropic sky passes 3.06σ 1 time in 40."""
    draws = np.random.default_rng(0).normal([0, 0.02 * sigmas, 0], 0.02, (20_000, 3))
    inside = draws[np.linalg.norm(draws, axis=1) < 0.07][:4000]
    result = replace(
        stored,
        settings=DipoleSettings(lmax=6, spectrum="fixed", prior_radius=0.07),
        vector=inside.reshape(4, -1, 3),
        alpha=np.zeros((4, 1000)),
    )
    assert result.amplitude_estimate.is_detection == is_found


def test_a_planted_band_changes_only_its_multipoles_and_their_neighbours():
    blank = make_sky(8, masked=False)
    planted = dipole.simulate(blank, amplitude=0.3, lon_deg=0, lat_deg=20, lmin=6, lmax=9, seed=2)
    change = harmonics.analyse(planted.data - pycore.simulate(blank, seed=2).data, 16)
    degrees = harmonics.degrees_and_orders(16)[0]
    assert np.unique(degrees[np.abs(change) > 1e-4]).tolist() == [5, 6, 7, 8, 9, 10]


def test_settings_that_contradict_each_other_are_refused():
    with pytest.raises(InputError, match="lmin is 64, but must be under lmax"):
        DipoleSettings(lmin=64)
    with pytest.raises(InputError, match="lmin is 9, but must be under lmax"):
        PlantedModulation(amplitude=0.1, lon_deg=0, lat_deg=0, lmin=9, lmax=8)
    with pytest.raises(InputError, match="pivot is 16, under lmin"):
        DipoleSettings(model="power_law", lmin=40)
    with pytest.raises(InputError, match="prior_radius belongs to prior: ball"):
        DipoleSettings(prior="flat", prior_radius=0.1)


@pytest.mark.parametrize("change", [{"lmin": 3}, {"prior_radius": 0.1}, {"include_motion": True}])
def test_each_of_these_settings_asks_another_question(change):
    assert DipoleSettings(**change).question != DipoleSettings().question
    assert words.scope(DipoleSettings(**change)) != words.scope(DipoleSettings())
