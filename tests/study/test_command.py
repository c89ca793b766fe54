"""The command on a config with variations."""

import gc
import json
import re
import shutil
import signal
import weakref
from contextlib import contextmanager
from pathlib import Path

import healpy
import numpy as np
import pytest

import pycore
from pycore.calibration.battery import Battery
from pycore.job import Job
from pycore.output import images
from pycore.run import main
from pycore.sky.null_skies import NullSky
from pycore.sky.workspace import forget_workspaces
from tests.skies import make_sky

BASE = {
    "output": "out",
    "seed": 3,
    "sky": {"beam": {"fwhm_arcmin": 1000}, "noise": {"rms_uK": 5}, "mask": "cut10.fits"},
    "dipole": {"lmax": 8, "spectrum": "fixed", "target_ess": 50, "null_skies": 20},
    "calibrate": {"skies": 16},
}
# The two with one mask stand apart, so they share their work only if they are reordered.
VARIATIONS = {
    "a": {"sky.map": "a.fits"},
    "wide": {"sky.map": "a.fits", "sky.mask": "cut25.fits"},
    "b": {"sky.map": "b.fits"},
}


@contextmanager
def in_this_process(folder):
    """The runs' own figures take most of the time, and other tests look at them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signal, "signal", lambda number, handler: None)
        patch.setattr(images, "owned_drawings", lambda run: ())
        patch.chdir(folder)
        yield patch


def command(*options, **keys):
    Path("c.yaml").write_text(json.dumps(BASE | keys))
    try:
        main(["c.yaml", *options])
    except SystemExit as stopped:
        return stopped.code
    return 0


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_bytes())


def spy_on_steps(patch, effect=lambda job: None):
    """Returns the list of the maps whose first step is started."""
    started = []
    run_step = Job.run

    def run(job, step, *results):
        if step == job.steps[0]:
            started.append(job.config.sky.map.name)
        effect(job)
        return run_step(job, step, *results)

    patch.setattr(Job, "run", run)
    return started


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study's folder; the C⁻¹ that its analyses built; and the most skies alive at any step."""
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate(["a", "b"]):
        pixels = make_sky(8, seed=seed, masked=False).data
        healpy.write_map(folder / f"{name}.fits", pixels, column_units="uK", dtype=float)
    for cut in 10, 25:
        mask = pycore.galactic_mask(8, cut_deg=cut)
        healpy.write_map(folder / f"cut{cut}.fits", mask.astype(float), dtype=float)

    inverses = []
    skies = weakref.WeakSet()
    alive = []

    def record(job):
        skies.add(job.observation)
        alive.append(len(skies))
        inverses.append(job.observation.workspace.inverse)

    forget_workspaces()
    gc.disable()  # a sky that only a cycle keeps would stay for long
    try:
        with in_this_process(folder) as patch:
            spy_on_steps(patch, record)
            assert command(variations=VARIATIONS) == 0
    finally:
        gc.enable()
    return folder, len(set(inverses)), max(alive)


@pytest.fixture
def patch(finished, tmp_path):
    """The working directory is a copy of the finished study."""
    with in_this_process(shutil.copytree(finished[0], tmp_path / "copy")) as patch:
        patch.setattr(pycore.Comparison, "figures", lambda comparison: {})
        yield patch


def test_a_variation_that_shares_work_has_the_numbers_of_a_run_alone(patch):
    assert command("--output", "alone", sky=BASE["sky"] | {"map": "b.fits"}) == 0
    for key in "dipole", "calibration", "sky", "settings":
        assert summary("out/b")[key] == summary("alone")[key]
    nulls = [
        pycore.open_run(folder).calibration.statistics["dipole"].null_values
        for folder in ("out/b", "alone", "out/wide")
    ]
    np.testing.assert_array_equal(nulls[0], nulls[1])
    assert not np.array_equal(nulls[0], nulls[2])


def test_each_mask_has_one_inverse_and_one_sky_is_held_at_a_time(finished):
    _, inverses, most_alive = finished
    assert (inverses, most_alive) == (2, 1)


def test_the_comparison_holds_each_runs_numbers_and_leads_to_its_report(finished):
    out = finished[0] / "out"
    whole = summary(out)
    assert list(whole["runs"]) == list(VARIATIONS)
    assert whole["differences"] == {
        "sky.map": {"a": "a.fits", "wide": "a.fits", "b": "b.fits"},
        "sky.mask": {"a": "cut10.fits", "wide": "cut25.fits", "b": "cut10.fits"},
    }
    page = (out / "report.html").read_text(encoding="utf-8")
    for name in VARIATIONS:
        own = summary(out / name)
        cell = whole["results"]["dipole"]["quantities"]["dipole.ln_bayes_factor"]["runs"][name]
        assert cell["value"] == own["dipole"]["ln_bayes_factor"]
        joint = whole["results"]["calibration"]["quantities"]["calibration.joint.p_value"]
        assert joint["runs"][name]["value"] == own["calibration"]["joint"]["p_value"]
        assert f'href="{name}/report.html"' in page
    assert {"comparison_dipole.png", "comparison_calibration.png"} <= set(whole["files"])
    assert pycore.compare(out).summary["results"] == whole["results"]
    with pytest.raises(pycore.InputError, match="compares several runs"):
        pycore.open_run(out)


def test_resuming_runs_only_what_was_added_and_keeps_what_was_dropped(patch, capsys):
    started = spy_on_steps(patch)
    variations = {"a": VARIATIONS["a"], "new": {"sky.map": "b.fits", "calibrate": "none"}}
    assert command("--resume", variations=variations) == 0
    assert started == ["b.fits"]
    assert "not compared: b, wide." in capsys.readouterr().out
    assert list(summary("out")["runs"]) == ["a", "new"]
    assert pycore.open_run("out/wide").dipole is not None


