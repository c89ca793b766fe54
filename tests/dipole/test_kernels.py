import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycore.dipole import DipoleSettings
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.sky import harmonics
from pycore.sky.spectrum import builtin_spectrum
from tests import reference
from tests.dipole import dense

LMAX = 9
SPECTRUM = builtin_spectrum("wmap7")
DIRECTIONS = dense.direction_matrices(LMAX + 1)
DEGREES = dense.labels(LMAX + 1)[0]
PARAMETERS = st.builds(
    lambda vector, alpha: Parameters(np.array(vector) * 2.0**alpha, alpha),
    st.tuples(*[st.floats(-0.4, 0.4)] * 3),
    st.floats(-2, 0),
)


def loaded(lmax=LMAX, pivot=4, **settings):
    modulation = Modulation(DipoleSettings(lmax=lmax, pivot=pivot, **settings))
    alm = harmonics.draw_alm(SPECTRUM[: lmax + 2], np.random.default_rng(0))
    modulation.condition_on(alm, SPECTRUM)
    return modulation, alm


def differences(function, point, step=1e-5):
    changes = [function(point + step * axis) - function(point - step * axis) for axis in np.eye(4)]
    return np.array(changes) / (2 * step)


@given(PARAMETERS)
def test_operator_and_its_adjoint_equal_multiplication_on_the_sphere(parameters):
    modulation, alm = loaded()
    matrix = dense.operator(DIRECTIONS, LMAX, 4, *parameters)
    for transposed, expected in (False, matrix), (True, matrix.T):
        result = modulation.apply(alm, parameters, transposed=transposed)
        np.testing.assert_allclose(dense.to_real(result), expected @ dense.to_real(alm), atol=1e-10)


@given(PARAMETERS)
def test_covariance_equals_dense_algebra(parameters):
    modulation, alm = loaded()
    matrix = dense.operator(DIRECTIONS, LMAX, 4, *parameters)
    before, after = np.random.default_rng(0).random((2, LMAX + 2))
    covariance = matrix * SPECTRUM[DEGREES] @ matrix.T
    expected = after[DEGREES] * (covariance @ (before[DEGREES] * dense.to_real(alm)))
    result = modulation.covariance(SPECTRUM, parameters, before, after)(alm)
    np.testing.assert_allclose(dense.to_real(result), expected, atol=1e-8)


def test_a_modulation_that_is_nearly_singular_is_undone():
    modulation, alm = loaded()
    radius = radius_at_pivot(DipoleSettings(lmax=LMAX, pivot=4, prior="flat"), -1.0)
    parameters = Parameters(0.999 * radius * np.array([0.6, 0, 0.8]), -1.0)
    matrix = dense.operator(DIRECTIONS, LMAX, 4, *parameters)
    expected = np.bincount(DEGREES, np.linalg.solve(matrix, dense.to_real(alm)) ** 2)
    np.testing.assert_allclose(modulation.power(parameters), expected, rtol=1e-6)


def test_a_nearly_singular_step_is_undone_within_the_limit_on_work():
    modulation = loaded(256)[0]
    radius = radius_at_pivot(DipoleSettings(lmax=256, prior="flat"), 0.0)
    parameters = Parameters(0.9999 * radius * np.array([0.6, 0, 0.8]), 0.0)
    alm = harmonics.draw_alm(SPECTRUM[:258], np.random.default_rng(0))
    modulation.condition_on(modulation.apply(alm, parameters), SPECTRUM)
    expected = np.bincount(dense.labels(257)[0], dense.to_real(alm) ** 2)
    np.testing.assert_allclose(modulation.power(parameters), expected, rtol=1e-6)


@given(PARAMETERS)
def test_solve_determinant_and_field_gradient_equal_dense_algebra(parameters):
    modulation, alm = loaded()
    matrix = dense.operator(DIRECTIONS, LMAX, 4, *parameters)
    unmodulated = np.linalg.solve(matrix, dense.to_real(alm))
    expected = np.sum(unmodulated**2 / SPECTRUM[DEGREES]) / 2 + np.linalg.slogdet(matrix)[1]
    assert modulation.energy_and_gradient(parameters)[0] == pytest.approx(expected, abs=1e-8)
    gradient, power = modulation.field_gradient_and_power()
    np.testing.assert_allclose(power, np.bincount(DEGREES, unmodulated**2), rtol=1e-8)
    np.testing.assert_allclose(
        dense.to_real(gradient),
        np.linalg.solve(matrix.T, unmodulated / SPECTRUM[DEGREES]),
        atol=1e-9,
    )


@pytest.mark.parametrize("prior", ["ball", "flat"])
@pytest.mark.parametrize("lmax", [3, 30, 200])
@pytest.mark.parametrize("position", [(0.7, -1.1, 0.4, 0.8), (0.0, 0.0, 0.0, -2.0)])
def test_gradient_equals_finite_differences(prior, lmax, position):
    modulation = loaded(lmax, model="power_law", prior=prior)[0]
    position = np.array(position)
    expected = differences(lambda point: modulation.state(point).energy, position, 1e-4)
    np.testing.assert_allclose(modulation.state(position).gradient, expected, atol=1e-5)


def test_a_singular_modulation_has_no_density():
    assert loaded()[0].energy(Parameters(np.array([0, 0, 1.5]), 0.0)) == np.inf


@pytest.mark.parametrize("prior", ["ball", "flat"])
def test_prior_density_is_the_jacobian_of_the_coordinates(prior):
    modulation = loaded(model="power_law", prior=prior)[0]
    position = np.array([1.5, -2.0, 0.5, 0.3])
    jacobian = differences(lambda point: np.append(*modulation.locate(point)[0]), position)
    (_, alpha), ln_prior = modulation.locate(position)
    density = 3 / (4 * np.pi * (0.5 * 2**alpha) ** 3) if prior == "ball" else 1
    assert np.exp(ln_prior) == pytest.approx(abs(np.linalg.det(jacobian)) * density / 2, rel=1e-7)


def test_step_prior_is_normalised():
    modulation = loaded()[0]
    radii, weights = reference.gauss(0, 80, 300)
    densities = np.exp([modulation.locate(np.array([radius, 0, 0, 0]))[1] for radius in radii])
    assert weights @ (4 * np.pi * radii**2 * densities) == pytest.approx(1)


@pytest.mark.parametrize(("forest_ruth", "order"), [(False, 2), (True, 4)])
def test_trajectories_are_reversible_and_of_their_order(forest_ruth, order):
    modulation = loaded(model="power_law")[0]
    start = modulation.state(np.array([0.5, 1, -1, 0.2]))
    momentum = np.array([1, -0.5, 0.3, 0.8])
    errors = []
    for steps in 20, 40:
        end, last = modulation.trajectory(
            start, momentum, np.eye(4), 1 / steps, steps, forest_ruth=forest_ruth
        )
        errors.append(end.energy - start.energy + (last @ last - momentum @ momentum) / 2)
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.1)
    back = modulation.trajectory(end, -last, np.eye(4), 1 / steps, steps, forest_ruth=forest_ruth)[
        0
    ]
    np.testing.assert_allclose(back.position, start.position, atol=1e-8)
