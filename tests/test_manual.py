import re
from pathlib import Path

import pytest

from pycore.bianchi.settings import BianchiSection, Priors
from pycore.calibration.settings import CalibrationSettings, InjectionSettings, PlantedRange
from pycore.dipole.settings import DipoleSettings
from pycore.inputs.config import Config
from pycore.inputs.sky_section import SimulationSettings, SkySettings
from pycore.sources.candidate_list import read_candidates
from pycore.sources.settings import SourcesSection

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(
        f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL
    )


def test_script_examples_find_what_they_plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("scripts.md", "python"):
        exec(block, names)
    for found, place in (names["best"], (60, 45)), (names["spot"], (200, -50)):
        assert (found.lon_deg, found.lat_deg) == pytest.approx(place, abs=6)
        assert found.ln_evidence_ratio > 0
    assert names["posterior"].vector.mean(axis=(0, 1)) == pytest.approx(
        [-0.18, -0.22, -0.10], abs=0.15
    )
    assert names["posterior"].bayes_factors.ln_values[0] > 0
    assert names["spiral"].ln_bayes_factor > 0
    assert (names["spiral"].best_fit.alpha_deg, names["spiral"].best_fit.beta_deg) == pytest.approx(
        (41, 28), abs=15
    )
    assert names["surprise"].statistics["sources_bubble"].p.exceeding == 0
    assert "more unusual than all 40" in (tmp_path / "out" / "report.html").read_text(
        encoding="utf-8"
    )


def test_example_list_is_read(tmp_path):
    (tmp_path / "list.csv").write_text(*blocks("configuration.md", "csv"))
    assert [
        len(each) for each in read_candidates(tmp_path / "list.csv", ["bubble", "texture"]).values()
    ] == [1, 1]


def test_every_key_is_documented():
    page = (DOCS / "configuration.md").read_text(encoding="utf-8")
    keys = [
        key
        for part in (
            Config,
            SkySettings,
            SimulationSettings,
            SourcesSection,
            DipoleSettings,
            BianchiSection,
            Priors,
            CalibrationSettings,
            InjectionSettings,
            PlantedRange,
        )
        for key in part.model_fields
    ]
    assert [key for key in keys if f"`{key}`" not in page] == []
