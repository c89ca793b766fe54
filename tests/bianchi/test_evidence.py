import healpy
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import qmc

import pycore
from pycore import InputError
from pycore.bianchi import BianchiSettings
from pycore.bianchi import FunctionLikelihood
from pycore.bianchi import Pattern
from pycore.bianchi import Priors
from pycore.bianchi.cosmology import families
from pycore.bianchi import infer
from pycore.bianchi import plant
from pycore.bianchi.pattern import template
from pycore.bianchi.pattern.amplitude import upper_limit95
from pycore.bianchi.low_l import compress
from pycore.inference.importance import integrate
from pycore.inference.proposals import Histogram, Mixture, Product, Student, Uniform
from pycore.sky.spectrum import builtin_spectrum
from tests import reference
from tests.bianchi import slow
from tests.skies import make_sky

LMAX = 5
PLANTED = Pattern(
    handedness="left",
    omega_m=0.5,
    omega_lambda=0.3,
    x=0.8,
    vorticity=8e-10,
    alpha_deg=358,
    beta_deg=40,
    gamma_deg=70,
)


def settings(**options):
    return BianchiSettings(
        **{"lmax": LMAX, "handedness": "left", "vary_amplitude": False} | options
    )


def left(result):
    return next(iter(result.models.values())).patterns["left"]


def prior_patterns(count_log2):
    matter, dark, x = qmc.Sobol(3, seed=0).random_base2(count_log2).T * [[0.99], [0.99], [1]]
    shapes = np.c_[matter, 1 - matter - dark, 0.01 + 0.99 * x][matter + dark < 1]
    return template.coefficients(shapes, "left", LMAX, 1100)


def test_importance_sampler_finds_two_narrow_peaks_with_an_honest_error():
    centres, width = np.array([[0.3, 0.6, 0.0, 0.5], [0.7, 0.2, 0.5, 0.52]]), 0.01

    def integrand(cube):
        return np.logaddexp(
            *(-np.sum((cube - centres[:, None]) ** 2, axis=2) / (2 * width**2))
        ), cube

    exact = np.log(1.5 * (2 * np.pi * width**2) ** 2)
    found = [
        integrate(integrand, Uniform(4), 0.01, np.random.default_rng(seed)) for seed in range(6)
    ]
    assert np.sqrt(np.mean([((each.ln_value - exact) / each.error) ** 2 for each in found])) < 2
    assert np.mean([each.weights @ (each.cube[:, 0] < 0.5) for each in found]) == pytest.approx(
        1 / 3, abs=0.01
    )


@pytest.mark.parametrize(("peak", "width"), [(0.5, 1e4), (-0.3, 0.2), (0.6, 0.05), (3.0, 0.1)])
def test_vorticity_limit_matches_a_grid_and_has_an_honest_error(peak, width):
    rng, (low, high) = np.random.default_rng(0), (limits := (1e-10, 1e-9))

    def samples():
        information = (high * width * rng.uniform(0.5, 2, 300)) ** -2
        return (
            high * (peak + 0.1 * rng.standard_normal(300)) * information,
            information,
            rng.exponential(size=300),
        )

    (q, information, weights), edges = samples(), np.linspace(low, high, 20_001)
    middles = (edges[1:] + edges[:-1]) / 2
    density = (
        weights
        @ softmax(np.outer(q, middles) - np.outer(information, middles**2) / 2, axis=1)
        / weights.sum()
    )
    exact = np.interp(0.95, np.append(0, np.cumsum(density)), edges)
    assert upper_limit95(q, information, weights, limits)[0] == pytest.approx(
        exact, rel=1e-5, abs=0
    )
    values, errors = np.array([upper_limit95(*samples(), limits) for _ in range(60)]).T
    assert values.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.3, abs=1e-8 * high)


