from dataclasses import replace

import healpy
import numpy as np
import pytest
from scipy.stats import gamma

import pycore
from pycore.sources import (
    Limits,
    SearchSettings,
    Source,
    SourceModel,
    bubble,
    plant,
    search,
    texture,
)
from pycore.sources.census import take_census
from pycore.sources.grid.evidence_grid import build_grids
from pycore.sources.report.figures import candidates_figure
from pycore.sources.resolutions import Resolutions
from tests.skies import make_sky
from tests.sources.dense import bubble_population

LARGE_BUBBLE = replace(bubble(), size_range_deg=(25.0, 60.0), thresholds={30: 3.25, 50: 3.25})
QUICK = SearchSettings(patch_memory_mb=1, variance_skies=16, tolerance=0.3)


def cap(lowest_deg):
    keep = healpy.pix2vec(8, np.arange(768))[2] > np.sin(np.radians(lowest_deg))
    blank = pycore.Observation.from_arrays(
        np.zeros(768), fwhm_arcmin=1000, noise_rms_uK=5, mask=keep
    )
    return pycore.simulate(blank, seed=3)


def summary_of(sky, model, settings=QUICK, **options):
    result = search(sky, [model], settings=settings, **options)[model.name]
    found = result.summary()
    assert result.settings == settings
    assert result.ln_bayes_factor == found["ln_bayes_factor"]
    assert result.ln_bayes_factor_error == found["ln_bayes_factor_error"]
    return found


@pytest.mark.parametrize(
    ("lowest_deg", "sources"),
    [(0, []), (45, []), (0, [Source(LARGE_BUBBLE, 30, -5, 45, 8e-5)])],
    ids=["half sky", "patch", "a source that the mask cuts"],
)
def test_population_under_a_mask_equals_dense_algebra(lowest_deg, sources):
    observation = plant(cap(lowest_deg), sources)
    settings = SearchSettings(expected_number_max=5, tolerance=0.1)
    sky = Resolutions(observation)
    (grid,) = build_grids(sky.coarse_inverse, [LARGE_BUBBLE], skies=32, seed=0)
    filtered = sky.inverse.filter(observation.data)
    found = take_census(sky, grid, filtered, settings, np.random.default_rng(0))

    ln_bayes_factor, limit = bubble_population(observation, LARGE_BUBBLE.size_range_deg, 5)
    assert (ln_bayes_factor > 3) == bool(sources)
    assert found.ln_bayes_factor_error < 0.08
    error = np.hypot(found.ln_bayes_factor_error, 0.01)
    assert found.ln_bayes_factor == pytest.approx(ln_bayes_factor, abs=3 * error)
    assert found.upper95 == pytest.approx(limit, abs=3 * np.hypot(found.upper95_error, 0.005))


@pytest.mark.parametrize("most", [10, 1000])
def test_an_invisible_population_leaves_its_prior(most):
    faint = replace(texture(), amplitude_range=(2.5e-9, 1e-8), thresholds={20: 5.0})
    found = summary_of(cap(0), faint, QUICK.model_copy(update={"expected_number_max": most}))
    assert found["ln_bayes_factor"] == pytest.approx(0, abs=0.01)
    assert found["total_number_upper95"] == pytest.approx(0.95 * most, rel=0.002)
    assert found["paper_ln_bayes_factor"] < -1
    assert found["blind"] is True
    assert found["verdict"] == "inconclusive"
    assert found["amplitude_interval95"] is None
    assert found["total_number_limit_is_priors"]
    assert "sets no limit" in found["statements"][1]
    assert "does not measure" in found["statements"][2]


