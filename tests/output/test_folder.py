import json

import numpy as np
import pytest
from astropy.table import Table

from pycore import InputError, write_results
from pycore.sources import ModelResult, bubble, texture
from pycore.sources.population import infer_population, magnitudes


def empty_result(model):
    population = infer_population([], [], f_sky=0.8, amplitudes=magnitudes(model) if model.shared_amplitude else None)
    return {model.name: ModelResult(model, (), (), dict(model.thresholds), population)}


def test_force_replaces_only_what_a_run_wrote(tmp_path, masked_sky):
    write_results(tmp_path, masked_sky, sources=empty_result(texture()))
    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write_results(tmp_path, masked_sky, sources=empty_result(bubble()))
    assert (tmp_path / "texture_posterior.png").exists()

    write_results(tmp_path, masked_sky, sources=empty_result(bubble()), force=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {path.name for path in tmp_path.iterdir()} == {"mine.png", "summary.json", *summary["files"]}
    assert not list(tmp_path.glob("texture*"))
    assert summary["sources"]["bubble"]["ln_bayes_factor"] == pytest.approx(np.log((1 - np.exp(-8)) / 8), abs=1e-4)
    assert len(Table.read(tmp_path / "sources.ecsv")) == 0
