import errno
import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

from pycore import InputError, draw_figures, open_run, write_results
from pycore.dipole import DipoleSettings
from pycore.runtime import checkpoint
from pycore.sources import ModelResult, bubble, texture
from pycore.sources.population.from_candidates import infer_population, magnitudes


def empty_result(model):
    population = infer_population(
        [], [], f_sky=0.8, amplitudes=magnitudes(model) if model.shared_amplitude else None
    )
    return {model.name: ModelResult(model, (), (), dict(model.thresholds), population)}


def test_force_replaces_only_what_a_run_wrote(tmp_path, masked_sky):
    write_results(tmp_path, masked_sky, sources=empty_result(texture()))
    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write_results(tmp_path, masked_sky, sources=empty_result(bubble()))
    assert (tmp_path / "texture_posterior.png").exists()

    write_results(tmp_path, masked_sky, sources=empty_result(bubble()), force=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {path.name for path in tmp_path.iterdir()} == {
        "mine.png",
        "summary.json",
        *summary["files"],
    }
    assert not list(tmp_path.glob("texture*"))
    assert summary["sources"]["bubble"]["ln_bayes_factor"] == pytest.approx(
        np.log((1 - np.exp(-8)) / 8), abs=1e-4
    )
    assert len(Table.read(tmp_path / "sources.ecsv")) == 0


def test_force_does_not_replace_a_users_file_of_the_same_name(tmp_path, masked_sky):
    (tmp_path / "sources.ecsv").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        write_results(tmp_path, masked_sky, sources=empty_result(bubble()), force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_full_disk_keeps_what_was_there_and_leaves_nothing_half_written(
    tmp_path, masked_sky, monkeypatch
):
    write_results(tmp_path, masked_sky)
    with checkpoint.kept_at(tmp_path / "run"):
        checkpoint.remembered("first", lambda: 1)
        before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

        def fill_disk(file, **arrays):
            file.write(b"PK")
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(np, "savez", fill_disk)
        for work in (
            lambda: checkpoint.remembered("second", int),
            lambda: write_results(tmp_path, masked_sky, force=True),
        ):
            with pytest.raises(InputError, match="No space left"):
                work()
        assert checkpoint.remembered("first", int) == 1
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_own_source_model_is_handed_back(tmp_path, masked_sky):
    own = replace(
        bubble(),
        profile=lambda angle, size: np.exp(-((angle / size) ** 2)),
        thresholds={10: 3, 20: 3},
    )
    write_results(tmp_path, masked_sky, sources=empty_result(own))
    with pytest.raises(InputError, match="pass the model"):
        draw_figures(open_run(tmp_path), tmp_path / "again")
    assert open_run(tmp_path, [own]).sources["bubble"].model is own


def test_a_scripts_settings_are_recorded_whatever_their_types(tmp_path, masked_sky):
    settings = {
        "map": tmp_path,
        "dipole": DipoleSettings(lmax=20),
        "cuts": np.arange(2),
        "top": np.inf,
        "f": range(3),
    }
    write_results(tmp_path, masked_sky, settings=settings)
    kept = open_run(tmp_path).summary["settings"]
    assert kept.pop("dipole")["lmax"] == 20
    assert kept == {"map": str(tmp_path), "cuts": [0, 1], "top": "Infinity", "f": "range(0, 3)"}
