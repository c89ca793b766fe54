import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycore import InputError
from pycore.bianchi import Pattern, pattern_alm, pattern_map
from pycore.bianchi.pattern import template
from pycore.sky import harmonics, modes
from pycore.sky.geometry import from_galactic
from tests.bianchi import slow
from tests.skies import make_sky


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("shape", "lmax"),
    [
        ((0.4, 0.4, 0.6), 32),
        ((0.3, 0.0, 0.3), 32),
        ((0.3, 1e-10, 0.3), 32),
        ((0.3, 0.001, 0.01), 32),
        ((0.001, 0.999, 1.0), 32),
        ((0.0, 1.0, 0.5), 32),
        ((0.01, 0.01, 0.03), 32),
        ((1.0, 0.0, 10.0), 32),
        ((0.1, 0.5, 0.1), 300),
    ],
)
def test_corners_of_the_prior_match_quadrature_in_angle(shape, lmax):
    found = template.coefficients(np.array([shape]), "right", lmax, 1100)[0]
    assert relative_error(found[2:], slow.coefficients(*shape, lmax)[2:]) < 1e-5


@given(st.floats(0.02, 1), st.floats(0, 1), st.floats(0.1, 1))
def test_any_shape_matches_quadrature_in_angle(matter, fraction, x):
    shape = matter, fraction * (1 - matter), x
    found = template.coefficients(np.array([shape]), "right", 20, 1100)[0]
    assert relative_error(found[2:], slow.coefficients(*shape, 20, nodes=120)[2:]) < 1e-5


@pytest.mark.parametrize(("hand", "kappa"), [("right", 1), ("left", -1)])
def test_map_is_the_temperature_formula(hand, kappa):
    theta, phi = healpy.pix2ang(4, np.arange(192))
    profile = slow.profile(0.4, 0.4, 0.6, lambda rho: np.cos(theta))[0]
    spiral = ((1 + 1j) * profile * np.exp(1j * kappa * phi)).real
    exact = kappa * 2.725e6 * 1e-9 * np.sin(theta) * spiral
    pattern = Pattern(handedness=hand, omega_m=0.4, omega_lambda=0.2, x=0.6, vorticity=1e-9)
    np.testing.assert_allclose(harmonics.synthesise(pattern_alm(pattern, 64), 4), exact, atol=1e-4)


@given(st.floats(-7, 7), st.floats(-np.pi, np.pi), st.sampled_from([1, 2, 9, 64]))
def test_rotation_matches_healpy(alpha, beta, lmax):
    values = np.random.default_rng(lmax).standard_normal(2 * lmax + 2).view(complex)
    found = template.rotate(values[None], np.array([alpha]), np.array([beta]))[0]
    for real_modes, gamma in zip(found, (0, np.pi / 2), strict=True):
        np.testing.assert_allclose(
            modes.to_alm(real_modes), slow.rotated_alm(values, alpha, beta, gamma), atol=1e-9
        )


@pytest.mark.parametrize("frame", ["galactic", "ecliptic"])
def test_real_modes_are_adjoint_to_coefficients(frame):
    rng = np.random.default_rng(0)
    real_modes = rng.standard_normal(81)
    alm = harmonics.draw_alm(np.ones(9), rng)
    in_harmonics = harmonics.to_real(modes.to_alm(real_modes, frame)) @ harmonics.to_real(alm)
    assert in_harmonics == pytest.approx(real_modes @ modes.from_alm(alm, frame), rel=1e-6)


@pytest.mark.parametrize("frame", ["galactic", "equatorial"])
def test_spiral_is_centred_where_the_galactic_angles_say(frame):
    angles = {"alpha_deg": 41, "beta_deg": 28, "gamma_deg": 314}
    pattern = Pattern(
        handedness="left", omega_m=0.03, omega_lambda=0.02, x=0.5, vorticity=1e-9, **angles
    )
    pixels = pattern_map(make_sky(32, masked=False, frame=frame), pattern)
    centre = np.array(healpy.pix2vec(32, np.arange(pixels.size))) @ pixels**4
    assert centre @ from_galactic(221, -62, frame) / np.linalg.norm(centre) > np.cos(np.radians(2))


def test_closed_universe_is_refused_but_rounding_is_not():
    flat = {"handedness": "left", "x": 0.5, "vorticity": 1e-9}
    assert np.isfinite(
        pattern_alm(Pattern(omega_m=0.1 + 0.2, omega_lambda=0.7000000000000001, **flat), 8)
    ).all()
    with pytest.raises(InputError, match="at most 1"):
        Pattern(omega_m=0.4, omega_lambda=0.7, **flat)
