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
from matplotlib.image import imread

import pycore
from pycore.output import bianchi_tables, calibration_tables, dipole_tables, source_tables
from pycore.run import main
from tests.test_run import numbers

STORED = Path(__file__).parent / "stored" / "format-1"
ANALYSES = "sources", "dipole", "bianchi", "calibration"


@pytest.fixture
def inputs(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "moved"))


def results(folder):
    summary = json.loads((folder / "summary.json").read_text())
    return numbers([summary[name] for name in ANALYSES if name in summary])


def pieces(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("pycore-checkpoint/*.npz")}


def refusal(capsys, *arguments):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments)])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    assert stopped.value.code == 2
    return capsys.readouterr().err


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_stored_results_open_whole_and_draw(tmp_path):
    run = pycore.open_run(STORED / "out")
    for name, tables in zip(ANALYSES, (source_tables, dipole_tables, bianchi_tables, calibration_tables), strict=True):
        again = json.loads(json.dumps(tables.summarise(getattr(run, name))))
        np.testing.assert_allclose(numbers(again), numbers(run.summary[name]), rtol=1e-9)
    pycore.draw_figures(run, tmp_path, dpi=30)
    assert sorted(path.name for path in tmp_path.iterdir()) == [name for name in run.summary["files"] if "png" in name]
    assert all(imread(path).std() > 0 for path in tmp_path.iterdir())


def test_stored_checkpoint_resumes_from_another_place_with_nothing_computed_again(inputs, python):
    before = pieces(inputs / "out")
    done = python("-m", "pycore.run", inputs / "config.yaml", "--resume")
    assert done.returncode == 0, done.stderr
    assert pieces(inputs / "out") == before
    np.testing.assert_allclose(results(inputs / "out"), results(STORED / "out"), rtol=1e-6)


def test_killed_stopped_and_resumed_on_two_ranks_equals_unbroken(inputs, python):
    config, folder = inputs / "config.yaml", inputs / "broken"
    assert python("-m", "pycore.run", config, "--output", inputs / "whole").returncode == 0
    for number, stage in (signal.SIGKILL, "sources-ev"), (signal.SIGTERM, "draws"), (signal.SIGINT, "calibration-null"):
        command = [sys.executable, "-m", "pycore.run", config, "--output", folder, "--resume"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            while not any(stage in path.name for path in folder.glob("*/run*")) and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
            errors = process.communicate()[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert number == signal.SIGKILL or errors.endswith("--resume continues it\n")
    saved = pieces(folder)
    damaged = next(name for name in saved if "warm-up" in name)
    (folder / "pycore-checkpoint" / damaged).write_bytes(b"PK\x03\x04")
    done = python("-m", "pycore.run", config, "--output", folder, "--resume", ranks=2)
    assert done.returncode == 0, done.stderr
    assert [name for name, moment in saved.items() if pieces(folder)[name] != moment] == [damaged]
    np.testing.assert_allclose(results(folder), results(inputs / "whole"), rtol=1e-6)


def test_more_samples_and_skies_add_to_those_there_are(inputs, python):
    edit(inputs / "config.yaml", "target_ess: 50", "target_ess: 1200")
    edit(inputs / "config.yaml", "{skies: 12", "{skies: 18")
    before, earlier = pieces(inputs / "out"), pycore.open_run(inputs / "out")
    assert python("-m", "pycore.run", inputs / "config.yaml", "--resume").returncode == 0
    later = pycore.open_run(inputs / "out")
    assert before.items() < pieces(inputs / "out").items()
    np.testing.assert_allclose(
        later.dipole.vector[:, : earlier.dipole.alpha.shape[1]], earlier.dipole.vector, rtol=1e-9
    )
    for name, statistic in later.calibration.statistics.items():
        assert np.unique(statistic.null_values).size == 18
        assert statistic.null_values[:12].tolist() == earlier.calibration.statistics[name].null_values.tolist()


@pytest.mark.parametrize(
    ("old", "new", "key"), [("seed: 1", "seed: 2", "seed"), ("[0, 2e-9]", "[0, 3e-9]", "bianchi.priors.vorticity")]
)
def test_changed_setting_is_named(inputs, capsys, old, new, key):
    edit(inputs / "config.yaml", old, new)
    assert f"{key} differs" in refusal(capsys, inputs / "config.yaml", "--resume")


def test_changed_data_and_later_formats_are_refused(inputs, capsys):
    assert "--resume continues it" in refusal(capsys, inputs / "config.yaml")
    healpy.write_map(inputs / "map.fits", healpy.read_map(inputs / "map.fits") + 1, column_units="uK", overwrite=True)
    assert "sky.map differs" in refusal(capsys, inputs / "config.yaml", "--resume")
    for name in "summary.json", "pycore-checkpoint/manifest.json":
        edit(inputs / "out" / name, '"format_version": 1', '"format_version": 99')
    assert "upgrade pycore" in refusal(capsys, inputs / "config.yaml", "--resume")
    with pytest.raises(pycore.InputError, match="upgrade pycore"):
        pycore.open_run(inputs / "out")
