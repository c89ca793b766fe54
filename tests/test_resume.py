"""The command on folders that hold a run.

tests/output/test_run_folder.py tries more cases, with no analysis.
"""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import healpy
import numpy as np
import pytest

import pycore
from pycore.inputs.config import load_config
from pycore.job import Job
from pycore.output.run import planned_files
from pycore.run import main
from pycore.runtime import memory
from tests.test_run import numbers

STORED = Path(__file__).parent / "stored" / "format-1"
ANALYSES = "sources", "dipole", "bianchi", "calibration"
SUBTRACTED = "bianchi_fixed_decoupled_left_subtracted.fits"


@pytest.fixture
def old(tmp_path, monkeypatch):
    """The working directory: a run that the first release wrote."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "old"))
    return Path.cwd()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, python):
    place = shutil.copytree(
        STORED, tmp_path_factory.mktemp("unbroken") / "run", ignore=shutil.ignore_patterns("out")
    )
    done = python("-m", "pycore.run", place / "config.yaml")
    assert done.returncode == 0, done.stderr
    return place


@pytest.fixture
def moved(unbroken, tmp_path, monkeypatch):
    """The working directory: a run of today's code, away from where it was written."""
    monkeypatch.chdir(shutil.copytree(unbroken, tmp_path / "moved"))
    return Path.cwd()


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs config.yaml in this process, and returns the status and all that was printed."""
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def run(*options):
        try:
            main(["config.yaml", *options])
        except SystemExit as stopped:
            return stopped.code, "".join(capsys.readouterr())
        return 0, "".join(capsys.readouterr())

    return run


def refusal(command, *options):
    status, printed = command(*options)
    assert status == 2
    assert printed.count("pycore: ") == 1
    return printed.splitlines()[-1]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def results(folder):
    return numbers([summary(folder)[name] for name in ANALYSES])


def pieces(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("pycore-checkpoint/*.npz")}


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def edit(before, after):
    text = Path("config.yaml").read_text()
    assert before in text
    Path("config.yaml").write_text(text.replace(before, after))


def keep_only(analysis):
    for section in {"sources", "dipole", "bianchi", "calibrate"} - {analysis}:
        edit(f"\n{section}:", f"\n# {section}:")


def test_planned_files_are_those_written(unbroken):
    """If this fails, a writer has changed: make its presentation's `file_names` follow it."""
    planned = planned_files(load_config(unbroken / "config.yaml"))
    written = set(summary(unbroken / "out")["files"])
    assert written - planned == set()
    assert planned - written == set()


def resume_until(stage, number, place):
    """Sends the signal once a new piece of the stage is saved."""
    earlier = pieces(place / "out").keys()
    line = [sys.executable, "-m", "pycore.run", place / "config.yaml", "--resume"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, cwd=STORED.parents[2], text=True, **pipes) as process:
        while process.poll() is None:
            if any(stage in name for name in pieces(place / "out").keys() - earlier):
                break
            time.sleep(0.05)
        process.send_signal(number)
        printed, errors = process.communicate()
    return subprocess.CompletedProcess(line, process.returncode, printed, errors)


def test_old_folder_killed_stopped_and_resumed_on_two_ranks_equals_unbroken(old, unbroken, python):
    folder = old / "out"
    before = contents(folder)
    old_pieces = pieces(folder)
    for number, stage in (
        (signal.SIGKILL, "sources-ev"),
        (signal.SIGTERM, "draws"),
        (signal.SIGINT, "calibration-null"),
    ):
        done = resume_until(stage, number, old)
        assert done.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert ("come from other code" in done.stdout) == (number == signal.SIGKILL)
        assert number == signal.SIGKILL or done.stderr.endswith("--resume continues it\n")
        assert before.items() <= contents(folder).items()

    saved = {name: moment for name, moment in pieces(folder).items() if name not in old_pieces}
    damaged = next(name for name in saved if "warm-up" in name)
    (folder / "pycore-checkpoint" / damaged).write_bytes(b"PK\x03\x04")
    done = python("-m", "pycore.run", old / "config.yaml", "--resume", ranks=2)
    assert done.returncode == 0, done.stderr
    assert [name for name, moment in saved.items() if pieces(folder)[name] != moment] == [damaged]
    assert pieces(folder).keys().isdisjoint(old_pieces)
    np.testing.assert_allclose(results(folder), results(unbroken / "out"), rtol=1e-6)


def test_more_samples_and_skies_add_to_those_there_are(moved, command):
    edit("target_ess: 50", "target_ess: 1200")
    edit("{skies: 12", "{skies: 18")
    before = pieces(moved / "out")
    earlier = pycore.open_run("out")
    assert command("--resume")[0] == 0
    later = pycore.open_run("out")
    assert before.items() < pieces(moved / "out").items()
    np.testing.assert_allclose(
        later.dipole.vector[:, : earlier.dipole.alpha.shape[1]], earlier.dipole.vector, rtol=1e-9
    )
    for name, statistic in later.calibration.statistics.items():
        assert np.unique(statistic.null_values).size == 18
        assert (
            statistic.null_values[:12].tolist()
            == earlier.calibration.statistics[name].null_values.tolist()
        )