def test_resuming_from_another_folder_finds_all_finished(patch):
    started = spy_on_steps(patch)
    patch.chdir("out")
    main(["../c.yaml", "--resume"])
    assert started == []


def test_a_new_map_takes_the_null_skies_of_a_finished_variation(patch):
    """Even of one that had them from a third."""
    measured = []
    measure = Battery._measure

    def count(battery, skies):
        measured.extend(sky for sky in skies if isinstance(sky, NullSky))
        return measure(battery, skies)

    patch.setattr(Battery, "_measure", count)
    forget_workspaces()
    assert command("--resume", variations={"new": VARIATIONS["a"], "b": VARIATIONS["b"]}) == 0
    assert not measured
    assert summary("out/new")["calibration"] == summary("out/a")["calibration"]


def test_force_keeps_a_result_that_another_variation_reads(patch):
    keys = {"dipole": "none", "calibrate": "none", "output": "maps"}
    variations = {"a": VARIATIONS["a"] | {"maps.realisations": 1}}
    assert command(variations=variations, **keys) == 0
    variations = {"a": VARIATIONS["a"], "filled": {"sky.map": "maps/a/realisation_000.fits"}}
    variations["filled"]["sky.check_power"] = False
    assert command("--force", variations=variations, maps={}, **keys) == 0
    assert Path("maps/a/realisation_000.fits").exists()


def test_simulations_are_never_written_over(patch, capsys):
    Path("maps").mkdir()
    for index in range(20):
        shutil.copy("a.fits", f"maps/realisation_{index:03}.fits")
    keys = {"maps": {"realisations": 1}, "calibrate": {"simulations": {"cmb": "maps/*.fits"}}}
    assert command("--force", output="maps", sky=BASE["sky"] | {"map": "b.fits"}, **keys) == 2
    assert "realisation_000.fits is an input" in capsys.readouterr().err


def test_one_run_does_not_take_a_studys_folder(patch, capsys):
    assert command("--force", sky=BASE["sky"] | {"map": "b.fits"}) == 2
    assert "holds a comparison" in capsys.readouterr().err
    run = pycore.open_run("out/a")
    with pytest.raises(pycore.InputError, match="holds a comparison"):
        pycore.write_results("out", run.observation, dipole=run.dipole, force=True)


def test_a_scan_that_is_added_on_resuming_has_the_numbers_of_a_new_run(patch):
    keys = {"variations": {"a": VARIATIONS["a"] | {"dipole.scan": {}}}}
    assert command("--resume", **keys) == 0
    forget_workspaces()
    assert command("--output", "new", **keys) == 0
    assert summary("out/a")["calibration"]["scans"]
    for key in "dipole", "calibration":
        assert summary("out/a")[key] == summary("new/a")[key]


def test_resuming_with_more_skies_calibrates_again(patch):
    assert command("--resume", variations={"a": VARIATIONS["a"]}, calibrate={"skies": 24}) == 0
    assert summary("out/a")["calibration"]["skies"] == 24


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ([], {}, "holds a study: --resume continues it"),
        (["--resume"], {"seed": 4}, "variation a: seed differs .*also refused: wide, b"),
        (
            ["--force"],
            {"variations": {"c": {"sky.map": "c.fits"}}},
            "variation c: sky.map, .*No such",
        ),
        (
            ["--force"],
            {"variations": VARIATIONS | {"c": {"sky.map": "b.fits", "sky.unit": "mK"}}},
            "variation c: .*unit",
        ),
        (["--force", "--output", "out/a"], {}, "holds a single run"),
    ],
)
def test_a_refusal_comes_before_any_work_and_changes_nothing(patch, capsys, options, keys, message):
    def files():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    before = files()
    assert command(*options, **{"variations": VARIATIONS} | keys) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert files() == before


@pytest.mark.parametrize(("error", "status"), [(pycore.ConvergenceError, 3), (KeyError, 1)])
def test_one_that_fails_loses_no_other_and_shows_no_earlier_result(patch, capsys, error, status):
    def fail_on_a(job):
        if job.config.sky.map.name == "a.fits":
            raise error("stuck")

    spy_on_steps(patch, fail_on_a)
    variations = {name: VARIATIONS[name] for name in ("a", "b")}
    assert command("--force", variations=variations, seed=4, calibrate="none") == status
    assert capsys.readouterr().err.splitlines()[-1].startswith("pycore: variation a: ")
    assert (summary("out/a")["seed"], summary("out/b")["seed"]) == (3, 4)
    cells = summary("out")["results"]["dipole"]["quantities"]["dipole.ln_bayes_factor"]["runs"]
    assert (cells["a"]["value"], cells["a"]["note"]) == (None, "failed")
    assert cells["b"]["value"] == summary("out/b")["dipole"]["ln_bayes_factor"]


def test_a_forced_study_that_is_killed_resumes_as_the_new_one(patch):
    def kill(job):
        raise SystemExit("killed")

    keys = {"variations": {name: VARIATIONS[name] for name in ("a", "b")}, "seed": 4}
    with pytest.MonkeyPatch.context() as inner:
        spy_on_steps(inner, kill)
        assert command("--force", **keys) == "killed"
    assert not Path("out/report.html").exists()
    assert summary("out/b")["seed"] == 3

    assert command("--resume", **keys) == 0
    assert [summary(f"out/{name}")["seed"] for name in ("a", "b")] == [4, 4]


def test_check_prints_one_plan_and_writes_nothing(patch, capsys):
    assert command("--check", "--output", "fresh", variations=VARIATIONS) == 0
    printed = capsys.readouterr().out
    assert printed.count("Expect about") == 1
    assert "share its work: a, b\n" in printed
    assert not Path("fresh").exists()
