import numpy as np
import pytest
from scipy.special import softmax

from pycore.dipole import DipoleSettings
from pycore.dipole.model.lockstep import alone
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.rescaling import Rescaling
from tests.dipole import dense
from tests.skies import make_sky


@pytest.mark.parametrize(("prior", "exponent"), [("log_uniform", 0), ("uniform", 1)])
def test_rescaling_alone_samples_the_exact_posterior(prior, exponent):
    sky = make_sky(4, fwhm_arcmin=1500, rms=100)
    settings = DipoleSettings(lmax=3, spectrum_prior=prior, spectrum_bounds=(0.01, 10))
    problem = Problem(sky, settings)
    rng = np.random.default_rng(0)
    parameters = Parameters(np.array([0.2, -0.3, 0.25]), 0.0)
    rescaling = Rescaling(problem)
    assert rescaling.multipoles.tolist() == [2, 3]

    spectrum = problem.model.fiducial.copy()
    draws = []
    for _ in range(1500):
        task = problem.model.draw_given_data(sky, spectrum, parameters, rng)
        fields = alone(sky.workspace.inverse, task)
        rescaling.move(fields, spectrum, parameters, rng)
        draws.append(np.log(spectrum[2:4] / sky.spectrum[2:4]))

    likelihood = dense.Likelihood(sky, 3)
    axis = np.log(0.01) + np.log(1000) * (np.arange(30) + 0.5) / 30
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    spectra = sky.spectrum[:5] * np.exp(np.pad(grid, ((0, 0), (2, 1))))
    ln_likelihoods = [likelihood(*parameters, each) for each in spectra]
    weights = softmax(ln_likelihoods + exponent * grid.sum(axis=1))
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    np.testing.assert_array_less(np.abs(np.mean(draws, axis=0) - mean), 0.2 * sd)
    np.testing.assert_allclose(np.std(draws, axis=0), sd, rtol=0.15)
