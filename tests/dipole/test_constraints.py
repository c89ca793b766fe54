"""What is said of posteriors whose shapes are known."""

import json
from dataclasses import replace
from pathlib import Path

import getdist
import numpy as np
import pytest

import pycore
from pycore.dipole import DipoleSettings, constraints
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.report import chains, tables
from pycore.dipole.sampling.goals import spectrum_rhat_limit, spectrum_shortfalls
from pycore.inference.convergence import Convergence

DRAWS = 4, 250


@pytest.fixture(scope="module")
def stored():
    return pycore.open_run(Path(__file__).parents[1] / "stored" / "format-1" / "out").dipole


def posterior(stored, mean, sd, *, alpha=None, seed=0):
    """A Gaussian likelihood in v, and in α if its mean and sd are given, under Prior 1."""
    rng = np.random.default_rng(seed)
    size = 200_000 if np.max(sd) > 0.04 or alpha else 2000
    alphas = np.zeros(size) if alpha is None else rng.normal(*alpha, size)
    radii = 0.5 * 8 ** np.clip(alphas, -2, 0)
    if np.isinf(sd).all():
        vectors = rng.uniform(-1, 1, (size, 3)) * radii[:, None]
    else:
        vectors = rng.normal(mean, sd, (size, 3))
    is_allowed = (np.linalg.norm(vectors, axis=1) < radii) & (alphas >= -2) & (alphas <= 0)
    kept = np.flatnonzero(is_allowed)[: np.prod(DRAWS)]
    spectrum = stored.fiducial_spectrum * np.exp(0.3 * rng.standard_normal((*DRAWS, 8)))
    return replace(
        stored,
        settings=DipoleSettings(lmax=6, model="step" if alpha is None else "power_law"),
        vector=vectors[kept].reshape(*DRAWS, 3),
        alpha=alphas[kept].reshape(DRAWS),
        spectrum=spectrum,
        masked_field=np.zeros((*DRAWS, 4)),
        acceptance=np.ones(DRAWS),
    )


def printed(result, capsys):
    print(result)
    return capsys.readouterr().out


def test_amplitude_is_honest_on_isotropic_skies_and_unbiased_on_modulated_ones(stored):
    noise = np.random.default_rng(1).normal(0, 0.02, (200, 3))

    def estimates(truth):
        return [
            posterior(stored, truth + each, 0.02, seed=seed).amplitude_estimate
            for seed, each in enumerate(noise)
        ]

    null = estimates(np.zeros(3))
    found = estimates(np.array([0, 0.12, 0]))
    assert {each.kind for each in null + found} == {"measured"}
    assert np.mean([each.value <= each.error for each in null]) > 0.68
    assert np.mean([each.is_detection for each in null]) < 0.05
    pulls = np.array([(each.value - 0.12) / each.error for each in found])
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.2)


def test_one_amplitude_is_printed_with_its_error(stored, capsys):
    result = posterior(stored, [0.2, 0, 0], 0.02)
    text = printed(result, capsys)
    estimate = result.amplitude_estimate
    assert text.splitlines()[1] == f"  amplitude A = {estimate.value:.3f} ± {estimate.error:.3f}"
    assert "with A uniform (Prior 3)" in text
    assert text.count("amplitude") == 1
    assert tables.summarise(result)["caveats"] == []


def test_a_posterior_on_the_balls_surface_gives_a_lower_limit(stored, capsys):
    result = posterior(stored, [0, 0, 0.58], 0.05)
    estimate = tables.summarise(result)["amplitude_estimate"]
    assert (estimate["kind"], estimate["value"], estimate["upper95"]) == ("lower_limit", None, None)
    assert 0.4 < estimate["lower95"] < 0.5
    assert "A =" not in printed(result, capsys)


@pytest.mark.parametrize("alpha", [None, (-1, 10)])
def test_the_prior_alone_measures_nothing(stored, capsys, alpha):
    result = posterior(stored, 0, np.inf, alpha=alpha)
    assert constraints.amplitude(result) == ("unconstrained", None, None, None, None)
    text = printed(result, capsys)
    assert "narrow no component" in text
    assert not any(words in text for words in ("A =", "alpha =", "towards", "  vector:"))


def test_a_free_axis_leaves_the_other_two_measured(stored):
    result = posterior(stored, 0, [0.05, 0.05, 1])
    assert constraints.amplitude(result).kind == "unconstrained"
    components = constraints.measured_components(result)
    assert [abs(each.axis[2]) < 0.1 for each in components] == [True, True]


