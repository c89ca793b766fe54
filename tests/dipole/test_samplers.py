import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import pycore
from pycore import InputError, dipole
from pycore.dipole import DipoleSettings, NotConverged, infer
from pycore.dipole.model import field
from pycore.dipole.model.lockstep import alone, together
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.model.spectrum_prior import SpectrumPrior
from pycore.dipole.paper.joint_hmc import JointSampler
from pycore.dipole.resolution import analysed_observation
from pycore.dipole.sampling import schedule
from pycore.dipole.sampling.chain import Problem
from pycore.runtime import checkpoint, storage
from pycore.sky.geometry import frame_rotation
from tests import reference
from tests.dipole import dense
from tests.skies import make_sky

QUICK = {"lmax": 7, "pivot": 4, "target_ess": 600, "null_skies": 20, "warmup": 50}


def modulated_sky(**options):
    blank = make_sky(4, fwhm_arcmin=1200, **options)
    return dipole.simulate(blank, amplitude=0.4, lon_deg=40, lat_deg=10, lmax=7, seed=1)


@pytest.fixture(scope="module")
def sky():
    return modulated_sky()


def assert_matches(result, nodes, weights, ln_factors):
    draws = np.dstack([result.vector, result.alpha])[..., : result.settings.dimensions]
    nodes = nodes[:, : draws.shape[-1]]
    mean = weights @ nodes
    sd = np.sqrt(weights @ (nodes - mean) ** 2)
    misses = np.abs(draws.mean(axis=(0, 1)) - mean)
    np.testing.assert_array_less(misses, 4 * sd / np.sqrt(result.convergence.ess))
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.12)
    bayes = result.bayes_factors
    np.testing.assert_array_less(np.abs(bayes.ln_values - ln_factors), 3.5 * np.array(bayes.errors))
    assert bayes.errors[0] <= 0.1


def test_field_draws_have_the_exact_mean_and_covariance(sky, monkeypatch):
    # Where the data pin the field, its σ is far under the prior's.
    monkeypatch.setattr(field, "DRAW_ACCURACY", 1e-3)
    problem = Problem(sky, DipoleSettings(**QUICK))
    exact = dense.Likelihood(sky, 7, 4)
    parameters = Parameters(np.array([0.2, -0.1, 0.2]), -0.5)
    rng = np.random.default_rng(0)
    spectrum = problem.model.fiducial.copy()
    spectrum[2:8] *= [3, 0.3, 1, 2, 0.5, 1]
    root = exact.root(*parameters, spectrum)
    precision = np.linalg.inv(root @ root.T) + exact.precision
    tasks = [problem.model.draw_given_data(sky, spectrum, parameters, rng) for _ in range(1500)]
    draws = together(sky.workspace.inverse, tasks)
    draws = np.array([dense.to_real(each.cmb[problem.model.low]) for each in draws])
    whitened = (draws - np.linalg.solve(precision, exact.projected)) @ np.linalg.cholesky(precision)
    assert np.abs(whitened.mean(axis=0)).max() < 4.5 / np.sqrt(1500)
    assert np.abs(np.cov(whitened.T) - np.eye(len(root))).max() < 5 * np.sqrt(2 / 1500)


def test_field_draws_meet_their_accuracy(masked_sky, monkeypatch):
    model = Problem(masked_sky, DipoleSettings(lmax=16)).model
    parameters = Parameters(np.array([0.2, 0, 0.1]), 0.0)
    accuracy = field.DRAW_ACCURACY
    draws = []
    for each in accuracy, 1e-6:
        monkeypatch.setattr(field, "DRAW_ACCURACY", each)
        rng = np.random.default_rng(0)
        task = model.draw_given_data(masked_sky, model.fiducial, parameters, rng)
        draws.append(alone(masked_sky.workspace.inverse, task).cmb)
    prior_sd = np.sqrt(model.fiducial[dense.labels(masked_sky.lmax)[0]])
    error = dense.to_real(draws[0] - draws[1]) / prior_sd
    assert 0 < np.linalg.norm(error) < accuracy


@pytest.mark.parametrize("integrator", ["leapfrog", "forest_ruth"])
def test_step_posterior_and_three_bayes_factors_are_exact(sky, integrator):
    result = infer(sky, DipoleSettings(**QUICK, spectrum="fixed", integrator=integrator))
    assert_matches(result, *dense.Likelihood(sky, 7, 4).posterior([0.0], [1.0]))


def test_power_law_posterior_and_three_bayes_factors_are_exact(sky):
    result = infer(sky, DipoleSettings(**QUICK, spectrum="fixed", model="power_law"))
    alphas, weights = reference.gauss(-2, 0, 8)
    exact = dense.Likelihood(sky, 7, 4).posterior(alphas, weights / 2, radial=7, polar=6)
    assert_matches(result, *exact)


