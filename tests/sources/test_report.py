"""How a search's result is shown. The results are made by hand, so that nothing is searched."""

import copy
import json
import pickle
import pprint
import re
from dataclasses import replace
from html import unescape
from itertools import combinations

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.backends.backend_agg import FigureCanvasAgg

import pycore
from pycore.sources import Candidate, Limits, ModelResult, SearchSettings, bubble, texture
from pycore.sources.population.from_candidates import infer_population, magnitudes, with_census
from pycore.sources.report.figures import candidates_figure
from pycore.sources.results import Census, Draws, Dropped, SearchResult
from tests.skies import make_sky

SETTINGS = SearchSettings(tolerance=0.3)


def make_candidate(lon_deg, lat_deg, ln_ratio=-3.0, fitted=6e-5):
    return Candidate(
        lon_deg=lon_deg,
        lat_deg=lat_deg,
        size_deg=10.0,
        amplitude=min(fitted, 1e-4),
        edge_amplitude=0.0,
        significance=fitted / 1.5e-5,
        unmasked_share=0.9,
        ln_evidence_ratio=ln_ratio,
        ln_evidence_ratio_error=0.05,
        limits=Limits(lon_deg, lat_deg, 5, 6, 15),
        patches=(),
        draws=Draws(np.eye(3), np.ones(3), np.ones((3, 1))),
        ln_magnitude_ratio=None,
        fitted_amplitude=fitted,
        fitted_amplitude_error=1.5e-5,
    )


def make_result(model, candidates, kind="verdict"):
    alone = infer_population(
        [each.ln_evidence_ratio for each in candidates],
        [each.ln_evidence_ratio_error for each in candidates],
        f_sky=0.8,
        amplitudes=magnitudes(model) if model.shared_amplitude else None,
    )
    census = Census(
        ln_bayes_factor=3.21,
        ln_bayes_factor_error=0.04,
        upper95=6.5,
        upper95_error=0.1,
        stacked=False,
        probabilities=alone.probabilities,
        expected_numbers=alone.expected_numbers,
        density=alone.density,
    )
    populations = {
        "verdict": with_census(alone, census),
        "stacked": with_census(alone, replace(census, stacked=True)),
        "no verdict": with_census(alone, "There is none."),
        "listed": alone,
    }
    return ModelResult(
        model,
        tuple(candidates),
        dropped=(Dropped(10.0, 1.0, 4.0, -6.2, "masked"),),
        thresholds={10.0: 3.5},
        population=populations[kind],
        blind=kind != "listed",
        settings=SETTINGS,
    )


def make_results(kind="verdict"):
    candidates = [
        make_candidate(200.0, -40.0),
        make_candidate(60.0, 30.0, ln_ratio=6.0, fitted=1.3e-4),
        make_candidate(300.0, 70.0),
    ]
    return SearchResult(
        bubble=make_result(bubble(), candidates, kind),
        texture=make_result(texture(), candidates[:1], kind),
    )


def maps_of(figure):
    return [axes for axes in figure.axes if axes.name == "mollweide"]


@pytest.fixture(scope="module")
def sky():
    return make_sky(8)


@pytest.fixture(scope="module")
def folder(sky, tmp_path_factory):
    path = tmp_path_factory.mktemp("report")
    pycore.write_results(path, sky, sources=make_results())
    return path


@pytest.mark.parametrize("kind", ["verdict", "stacked", "no verdict", "listed"])
def test_a_result_agrees_with_its_summary_and_prints_briefly(kind):
    results = make_results(kind)
    result = results["bubble"]
    summary = result.summary()
    assert summary == results.summary()["bubble"]
    assert result.ln_bayes_factor == summary["ln_bayes_factor"]
    assert result.ln_bayes_factor_error == summary["ln_bayes_factor_error"]

    for shown in results, result, result.population, result.candidates[0]:
        lines = str(shown).splitlines()
        assert str(shown) == repr(shown) == pprint.pformat(shown)
        assert all(line == line.rstrip() and len(line) <= 100 for line in lines)
    assert len(str(result).splitlines()) < 25
    assert "texture" not in str(result)
    assert "\n" not in repr(result.population) + repr(result.candidates[0])
    assert ("total_number_upper95" in repr(result.population)) == (kind == "verdict")


def test_a_limit_that_the_prior_sets_is_not_shown_as_one():
    population = make_results()["bubble"].population
    flat = replace(population, density=np.full(population.density.shape, 0.1))
    assert flat.total_number_limit_is_priors
    assert "no limit" in repr(flat)


def test_the_screen_explains_its_symbols():
    text = " ".join(str(make_results()).split())
    for explanation in (
        "Bayes factor B",
        "ρ is the evidence ratio",
        "the amplitude ε",
        "S/N the signal-to-noise ratio",
        "P(source) is the probability",
        "is not a candidate: the mask hides",
    ):
        assert explanation in text
    assert "paper" not in text