def test_strong_textures_measure_their_shared_amplitude():
    model = replace(
        texture(), size_range_deg=(15.0, 30.0), amplitude_range=(5e-5, 4e-4), thresholds={20: 4.0}
    )
    sources = [Source(model, 0, 50, 20, 2e-4), Source(model, 180, -40, 22, -2e-4)]
    sky = plant(make_sky(8, masked=False), sources)
    found = summary_of(sky, model)
    low, high = found["amplitude_interval95"]
    assert 1.3e-4 < low < 2e-4 < high < 2.7e-4
    assert [each["probability"] for each in found["candidates"]] == pytest.approx([1, 1], abs=0.02)
    # Any third source would be seen, so N̄ has the posterior of a count of 2.
    limit = gamma.ppf(0.95 * gamma.cdf(10, 3), 3)
    assert found["total_number_upper95"] == pytest.approx(limit, abs=0.05)
    assert found["caveats"] == []


def test_a_users_own_model_in_another_frame():
    model = SourceModel(
        name="cold",
        profile=lambda angle, size: np.exp(-((angle / size) ** 2)),
        size_prior=lambda size: np.where(abs(size - 25) < 2, 0.0, 1.0),
        size_range_deg=(12.0, 30.0),
        amplitude_range=(2e-4, 3e-4),
        signs=(-1,),
        thresholds={18: 4.0},
    )
    source = Source(model, 200, -50, 18, -2.5e-4)
    sky = plant(make_sky(8, masked=False, frame="equatorial"), [source])
    found = summary_of(sky, model)
    (candidate,) = found["candidates"]
    assert candidate["probability"] == pytest.approx(1)
    # No other source could hide, so there is exactly one and eq. 31 is right.
    error = np.hypot(found["ln_bayes_factor_error"], found["paper_ln_bayes_factor_error"])
    assert found["ln_bayes_factor"] == pytest.approx(found["paper_ln_bayes_factor"], abs=3 * error)
    limit = found["expected_number_upper95"]
    assert found["total_number_upper95"] == pytest.approx(limit, abs=0.05)


def test_a_source_far_past_the_prior_is_not_measured_as_many():
    sky = plant(make_sky(8, masked=False), [Source(LARGE_BUBBLE, 60, 40, 40, 3e-4)])
    found = summary_of(sky, LARGE_BUBBLE)
    best = found["candidates"][0]
    assert best["amplitude"] == 1e-4
    assert best["at_prior_end"] == ["amplitude"]
    assert best["fitted_amplitude"] == pytest.approx(3e-4, abs=3 * best["fitted_amplitude_error"])
    assert found["total_number_upper95"] is None
    assert "stacked" in found["caveats"][0]
    assert "outside the prior" in found["caveats"][1]
    # A stack reaches the free fit's likelihood, less the prior volume of each of its sources.
    assert best["ln_evidence_ratio"] + 50 < found["ln_bayes_factor"] < best["significance"] ** 2 / 2


def test_only_a_plain_blind_search_gets_a_verdict():
    sky = make_sky(8, masked=False)
    limits = Limits(60, 40, 8, 30, 45)
    listed = search(sky, [LARGE_BUBBLE], settings=QUICK, candidates={"bubble": [limits]})
    edged = replace(LARGE_BUBBLE, edge_profile=bubble(edge=True).edge_profile)
    for found, blind, cause in (
        (listed["bubble"].summary(), False, "list of candidates"),
        (summary_of(sky, edged), True, "edge"),
        (summary_of(sky, LARGE_BUBBLE, confirm_with=sky), True, "confirm_with"),
    ):
        assert found["blind"] == blind
        assert found["verdict"] is None
        assert found["total_number_upper95"] is None
        assert found["ln_bayes_factor"] == (None if blind else found["paper_ln_bayes_factor"])
        assert cause in found["no_verdict_reason"]
    assert listed["bubble"].candidates[0].ln_evidence_ratio < 0
    figure = candidates_figure(sky, listed["bubble"])
    assert [axes.name for axes in figure.axes].count("mollweide") == 1


def test_a_result_of_format_1_is_shown_as_from_its_candidates_alone(request):
    run = pycore.open_run(request.config.rootpath / "tests" / "stored" / "format-1" / "out")
    found = run.sources["bubble"].summary()
    assert found["verdict"] is None
    assert found["total_number_upper95"] is None
    assert found["paper_ln_bayes_factor"] == run.summary["sources"]["bubble"]["ln_bayes_factor"]