def test_more_skies_repeat_no_analysis_whose_pieces_are_gone(moved, unbroken, python):
    for name in pieces(moved / "out"):
        if "-calibration-" not in name:
            (moved / "out/pycore-checkpoint" / name).unlink()
    edit("{skies: 12", "{skies: 16")
    done = python("-m", "pycore.run", moved / "config.yaml", "--resume", ranks=2)
    assert done.returncode == 0, done.stderr
    assert {name.split("-")[1] for name in pieces(moved / "out")} <= {"calibration", "shared"}
    for key in "sources", "dipole", "bianchi", "findings":
        assert summary(moved / "out")[key] == summary(unbroken / "out")[key]
    assert summary(moved / "out")["calibration"]["skies"] == 16
    assert done.stdout.count("is taken over") == 3


def test_a_forced_run_that_is_resumed_takes_nothing_from_the_run_it_replaces(
    moved, command, monkeypatch
):
    keep_only("sources")
    earlier = pieces(moved / "out")
    with monkeypatch.context() as patch:
        patch.setattr(Job, "run", lambda job, step, results: sys.exit("killed"))
        assert command("--force")[0] == "killed"
    status, printed = command("--resume")
    assert status == 0
    assert "is taken over" not in printed
    assert pieces(moved / "out").keys() - earlier
    assert "The sources result is taken over" in command("--resume")[1]


def test_a_call_of_main_leaves_the_allocator_alone(moved, command, monkeypatch):
    keep_only("sources")
    monkeypatch.setattr(memory, "reuse_freed_memory", lambda: pytest.fail("it was tuned"))
    assert command("--resume")[0] == 0


def test_dropped_analyses_keep_their_results_and_nothing_is_computed_again(
    moved, unbroken, command
):
    keep_only("sources")
    before = pieces(moved / "out")
    status, printed = command("--resume")
    assert status == 0
    assert "drops bianchi and calibration and dipole" in printed
    assert pieces(moved / "out") == before
    assert pycore.open_run("out").dipole is None
    assert pycore.open_run("out/earlier-results-1").summary == summary(unbroken / "out")


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ("seed: 1", "seed: 2", "seed"),
        ("[0, 2e-9]", "[0, 3e-9]", "bianchi.priors.vorticity"),
        (", priors: {vorticity: [0, 2e-9]}", "", "bianchi.priors.vorticity"),
    ],
)
def test_changed_setting_is_named(old, command, before, after, key):
    edit(before, after)
    assert f"{key} differs" in refusal(command, "--resume")


def test_changed_data_and_later_formats_are_refused(old, command):
    assert "--resume continues it" in refusal(command)
    healpy.write_map("map.fits", healpy.read_map("map.fits") + 1, column_units="uK", overwrite=True)
    assert "sky.map differs" in refusal(command, "--resume")
    (old / "out/pycore-checkpoint/manifest.json").write_text('{"format_version": 99}')
    assert "upgrade pycore" in refusal(command, "--resume")


@pytest.mark.parametrize(
    "text", [b"", b'{"format_ver', b"[]", b"null", b"\xff\x00\xfe", b'{"format_version": 1}']
)
def test_damaged_manifest_gets_one_line(old, command, text):
    (old / "out/pycore-checkpoint/manifest.json").write_bytes(text)
    assert "empty or damaged" in refusal(command, "--resume")


@pytest.mark.parametrize("option", ["--force", "--resume"])
@pytest.mark.parametrize("path", [f"out/../out/{SUBTRACTED}", "link.fits"])
def test_an_input_is_never_written_over(moved, command, option, path):
    Path("link.fits").symlink_to(f"out/{SUBTRACTED}")
    edit("map: map.fits", f"map: {path}")
    before = contents(moved)
    assert f"{SUBTRACTED} is an input" in refusal(command, option)
    assert contents(moved) == before


def test_force_keeps_an_input_and_records_it_as_it_was_read(moved, command, monkeypatch):
    keep_only("sources")
    edit("map: map.fits", f"map: out/{SUBTRACTED}")
    hash_before = summary(moved / "out")["input_sha256"]["sources.candidates"]
    run_step = Job.run

    def edit_the_list_and_leave(job, step, *results):
        Path("candidates.csv").write_text("edited during the run")
        monkeypatch.chdir(moved.parent)
        return run_step(job, step, *results)

    monkeypatch.setattr(Job, "run", edit_the_list_and_leave)
    assert command("--force")[0] == 0
    assert [path.name for path in moved.glob("out/bianchi*")] == [SUBTRACTED]
    assert summary(moved / "out")["input_sha256"]["sources.candidates"] == hash_before


def test_an_input_that_changes_while_it_is_read_is_refused(old, command, monkeypatch):
    load = Job.load

    def load_and_edit(config):
        job = load(config)
        Path("candidates.csv").write_text(Path("candidates.csv").read_text() + "\n")
        return job

    monkeypatch.setattr(Job, "load", load_and_edit)
    assert "candidates.csv, changed while it was being read" in refusal(command, "--force")


@pytest.mark.parametrize("name", ["report.html", "dipole_3.txt", "bubble_posterior.png"])
def test_check_finds_a_file_in_the_way(old, command, name):
    Path("mine").mkdir()
    Path("mine/dipole_notes.png").touch()
    Path("mine", name).touch()
    assert f"{name} is not pycore's" in refusal(command, "--output", "mine", "--force", "--check")