def test_papers_sampler_is_exact_on_the_full_sky():
    sky = modulated_sky(masked=False)
    result = infer(sky, DipoleSettings(**QUICK, spectrum="fixed", sampler="paper"))
    assert_matches(result, *dense.Likelihood(sky, 7, 4).posterior([0.0], [1.0]))


def test_sampled_spectrum_equals_importance_sampling_from_the_prior(sky):
    settings = DipoleSettings(
        **{**QUICK, "lmax": 4}, spectrum_prior="uniform", spectrum_bounds=(0.4, 2.5)
    )
    result = infer(sky, settings)

    rng = np.random.default_rng(0)
    directions = rng.standard_normal((12000, 3))
    lengths = 0.5 * np.cbrt(rng.random(12000))
    vectors = directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
    spectra = np.tile(sky.spectrum[:6], (12000, 1))
    spectra[:, 2:5] *= rng.uniform(0.4, 2.5, (12000, 3))
    exact = dense.Likelihood(sky, 4, 4)
    modulated = np.array([exact(v, 0, cl) for v, cl in zip(vectors, spectra, strict=True)])
    isotropic = np.array([exact(np.zeros(3), 0, cl) for cl in spectra])

    mean = softmax(modulated) @ np.c_[vectors, spectra[:, 2:5]]
    draws = np.dstack([result.vector, result.spectrum[..., 2:5]])
    misses = np.abs(draws.mean(axis=(0, 1)) - mean)
    np.testing.assert_array_less(misses, 0.17 * draws.std(axis=(0, 1)))
    expected = logsumexp(modulated) - logsumexp(isotropic)
    assert result.ln_bayes_factor == pytest.approx(expected, abs=0.25)


def test_the_draws_do_not_depend_on_how_chains_share_solves(sky, monkeypatch):
    settings = DipoleSettings(**{**QUICK, "target_ess": 50}, spectrum="fixed")
    usual = infer(sky, settings)
    monkeypatch.setattr(analysed_observation(sky, settings).workspace.inverse, "block_length", 3)
    in_threes = infer(sky, settings)
    np.testing.assert_array_equal(in_threes.vector, usual.vector)
    assert in_threes.bayes_factors == usual.bayes_factors


def test_bayes_factor_holds_when_zero_is_far_in_the_tail():
    blank = make_sky(8, fwhm_arcmin=400)
    sky = dipole.simulate(blank, amplitude=0.45, lon_deg=0, lat_deg=10, lmax=20, seed=0)
    settings = DipoleSettings(**{**QUICK, "lmax": 20, "target_ess": 200}, spectrum="fixed")
    result = infer(sky, settings)

    exact = dense.Likelihood(sky, 20)
    draws = np.vstack(result.vector)
    proposal = stats.multivariate_t(draws.mean(axis=0), np.cov(draws.T), df=8, seed=0)
    points = proposal.rvs(400)
    inside = points[np.linalg.norm(points, axis=1) < 0.5]
    ln_ratios = np.array([exact(point, 0) for point in inside]) - exact(np.zeros(3), 0)
    expected = logsumexp(ln_ratios - proposal.logpdf(inside)) + np.log(6 / np.pi / 400)
    assert expected > 12
    assert result.bayes_factors.ln_values[0] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("prior", ["log_uniform", "uniform"])
def test_joint_gradient_equals_finite_differences(sky, prior):
    settings = DipoleSettings(**QUICK, model="power_law", spectrum_prior=prior)
    problem = Problem(sky, settings)
    rng = np.random.default_rng(0)
    sampler = JointSampler(problem)
    chain = problem.start(rng, 0.1)
    task = problem.draw_fields(chain, problem.parameters(chain.position), rng)
    chain.field = alone(sky.workspace.inverse, task).cmb
    point = sampler.point(chain)
    gradient = sampler.energy_and_gradient(point)[1]
    for direction in 1e-5 * np.sqrt(sampler._inverse_mass) * rng.standard_normal((5, point.size)):
        ahead = sampler.energy_and_gradient(point + direction)[0]
        behind = sampler.energy_and_gradient(point - direction)[0]
        assert (ahead - behind) / 2 == pytest.approx(gradient @ direction, rel=1e-5)


def test_papers_sampler_says_that_it_has_not_mixed_under_a_mask():
    sky = pycore.Observation.from_arrays(
        np.zeros(768), mask=pycore.galactic_mask(8, cut_deg=30), fwhm_arcmin=900, noise_rms_uK=0.1
    )
    settings = DipoleSettings(
        **{**QUICK, "target_ess": 50}, sampler="paper", prior="flat", max_draws=200
    )
    with pytest.raises(NotConverged, match="field under the mask") as caught:
        infer(pycore.simulate(sky, seed=0), settings)
    assert caught.value.result.alpha.shape == (4, 50)


