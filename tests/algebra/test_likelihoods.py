"""The modulation's and the pattern's ln L as functions, against dense algebra."""

import pickle

import healpy
import numpy as np
import pytest

from pycore import InputError, bianchi, dipole
from pycore.bianchi.pattern import template
from pycore.dipole import DipoleSettings
from pycore.dipole.model import motion
from pycore.runtime import communicator
from tests import reference
from tests.bianchi import slow
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky

LMAX = 8
POWER_LAW = DipoleSettings(model="power_law", lmax=LMAX, lmin=3, pivot=4)
PATTERN = {
    "omega_m": 0.5,
    "omega_lambda": 0.3,
    "x": 0.8,
    "vorticity": 2e-9,
    "alpha_deg": 40,
    "beta_deg": 50,
    "gamma_deg": 70,
}


@pytest.fixture(scope="module")
def sky():
    return dirty_sky(8)


@pytest.fixture(scope="module")
def modulated(sky):
    return dipole.likelihood(sky, POWER_LAW)


@pytest.fixture(scope="module")
def patterned(sky):
    return bianchi.likelihood(sky, bianchi.BianchiSettings(lmax=LMAX), handedness="left")


def dense_modulation(sky, vector, weights):
    """ln L/L₀ from the covariance of the pixels. `weights` is f(ℓ), and v is in the map's frame."""
    degrees = dense.labels(LMAX + 1)[0]
    vectors = reference.directions(sky)
    response = dense.basis(LMAX + 1, vectors) * sky.transfer[degrees]
    change = np.tensordot(vector, dense.direction_matrices(LMAX + 1), 1) * weights[degrees]
    isotropic = response * np.sqrt(sky.spectrum[degrees])
    root = isotropic + response @ change * np.sqrt(sky.spectrum[degrees])

    unwanted = np.c_[np.ones(len(vectors)), vectors, *reference.kept_templates(sky)]
    rest = np.linalg.qr(unwanted, mode="complete")[0][:, unwanted.shape[1] :]
    data = sky.data[sky.mask] @ rest
    given = reference.covariance(sky)
    values = []
    for covariance in given + root @ root.T - isotropic @ isotropic.T, given:
        projected = rest.T @ covariance @ rest
        values.append(data @ np.linalg.solve(projected, data) + np.linalg.slogdet(projected)[1])
    return (values[1] - values[0]) / 2


def test_power_law_matches_dense_algebra(sky, modulated):
    ell = np.arange(LMAX + 2)
    weights = np.where((ell >= 3) & (ell <= LMAX), (np.maximum(ell, 1) / 4) ** -0.7, 0)
    vector = 0.35 * healpy.ang2vec(100, -30, lonlat=True)
    exact = dense_modulation(sky, vector, weights)
    assert modulated(*vector, alpha=-0.7) == pytest.approx(exact, abs=2e-3)
    assert modulated.towards(0.35, 100, -30, -0.7) == pytest.approx(exact, abs=2e-3)
    assert modulated(0, 0, 0) == 0


def test_a_strong_step_in_another_frame_matches_dense_algebra():
    sky = make_sky(8, frame="ecliptic", check_power=False)
    vector = np.array([0.5, -0.3, 0.6])
    in_frame = healpy.Rotator(coord="GE")(vector)
    exact = dense_modulation(sky, in_frame, 1.0 * (np.arange(LMAX + 2) <= LMAX))
    for is_exact in True, False:
        found = dipole.likelihood(sky, DipoleSettings(lmax=LMAX, prior="flat"), exact=is_exact)
        assert found(*vector) == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("settings", [POWER_LAW, DipoleSettings(lmax=LMAX)], ids=["power", "step"])
def test_the_fitted_determinant_keeps_its_bound(sky, settings):
    exact = dipole.likelihood(sky, settings, exact=True)
    fitted = dipole.likelihood(sky, settings, exact=False)
    rng = np.random.default_rng(0)
    misses = []
    for reach in np.linspace(0.2, 0.999, 30):
        alpha = rng.uniform(*settings.alpha_ends)
        place = reach * settings.ball_radius(alpha), rng.uniform(0, 360), rng.uniform(-90, 90)
        misses.append(abs(fitted.towards(*place, alpha) - exact.towards(*place, alpha)))
    assert 1e-4 < max(misses) < 0.02