@pytest.mark.parametrize("planted", [False, True])
def test_masked_bayes_factor_matches_brute_force(planted):
    sky = plant(make_sky(8), PLANTED) if planted else make_sky(8)
    found = left(infer(sky, settings()))
    assert found.ln_bayes_factor == pytest.approx(
        slow.ln_bayes_factor(sky, prior_patterns(10), 1e-9), abs=0.05
    )
    assert found.ln_bayes_factor_error < 0.03


def test_free_amplitude_matches_brute_force():
    sky, (logs, weights) = (
        plant(make_sky(8), PLANTED),
        reference.gauss(np.log(1e-9), np.log(5e-9), 12),
    )
    priors = Priors(omega_m=(0.499, 0.501), omega_lambda=(0.299, 0.301), x=(0.799, 0.801))
    found = left(infer(sky, settings(vary_amplitude=True, priors=priors)))
    values = template.coefficients(np.array([[0.5, 0.2, 0.8]]), "left", LMAX, 1100)
    spectra = np.exp(logs)[:, None] / 2.1005e-9 * sky.spectrum[: LMAX + 1]
    exact = slow.ln_bayes_factor(sky, values, 1e-9, spectra, np.log(weights), steps=44)
    assert found.ln_bayes_factor == pytest.approx(exact, abs=0.05)


def test_strong_pattern_is_recovered_across_the_seam_and_in_another_frame():
    strong = PLANTED.model_copy(update={"vorticity": 8e-9})
    sky = plant(make_sky(32, masked=False, frame="ecliptic"), strong)
    found = left(infer(sky, settings(lmax=16, priors=Priors(vorticity=(0, 2e-8)))))
    assert (found.best_fit.alpha_deg + 180) % 360 == pytest.approx(178, abs=3)
    assert found.best_fit.beta_deg == pytest.approx(40, abs=2)
    assert found.posterior.mean("alpha_deg") == pytest.approx(358, abs=1.9)
    assert found.posterior.sd("alpha_deg") < 2
    assert (
        found.delta_chi_squared / 2
        >= found.posterior.ln_likelihood.max()
        > found.ln_bayes_factor
        > 100
    )


def test_unseen_pattern_returns_the_prior():
    priors = Priors(vorticity=(0, 1e-15), normalise_densities=False)
    result = infer(make_sky(16, masked=False), settings(priors=priors))
    found, possible = left(result), 1 - 0.98**2 / 2 / 0.99**2
    assert found.ln_bayes_factor == pytest.approx(np.log(possible), abs=0.03)
    assert found.vorticity_upper95 == pytest.approx(result.prior_vorticity_upper95, rel=0.01, abs=0)
    assert found.posterior.sd("beta_deg") == pytest.approx(
        np.degrees(np.sqrt(np.pi**2 / 4 - 2)), rel=0.02
    )
    assert [found.posterior.mean(name) for name in ("omega_m", "omega_lambda")] == pytest.approx(
        [1 / 3] * 2, abs=0.01
    )


def test_high_multipoles_fix_the_amplitude():
    sky, first = make_sky(16, masked=False), set()

    def ln_likelihood(cl, lmin):
        first.add(lmin)
        return -(((cl[100] / sky.spectrum[100] - 1.1) / 0.002) ** 2) / 2

    result = infer(
        sky,
        settings(vary_amplitude=True, tolerance=0.03),
        high_l=FunctionLikelihood(ln_likelihood, 100),
    )
    assert first == {LMAX + 1}
    assert left(result).posterior.mean("a_s") / 2.1005e-9 == pytest.approx(1.1, abs=3e-4)


def test_short_beam_does_not_block_the_high_multipoles():
    beam = healpy.gauss_beam(np.radians(10), 60)
    blank = pycore.Observation.from_arrays(np.zeros(12 * 16**2), beam=beam, noise_rms_uK=5)
    sky, power = pycore.simulate(blank, seed=1), 1.1 * builtin_spectrum("planck2018")[900]
    high_l = FunctionLikelihood(lambda cl, lmin: -(((cl[900] / power - 1) / 0.002) ** 2) / 2, 900)
    found = left(infer(sky, settings(vary_amplitude=True, tolerance=0.03), high_l=high_l))
    assert found.posterior.mean("a_s") / 2.1005e-9 == pytest.approx(1.1, abs=3e-4)