def test_papers_sampler_keeps_few_fields_and_resumes_to_the_same_draws(sky, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "BLOCKS_WITH_FIELD", 2)
    settings = DipoleSettings(
        lmax=4, warmup=30, sampler="paper", integrator="leapfrog", spectrum="fixed"
    )

    def draws(folder, *rounds):
        run = schedule.Schedule(Problem(sky, settings), seed=0)
        with checkpoint.kept_at(tmp_path / folder):
            run.warm_up()
            for length in rounds:
                run.advance({schedule.POSTERIOR: length})
            run.advance({0: 25})
        return run.records

    expected = draws("whole", 75)
    chains = [storage.load(path)[0] for path in tmp_path.glob("whole-draws-*")]
    assert len(chains) == 3 * settings.chains
    assert sum(chain.field is not None for chain in chains) == 2 * settings.chains

    draws("cut", 25)
    np.testing.assert_equal(draws("cut", 25, 50), expected)
    (tmp_path / "whole-draws-0-1-2-3.npz").unlink()
    np.testing.assert_equal(draws("whole", 75), expected)


@pytest.mark.parametrize(("name", "power_of_c"), [("log_uniform", -3.5), ("uniform", -2.5)])
@pytest.mark.parametrize("bounds", [None, (0.5, 2), (20, 30), (0.01, 0.02), (0.001, 0.002)])
def test_spectrum_draws_follow_the_bounded_inverse_gamma(name, power_of_c, bounds):
    power = np.array([5.0, 7.0])
    rng = np.random.default_rng(0)
    settings = DipoleSettings(lmax=3, spectrum_prior=name, spectrum_bounds=bounds)
    prior = SpectrumPrior(np.ones(4), settings)
    draws = np.array([prior.draw(power, rng) for _ in range(1000)])
    grid = np.geomspace(max(prior.low[1], 1e-3), min(prior.high[1], 1e5), 200_000)
    cumulative = np.cumsum(softmax(power_of_c * np.log(grid) - 3.5 / grid))
    assert stats.kstest(np.interp(draws[:, 1], grid, cumulative), "uniform").pvalue > 1e-3
    np.testing.assert_allclose(
        prior.peaks(power[None], draws), np.clip(1, prior.low, prior.high), rtol=0.02
    )


@pytest.mark.parametrize(("prior", "lost_modes"), [("log_uniform", 0), ("uniform", 2)])
def test_papers_sampler_has_the_chosen_prior_on_the_spectrum(sky, prior, lost_modes):
    """With no field, the density in ln C_ℓ is the prior's over C_ℓ^(ℓ + ½)."""
    problem = Problem(sky, DipoleSettings(**QUICK, spectrum_prior=prior))
    sampler = JointSampler(problem)
    chain = problem.start(np.random.default_rng(0), 0.1)
    chain.field = np.zeros(problem.model.degrees.size, complex)
    gradient = sampler.energy_and_gradient(sampler.point(chain))[1]
    np.testing.assert_allclose(2 * gradient[4:10], 2 * np.arange(2, 8) + 1 - lost_modes)


def test_no_modulation_gives_the_skys_own_spectrum():
    sky = make_sky(8, masked=False, rms=0.01)
    result = infer(sky, DipoleSettings(model="none", lmax=8, target_ess=200, warmup=30))
    measured = pycore.sky.harmonics.analyse(sky.data, 16)
    sums = np.bincount(dense.labels(16)[0], dense.to_real(measured) ** 2)[2:9]
    power = sums / (2 * np.arange(2, 9) + 1) / sky.transfer[2:9] ** 2
    np.testing.assert_allclose(result.spectrum_peaks[2:9], power, rtol=0.03)
    assert result.bayes_factors is None


def test_vectors_are_galactic_in_any_frame():
    settings = DipoleSettings(**{**QUICK, "target_ess": 50}, spectrum="fixed", prior="flat")
    data = modulated_sky(masked=False).data

    def inferred(frame):
        sky = pycore.Observation.from_arrays(data, fwhm_arcmin=1200, noise_rms_uK=5, frame=frame)
        return infer(sky, settings)

    galactic = inferred("galactic")
    ecliptic = inferred("ecliptic")
    rotation = frame_rotation("ecliptic", "galactic")
    np.testing.assert_allclose(ecliptic.vector, galactic.vector @ rotation.T)
    np.testing.assert_allclose(ecliptic.quadratic.vector, rotation @ galactic.quadratic.vector)


def test_multipoles_that_the_map_lacks_are_refused(sky):
    with pytest.raises(InputError, match="only to l = 11"):
        infer(sky, DipoleSettings(lmax=64))
