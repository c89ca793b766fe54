"""What is said of a posterior must be what the data show."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import pycore
from pycore.bianchi import Posterior, Priors, infer, plant
from pycore.bianchi.constraints import constraint
from pycore.bianchi.report import figures, tables
from tests.bianchi.test_evidence import PLANTED, settings
from tests.skies import make_sky

pytestmark = pytest.mark.slow

LEVELS = (np.arange(2000) + 0.5) / 2000
# Patterns of these shapes are all plain to see, so the data alone can limit the vorticity.
VISIBLE = {"x": (0.6, 1.0), "omega_m": (0.4, 0.6), "omega_lambda": (0.2, 0.4)}


def posterior_of(**samples):
    return Posterior(
        ln_evidence=0.0,
        ln_evidence_error=0.0,
        samples=samples,
        weights=np.full(LEVELS.size, 1 / LEVELS.size),
        ln_likelihood=np.zeros(LEVELS.size),
        peak={},
        contours=None,
    )


def analysed(vorticity, priors):
    sky = plant(make_sky(16, masked=False), PLANTED.model_copy(update={"vorticity": vorticity}))
    return infer(sky, settings(lmax=10, tolerance=0.03, priors=priors))


def tree(result):
    return tables.summarise(result)["left"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (stats.uniform(0.8, 0.3), "prior"),
        (stats.norm(0.95, 0.01), "measured"),
        (stats.truncnorm(-1, 9, 0.81, 0.01), "measured"),
        (stats.halfnorm(0.8, 0.03), "piled_low"),
        (stats.truncnorm(-np.inf, -50, 1.6, 0.01), "piled_high"),
    ],
)
def test_posteriors_are_told_apart(values, expected):
    assert constraint(posterior_of(n_s=values.ppf(LEVELS)), Priors(), "n_s") == expected


@pytest.mark.parametrize("name", ["alpha_deg", "gamma_deg"])
def test_angles_across_the_seam_have_circular_moments_and_one_peak_in_the_figure(name):
    posterior = posterior_of(**{name: stats.norm(358, 5).ppf(LEVELS) % 360})
    assert (posterior.mean(name), posterior.sd(name)) == pytest.approx((358, 5), abs=0.01)
    assert posterior.interval95(name) == pytest.approx((358 - 9.8, 358 + 9.8), abs=0.05)
    axes = figures.Figure().add_subplot()
    figures._draw_parameter(axes, name, {"left": posterior}, Priors())
    assert axes.get_xlim() == pytest.approx((339.5, 376.5), abs=1)


def test_vorticity_past_the_prior_is_measured_without_it_and_given_no_limit(capsys):
    result = analysed(5e-9, Priors())
    found = tree(result)
    assert found["vorticity_kind"] == "piled"
    assert found["estimates"]["vorticity"]["constraint"] == "piled_high"
    assert found["vorticity_upper95"] is None
    assert found["vorticity_interval95"] is None
    assert result.left.vorticity_upper95 is None
    assert tables.model_table(result)["vorticity_upper95"].mask.all()
    low, high = found["widened"]["vorticity_interval95"]
    assert 2e-9 < low < 5e-9 < high < 8e-9
    assert f"{low:.2e} to {high:.2e}" in found["caveats"][0]
    print(result)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(caveat in printed for caveat in found["caveats"])
    assert "under" not in printed


def test_detected_pattern_gets_an_interval():
    found = tree(analysed(2e-9, Priors(vorticity=(0, 1e-8), **VISIBLE)))
    assert (found["vorticity_kind"], found["caveats"], found["widened"]) == ("interval", [], None)
    low, high = found["vorticity_interval95"]
    assert 1e-9 < low < 2e-9 < high < 3e-9


def test_wrong_hand_is_called_a_copy_of_the_right_one():
    sky = plant(make_sky(16, masked=False), PLANTED.model_copy(update={"vorticity": 3e-9}))
    options = settings(
        lmax=10, tolerance=0.03, handedness="all", priors=Priors(vorticity=(0, 1e-8))
    )
    summary = tables.summarise(infer(sky, options))
    assert summary["right"]["ln_bayes_factor"] > 5
    assert "left-handed pattern's ln B is higher" in summary["right"]["caveats"][-1]
    assert not any("copy" in caveat for caveat in summary["left"]["caveats"])


def test_spiral_past_its_prior_is_named_and_measured_without_it():
    # The densities are held, since others could mimic a longer spiral.
    priors = Priors(
        vorticity=(0, 1e-8), x=(0.1, 0.6), omega_m=(0.499, 0.501), omega_lambda=(0.299, 0.301)
    )
    found = tree(analysed(3e-9, priors))
    assert "x is piled on its prior's end at 0.6" in " ".join(found["caveats"])
    estimate = found["widened"]["estimates"]["x"]
    assert estimate["mean"] == pytest.approx(PLANTED.x, abs=3 * estimate["sd"])


@pytest.mark.parametrize(
    ("priors", "kind", "words"),
    [
        (Priors(), "prior", "no limit from the data alone"),
        (Priors(vorticity=(0, 1e-8), **VISIBLE), "upper_limit", "is under"),
        (Priors(vorticity=(2e-9, 1e-8), **VISIBLE), "piled", "piled on its prior's end at 2e-09"),
    ],
)
def test_isotropic_sky_gives_a_limit_only_if_the_data_set_it(priors, kind, words):
    found = tree(analysed(0, priors))
    assert found["vorticity_kind"] == kind
    assert words in found["vorticity_statement"]
    assert bool(found["caveats"]) == (found["vorticity_upper95"] is None) == (kind == "piled")


def test_amplitude_past_its_prior_is_a_caveat():
    options = settings(
        lmax=10, tolerance=0.03, vary_amplitude=True, priors=Priors(a_s=(3e-9, 5e-9))
    )
    found = tree(infer(make_sky(16, masked=False), options))
    assert found["estimates"]["a_s"]["constraint"] == "piled_low"
    assert "a_s is piled on its prior's end at 3e-09" in found["caveats"][0]


def test_stored_result_that_is_piled_gets_no_limit_either():
    result = pycore.open_run(Path(__file__).parent.parent / "stored" / "format-1" / "out").bianchi
    assert tree(result)["vorticity_upper95"] == result.left.vorticity_upper95
    patterns = result.models["fixed_decoupled"].patterns
    samples = patterns["left"].posterior.samples
    samples = samples | {
        "vorticity": 2e-9 - np.random.default_rng(0).exponential(1e-12, samples["x"].size)
    }
    patterns["left"] = replace(
        patterns["left"], posterior=replace(patterns["left"].posterior, samples=samples)
    )
    assert (tree(result)["vorticity_kind"], tree(result)["vorticity_upper95"]) == ("piled", None)