def test_own_spectrum_needs_its_amplitude():
    sky = make_sky(8, spectrum=1.01 * make_sky(8).spectrum)
    with pytest.raises(InputError, match="spectrum_a_s"):
        infer(sky, settings(vary_amplitude=True))


@pytest.mark.multinest
def test_multinest_error_holds_on_null_and_planted_skies():
    pulls = []
    for seed, vorticity in enumerate([0, 0, 0, 0, 0, 3e-10, 4e-10, 5e-10, 6e-10, 8e-10]):
        sky = plant(
            make_sky(16, masked=False, seed=seed),
            PLANTED.model_copy(update={"vorticity": vorticity}),
        )
        options = {"lmax": 16, "vary_amplitude": seed % 2 == 1, "live_points": 200}
        ours, nested = (
            left(infer(sky, settings(integrator=name, **options), seed=seed))
            for name in ("quadrature", "multinest")
        )
        error = np.hypot(ours.ln_bayes_factor_error, nested.ln_bayes_factor_error)
        pulls.append((nested.ln_bayes_factor - ours.ln_bayes_factor) / error)
        assert nested.posterior.mean("x") == pytest.approx(ours.posterior.mean("x"), abs=0.05)
    assert abs(np.mean(pulls)) < 3 / np.sqrt(len(pulls))
    assert np.sqrt(np.mean(np.square(pulls))) < 1.6


def test_proposal_carries_uniform_points_to_its_own_density():
    rng = np.random.default_rng(0)
    edges = [np.array([0, 0.1, 0.5, 1]), np.array([0, 0.7, 1])]
    base = Product(Uniform(1), Histogram(edges, rng.uniform(0.1, 1, (3, 2))))
    peak = Student(
        np.array([0.5, -0.5, 0.0]), np.array([[0.3, 0, 0], [0.2, 0.4, 0], [0, -0.1, 0.5]])
    )
    proposal = Mixture(base, [peak], np.array([0.4, 0.6]))
    cube = proposal.carry(qmc.Sobol(3, seed=0).random_base2(15))
    volumes = np.histogramdd(
        cube, 3, [(0, 1)] * 3, weights=np.exp(-proposal.ln_density(cube)) / len(cube)
    )[0]
    np.testing.assert_allclose(volumes, 1 / 27, rtol=0.05)


def test_importance_sampler_climbs_to_a_thin_bent_ridge_among_free_directions():
    def integrand(cube):
        misses = np.c_[cube[:, 1] - 0.3 - (cube[:, 0] - 0.5) ** 2, cube[:, 2:5] - 0.4] / 0.002
        return -np.sum(misses**2, axis=1) / 2 - ((cube[:, 0] - 0.5) / 0.08) ** 2 / 2, cube

    found = integrate(integrand, Uniform(10), 0.03, np.random.default_rng(0))
    assert found.ln_value == pytest.approx(np.log((2 * np.pi) ** 2.5 * 0.002**4 * 0.08), abs=0.1)


def test_proposal_reaches_the_cosmology_that_a_strong_pattern_hides():
    sky = plant(make_sky(16, masked=False), PLANTED.model_copy(update={"vorticity": 1.5e-9}))
    options, rng = settings(vary_amplitude=True, tolerance=0.03), np.random.default_rng(0)
    prepared = families.prepare(
        "fixed_decoupled", sky.spectrum, compress(sky, options, 0), None, options, 0
    )
    truth, posterior = np.log(2.1) / np.log(5), prepared.posterior
    assert posterior.weights[posterior.cube[:, 0] < truth].sum() < 1e-4
    assert np.mean(prepared.background.reach(posterior, rng) < truth) > 0.005