def test_a_free_axis_hides_no_modulation_across_it(stored):
    estimate = constraints.amplitude(posterior(stored, [0.2, 0, 0], [0.04, 0.04, 1]))
    assert estimate.kind == "lower_limit"
    assert 0.12 < estimate.lower95 < 0.22


def test_a_loose_index_hides_no_modulation(stored):
    result = posterior(stored, 0, 1e-4, alpha=(-1, 0.5))
    at_quadrupole = np.random.default_rng(0).normal([0.3, 0, 0], 0.03, result.vector.shape)
    at_pivot = at_quadrupole * 8 ** result.alpha[..., None]
    assert replace(result, vector=at_pivot).amplitude_estimate.is_detection


@pytest.mark.parametrize(
    ("length", "alpha", "kind"),
    [
        (0.03, (-0.5, 0.1), "measured"),
        (0.03, (0.1, 0.1), "lower_limit"),
        (0.005, (-2.1, 0.1), "upper_limit"),
        (0.03, (-1.5, 0.1), "upper_limit"),
        (0, (-0.5, 0.1), "unconstrained"),
    ],
)
def test_an_index_on_an_end_of_its_prior_is_a_limit(stored, length, alpha, kind):
    summary = tables.summarise(posterior(stored, [length, 0, 0], 0.0005, alpha=alpha))
    assert summary["alpha_estimate"]["kind"] == kind
    assert any("index" in each for each in summary["caveats"]) == (kind != "measured")


def test_multipoles_on_their_bounds_are_named(stored):
    result = posterior(stored, 0, 0.02)
    rng = np.random.default_rng(0)
    factors = [
        100 ** rng.uniform(-1, 1, DRAWS),
        0.01 * np.exp(rng.exponential(0.3, DRAWS)),
        100 * rng.power(9, DRAWS),
    ]
    result.spectrum[..., 2:5] = stored.fiducial_spectrum[2:5] * np.dstack(factors)
    summary = json.loads(json.dumps(tables.summarise(result)))
    kinds = ["unconstrained", "upper_limit", "lower_limit", "measured", "measured"]
    assert summary["cl_kind"][2:] == kinds
    assert len(summary["caveats"]) == 3


def test_chains_have_the_right_longitude_across_zero_and_the_priors_ranges(stored, tmp_path):
    chains.write_chains(tmp_path, posterior(stored, [0.2, 0, 0], 0.02), format_version=2)
    samples = getdist.loadMCSamples(str(tmp_path / "dipole"), no_cache=True)
    assert (samples.mean("lon_deg") + 180) % 360 == pytest.approx(180, abs=1)
    assert samples.std("lon_deg") == pytest.approx(np.degrees(0.1), rel=0.1)
    ends = samples.ranges.getLower("cl_3"), samples.ranges.getUpper("cl_3")
    assert ends == pytest.approx(stored.fiducial_spectrum[3] * np.array([0.01, 100]))


def test_a_flat_prior_ends_where_the_modulation_is_singular():
    settings = DipoleSettings(lmax=9, prior="flat", model="power_law")
    modulation = Modulation(settings)
    edge = np.array([0, radius_at_pivot(settings, -1.0), 0])
    assert np.isfinite(modulation.energy(Parameters(0.999 * edge, -1.0)))
    assert not np.isfinite(modulation.energy(Parameters(1.001 * edge, -1.0)))


def test_the_kernels_ball_has_the_priors_radius():
    settings = DipoleSettings(lmax=9, model="power_law")
    vector, alpha = Modulation(settings).locate(np.array([1e4, 0, 0, 0.7]))[0]
    assert np.linalg.norm(vector) == pytest.approx(radius_at_pivot(settings, alpha))


def test_format_1_had_the_uniform_prior(stored):
    assert stored.settings.spectrum_prior == "uniform"
    assert DipoleSettings().spectrum_prior == "log_uniform"


def test_a_log_uniform_prior_cannot_start_at_zero():
    with pytest.raises(pycore.InputError, match="must start above 0"):
        DipoleSettings(spectrum_bounds=(0, 5))


def test_hundreds_of_mixed_multipoles_pass_and_one_stuck_does_not():
    draws = np.random.default_rng(0).standard_normal((4, 100, 300))
    mixed = Convergence.of(draws)
    assert 1.01 < mixed.rhat < spectrum_rhat_limit(4, 300)
    assert spectrum_shortfalls(mixed, 4, 300) == []
    draws[0, :, 7] += 1
    assert "R-hat of C_l" in spectrum_shortfalls(Convergence.of(draws[..., :10]), 4, 300)[-1]