def test_results_compare_copy_and_pickle_as_a_dict():
    results = make_results()
    pickled = pickle.loads(pickle.dumps(results))
    for again in results.copy(), copy.copy(results), copy.deepcopy(results), pickled:
        assert type(again) is SearchResult
        assert again is not results
        assert again == results
        assert again.settings == SETTINGS
    assert results == dict(results)
    assert results != make_results("listed")
    assert results.copy()["bubble"] is results["bubble"]


def test_results_have_settings_only_if_their_models_share_them():
    results = make_results()
    results["texture"] = replace(results["texture"], settings=SearchSettings())
    assert results.settings is None
    assert SearchResult().settings is None


def test_candidates_have_the_same_numbers_everywhere(sky, folder):
    expected = [(1, 200.0), (2, 60.0), (3, 300.0), (1, 200.0)]
    summary = json.loads((folder / "summary.json").read_text())["sources"]
    rows = summary["bubble"]["candidates"] + summary["texture"]["candidates"]
    assert [(row["number"], row["lon_deg"]) for row in rows] == expected
    assert "candidate 2, at longitude 60.0°" in summary["bubble"]["caveats"][-1]

    catalogue = Table.read(folder / "sources.ecsv")
    assert catalogue.colnames[0] == "number"
    assert list(catalogue.iterrows("number", "lon_deg")) == expected

    as_text = [(str(number), f"{lon_deg:.1f}") for number, lon_deg in expected]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<tr[^>]*>\s*<td>(\d+)</td>\s*<td>([\d.]+)</td>", page) == as_text
    assert re.findall(r"^ +(\d+) +([\d.]+) ", str(make_results()), re.MULTILINE) == as_text

    data, fits = maps_of(make_results()["bubble"].figures(sky)["bubble_candidates"])
    assert [text.get_text() for text in data.texts] == ["1", "2", "3"]
    assert [text.get_text() for text in fits.texts] == ["2"]
    assert fits.get_title().endswith("candidate 2")


def test_the_report_defines_its_terms(folder):
    page = unescape((folder / "report.html").read_text(encoding="utf-8"))
    terms = set(re.findall(r"<dt>(.*?)</dt>", page))
    assert terms >= {"ρ", "F", "unmasked share", "S/N", "P(source)", "size", "N̄", "ε"}
    assert "radius of its disc" in page
    assert "44% of its peak" in page
    assert texture().profile(np.array(7.0), 7.0) == pytest.approx(0.44, abs=0.005)


def test_a_model_draws_its_own_figures_with_labelled_axes(sky):
    figures = make_results()["texture"].figures(sky)
    assert list(figures) == [
        "texture_filters",
        "texture_candidates",
        "texture_cutouts",
        "texture_posterior",
    ]
    del figures["texture_cutouts"]  # its panels share one label
    for figure in figures.values():
        for axes in figure.axes:
            assert axes.get_ylabel()
            assert axes.get_xlabel() or axes.get_label() == "<colorbar>"


@pytest.mark.parametrize(
    ("count", "lon_deg", "lat_deg"), [(12, 60, 30), (30, 180, 0), (30, 0, 88), (300, 280, -20)]
)
def test_crowded_numbers_do_not_overlap(sky, count, lon_deg, lat_deg):
    shifts = np.random.default_rng(0).uniform(-2, 2, (count, 2))
    candidates = [make_candidate(lon_deg + x, lat_deg + y) for x, y in shifts]
    candidates[-1] = replace(candidates[-1], ln_evidence_ratio=2.0)
    result = replace(make_result(bubble(), []), candidates=tuple(candidates))
    figure = candidates_figure(sky, result)
    FigureCanvasAgg(figure)
    figure.draw_without_rendering()

    boxes = [text.get_window_extent() for text in maps_of(figure)[0].texts]
    assert len(boxes) == count
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_an_old_runs_report_gives_no_verdict(request, tmp_path):
    run = pycore.open_run(request.config.rootpath / "tests" / "stored" / "format-1" / "out")
    run = replace(run, results={"sources": run.sources})
    pycore.write_report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")

    stored = run.summary["sources"]["bubble"]
    assert run.sources["bubble"].ln_bayes_factor == stored["ln_bayes_factor"]
    assert f"eq. 31), the Bayes factor has ln B = {stored['ln_bayes_factor']:+.2f}" in page
    assert "With every source counted" not in page
    assert "P(source) is from the candidates alone" in page
    for candidate in stored["candidates"]:
        assert f"<td>{candidate['ln_evidence_ratio']:+.2f} ± " in page
