"""Finished runs, compared in a script."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import pycore
from pycore.contract import Quantity
from pycore.sources import SearchResult
from pycore.study.columns import cell_text

STORED = Path(__file__).parent.parent / "stored"
FIRST = STORED / "format-1" / "out"
SECOND = STORED / "format-2" / "out"


@pytest.fixture(scope="module")
def run():
    return pycore.open_run(SECOND)


def cells(comparison, result, key, kind="quantities"):
    return comparison.summary["results"][result][kind][key]["runs"]


def test_both_formats_are_compared_and_written(run, tmp_path):
    hostile = "<i>$\\bad$"
    comparison = pycore.compare({hostile: FIRST, "new": run})
    comparison.write(tmp_path / "both")

    table = Table.read(tmp_path / "both" / "comparison.ecsv")
    rows = table[table["key"] == "dipole.ln_bayes_factor"]
    assert list(rows["run"]) == [hostile, "new"]
    old = json.loads((FIRST / "summary.json").read_bytes())
    assert list(rows["value"]) == [old["dipole"]["ln_bayes_factor"], run.dipole.ln_bayes_factor]

    # The first release counted the candidates alone, so its ln B is not to be set beside today's.
    sources = cells(comparison, "sources", "sources.bubble.ln_bayes_factor")
    assert (sources[hostile]["value"], sources[hostile]["note"]) == (None, "no verdict")

    page = (tmp_path / "both" / "report.html").read_text(encoding="utf-8")
    assert "<i>" not in page
    assert "not independent" in page
    assert "counted the candidates alone" in page
    written = json.loads((tmp_path / "both" / "summary.json").read_bytes())
    assert (tmp_path / "both" / written["runs"]["new"]["folder"]).samefile(SECOND)
    assert {f"comparison_{name}.png" for name in run.results} <= set(written["files"])


def test_a_runs_own_results_are_never_written_over(tmp_path):
    folder = shutil.copytree(SECOND, tmp_path / "run")
    with pytest.raises(pycore.InputError, match="holds a single run"):
        pycore.compare([folder]).write(folder, force=True)


def test_runs_take_the_names_of_their_folders(run):
    assert pycore.compare([FIRST, run]).names == ["format-1/out", "format-2/out"]
    for runs, message in (
        ([SECOND, run], "given twice"),
        ([], "no run"),
        ([pycore.Run(run.observation)], "needs a name"),
        ({"a": run.dipole}, "not a DipoleResult"),
        (SECOND, "no finished study"),
    ):
        with pytest.raises(pycore.InputError, match=message):
            pycore.compare(runs)


def test_a_result_that_did_not_converge_shows_no_number(run):
    stuck = replace(run.dipole, shortfalls=("R-hat is 2",))
    comparison = pycore.compare(
        {"good": run, "bad": pycore.Run(run.observation, {"dipole": stuck})}
    )
    table = comparison.table
    bad = table[table["run"] == "bad"]
    assert bad["value"].mask.all()
    assert set(bad["note"][bad["result"] == "dipole"]) == {"not converged"}
    assert set(bad["note"][bad["result"] == "bianchi"]) == {"not run"}
    assert "bad: The dipole analysis did not converge: R-hat is 2." in str(comparison)


def test_a_scripts_runs_differ_by_their_skies_and_their_results_settings(run):
    sky = run.observation
    other = replace(run.dipole, settings=run.dipole.settings.model_copy(update={"target_ess": 77}))
    comparison = pycore.compare(
        {
            "one": pycore.Run(sky, {"dipole": run.dipole}),
            "two": pycore.Run(sky.with_data(-sky.data), {"dipole": other}),
        }
    )
    differences = comparison.summary["differences"]
    assert list(differences) == ["sky.map", "dipole.target_ess"]
    assert differences["dipole.target_ess"]["two"] == "77"


def test_files_count_by_their_content(run):
    def with_masks(*files):
        sky = run.summary["settings"]["sky"] | {"mask": [{"file": name} for name, _ in files]}
        hashes = {f"sky.mask.{at}.file": content for at, (_, content) in enumerate(files)}
        return replace(
            run, summary=run.summary | {"settings": {"sky": sky}, "input_sha256": hashes}
        )

    first = with_masks(("x/a.fits", "1"), ("x/b.fits", "2"))
    moved = with_masks(("y/c.fits", "1"), ("y/b.fits", "2"))
    edited = with_masks(("x/a.fits", "1"), ("x/b.fits", "3"))
    assert pycore.compare({1: first, 2: moved}).summary["differences"] == {}
    texts = pycore.compare({1: first, 2: edited}).summary["differences"]["sky.mask"]
    assert texts["1"] != texts["2"]
    assert texts["1"].startswith("a.fits, b.fits")


def test_candidates_are_matched_by_place_size_and_sign(run):
    found = run.sources["bubble"]
    best = replace(found.candidates[0], lon_deg=2.0, lat_deg=50.0, size_deg=10.0)

    def with_candidate(sky=run.observation, ln_ratio=1.0, **changes):
        candidate = replace(best, ln_evidence_ratio=ln_ratio, **changes)
        results = SearchResult(bubble=replace(found, candidates=(candidate,)))
        return replace(run, observation=sky, results={"sources": results})

    sky = run.observation
    south = sky.mask & (np.arange(sky.mask.size) > sky.mask.size // 2)
    comparison = pycore.compare(
        {
            "near": with_candidate(lon_deg=356.0, size_deg=12.0),
            "best": with_candidate(ln_ratio=9.0),
            "far": with_candidate(lat_deg=35.0),
            "large": with_candidate(size_deg=25.0),
            "opposite": with_candidate(amplitude=-best.amplitude),
            "south": with_candidate(replace(sky, mask=south), lat_deg=-50.0),
            "other": replace(run, results={"dipole": run.dipole}),
        }
    )
    first = cells(comparison, "sources", "sources.bubble.candidates.1", "features")
    assert {name: cell["value"] or cell["note"] for name, cell in first.items()} == {
        "near": 1.0,
        "best": 9.0,
        "far": "no candidate",
        "large": "no candidate",
        "opposite": "no candidate",
        "south": "masked",
        "other": "not run",
    }
    assert first["near"]["lon_deg"] == 356.0

    # A mask that both runs have is not why one of them lacks it.
    hidden = replace(sky, mask=south)
    same_mask = {"a": with_candidate(hidden, 9.0), "b": with_candidate(hidden, lat_deg=-50.0)}
    first = cells(pycore.compare(same_mask), "sources", "sources.bubble.candidates.1", "features")
    assert first["b"]["note"] == "no candidate"


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"value": 1.234, "error": 0.001, "form": "+.2f"}, "+1.23 ± 0.01"),
        ({"value": 0.03, "error": 0.02, "upper95": 0.07, "form": ".3f"}, "0.030 ± 0.020 (< 0.070)"),
        ({"lower95": 2e-10, "form": ".1e"}, "> 2.0e-10"),
        (
            {"value": 0.01, "lower95": 0, "upper95": 0.04, "is_least": True},
            "≲ 0.01 (0 to 0.04)",
        ),
        ({"note": "not measured"}, "not measured"),
    ],
)
def test_a_cell_says_what_the_data_show(keys, text):
    assert cell_text(Quantity("key", "name", **keys)) == text