def test_our_motion_is_taken_out_of_the_map(sky, modulated):
    settings = POWER_LAW.model_copy(update={"include_motion": True})
    found = dipole.likelihood(sky, settings)(0.1, 0.2, 0.2)
    at_rest = dipole.likelihood(motion.at_rest(sky, settings), POWER_LAW)
    assert found == pytest.approx(at_rest(0.1, 0.2, 0.2), abs=1e-4)
    assert found != pytest.approx(modulated(0.1, 0.2, 0.2), abs=1e-3)


@pytest.mark.parametrize(
    "point",
    [(0.6, 0, 0, 0), (0.4, 0, 0, -2), (0.1, 0, 0, 0.1), (np.nan, 0, 0, 0), (1e300, 0, 0, 0)],
)
def test_a_modulation_out_of_range_is_impossible(modulated, point):
    assert modulated(*point) == -np.inf


def test_a_direction_out_of_range_is_impossible(modulated):
    assert modulated.towards(-0.1, 0, 0) == modulated.towards(0.1, 0, 91) == -np.inf


@pytest.mark.parametrize("settings", [DipoleSettings(model="none"), DipoleSettings(lmax=200)])
def test_settings_with_no_likelihood_are_refused(sky, settings):
    with pytest.raises(InputError, match="likelihood"):
        dipole.likelihood(sky, settings)


@pytest.mark.parametrize("masked", [True, False])
def test_pattern_matches_dense_algebra_at_any_spectrum(masked):
    sky = dirty_sky(8, masked=masked)
    found = bianchi.likelihood(sky, bianchi.BianchiSettings(lmax=4), handedness="left")
    values = 2e-9 * template.coefficients(np.array([[0.5, 0.2, 0.8]]), "left", 4, 1100)[0]
    pixels = slow.pattern_pixels(sky, values, *np.radians([40, 50, 70]))
    spectrum = sky.spectrum[:5] * [1, 1, 0.3, 2, 5]
    null = slow.ln_likelihood(sky, None)

    exact = slow.ln_likelihood(sky, None, pixels) - null
    assert found(**PATTERN) == pytest.approx(exact, rel=2e-3, abs=2e-3)
    exact = slow.ln_likelihood(sky, spectrum, pixels) - null
    assert found.with_spectrum(spectrum)(**PATTERN) == pytest.approx(exact, rel=2e-3, abs=2e-3)


@pytest.mark.parametrize(
    "change", [{"omega_m": 0.8}, {"x": 0}, {"vorticity": -1e-9}, {"beta_deg": np.nan}]
)
def test_a_pattern_out_of_range_is_impossible(patterned, change):
    assert patterned(**PATTERN | change) == -np.inf


@pytest.mark.parametrize("densities", [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("x", [0.003, 10])
def test_the_corners_of_the_patterns_range_are_finite(patterned, densities, x):
    assert np.isfinite(patterned(*densities, x, 1e-6, 0, 0, 0))


def test_copies_give_the_same_values(modulated, patterned):
    assert pickle.loads(pickle.dumps(modulated))(0.1, 0, 0.1) == modulated(0.1, 0, 0.1)
    assert pickle.loads(pickle.dumps(patterned))(**PATTERN) == patterned(**PATTERN)


def test_no_other_rank_is_asked_for(monkeypatch):
    sky = make_sky(8)
    monkeypatch.setattr(communicator, "_connect", None)
    monkeypatch.setattr(communicator, "_has_started", lambda: True)
    assert np.isfinite(dipole.likelihood(sky, DipoleSettings(lmax=4), exact=False)(0.1, 0, 0))
    found = bianchi.likelihood(sky, bianchi.BianchiSettings(lmax=4), handedness="right")
    assert np.isfinite(found(**PATTERN))
