"""The steps that hold the CMB and the correlated noise as one field, against dense algebra."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from pycore.dipole import DipoleSettings
from pycore.dipole.model import mode_counts
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.noisy_field import NoisyField, NoisySteps
from pycore.sky import harmonics
from tests.dipole import dense
from tests.dipole.test_kernels import differences
from tests.skies import make_sky

LMAX = 3
DEGREES = dense.labels(LMAX + 1)[0]
DIRECTIONS = dense.direction_matrices(LMAX + 1)
PARAMETERS = Parameters(np.array([0.2, -0.3, 0.25]), 0.0)
NOISE = np.array([0, 0, 1500.0, 100, 300])


@pytest.fixture(scope="module")
def sky():
    return make_sky(4, fwhm_arcmin=1200, noise_spectrum_uK2=NOISE)


def drawn(problem, steps, rng):
    spectrum = problem.model.fiducial
    unmodulated = harmonics.draw_alm(spectrum[: LMAX + 2], rng)
    cmb = problem.modulation.apply(unmodulated, PARAMETERS)
    return steps.join(unmodulated, cmb, harmonics.draw_alm(NOISE, rng), spectrum, rng)


def covariance(noise, spectrum, parameters):
    """Of the total and the offset, from their definitions in s and n."""
    signal = spectrum[DEGREES]
    noise = noise[DEGREES]
    matrix = dense.operator(DIRECTIONS, LMAX, 16, *parameters)
    rms = np.sqrt(noise * (signal + noise) / signal)
    to_offset = [np.diag(noise / signal / rms), np.diag(-1 / rms)]
    root = np.block([[matrix, np.eye(signal.size)], to_offset]) * np.sqrt(np.r_[signal, noise])
    return root @ root.T


def as_real(field: NoisyField):
    return np.r_[dense.to_real(field.total), dense.to_real(field.offset)]


def exact_energy(sky, field, spectrum, parameters):
    matrix = covariance(NOISE / sky.transfer[: LMAX + 2] ** 2, spectrum, parameters)
    values = as_real(field)
    return (values @ np.linalg.solve(matrix, values) + np.linalg.slogdet(matrix)[1]) / 2


def test_the_energy_and_its_gradient_are_exact(sky):
    problem = Problem(sky, DipoleSettings(lmax=LMAX, model="power_law", alpha_range=(-0.5, 0)))
    steps = NoisySteps(problem)
    field = drawn(problem, steps, np.random.default_rng(0))
    steps.condition_on(field, problem.model.fiducial)

    def energy(position):
        parameters, ln_prior = problem.modulation.locate(position)
        return exact_energy(sky, field, sky.spectrum, parameters) - ln_prior

    first, second = np.array([[0.7, -1.1, 0.4, 0.3], [-0.2, 0.1, 0.9, -1.0]])
    state = problem.modulation.state(first)
    change = problem.modulation.state(second).energy - state.energy
    assert change == pytest.approx(energy(second) - energy(first), abs=1e-8)
    np.testing.assert_allclose(state.gradient, differences(energy, first), atol=1e-5)


def test_noise_does_not_widen_the_flat_prior(sky):
    settings = DipoleSettings(lmax=LMAX, prior="flat")
    problem = Problem(sky, settings)
    steps = NoisySteps(problem)
    steps.condition_on(drawn(problem, steps, np.random.default_rng(0)), problem.model.fiducial)
    edge = np.array([0, 0, radius_at_pivot(settings, 0.0)])
    assert np.isfinite(problem.modulation.energy(Parameters(0.99 * edge, 0.0)))
    assert problem.modulation.energy(Parameters(1.01 * edge, 0.0)) == np.inf


def test_a_field_that_shares_part_of_the_noise_has_its_density(sky, monkeypatch):
    monkeypatch.setattr(mode_counts, "MOST_SHARED_NOISE", 0.5)
    problem = Problem(sky, DipoleSettings(lmax=LMAX))
    steps = NoisySteps(problem)
    rng = np.random.default_rng(0)
    draws = np.array([as_real(drawn(problem, steps, rng)) for _ in range(600)])

    shared = np.minimum(NOISE / sky.transfer[: LMAX + 2] ** 2, sky.spectrum[: LMAX + 2] / 2)
    root = np.linalg.cholesky(covariance(shared, sky.spectrum, PARAMETERS))
    chi_squared = np.sum(np.linalg.solve(root, draws.T) ** 2, axis=0)
    assert stats.kstest(chi_squared, stats.chi2(len(root)).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("prior", "exponent"), [("log_uniform", 0), ("uniform", 1)])
def test_the_spectrums_move_alone_samples_its_exact_posterior(sky, prior, exponent):
    settings = DipoleSettings(lmax=LMAX, spectrum_prior=prior, spectrum_bounds=(0.01, 10))
    problem = Problem(sky, settings)
    steps = NoisySteps(problem)
    rng = np.random.default_rng(0)
    field = drawn(problem, steps, rng)
    spectrum = problem.model.fiducial.copy()
    draws = []
    for _ in range(2000):
        steps.move_spectrum(field, spectrum, PARAMETERS, rng)
        draws.append(np.log(spectrum[2:4] / sky.spectrum[2:4]))

    axis = np.log(0.01) + np.log(1000) * (np.arange(24) + 0.5) / 24
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    spectra = sky.spectrum[:5] * np.exp(np.pad(grid, ((0, 0), (2, 1))))
    energies = [exact_energy(sky, field, each, PARAMETERS) for each in spectra]
    weights = softmax(exponent * grid.sum(axis=1) - energies)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    np.testing.assert_array_less(np.abs(np.mean(draws, axis=0) - mean), 0.12 * sd)
    np.testing.assert_allclose(np.std(draws, axis=0), sd, rtol=0.1)
