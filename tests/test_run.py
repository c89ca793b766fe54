import json

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.image import imread

from pycore.runtime.storage import FORMAT_VERSION

CONFIG = """
output: out
sky:
  simulate:
    nside: 16
    galactic_cut_deg: 10
    noise_contrast: 3
    sources: [{model: bubble, lon_deg: 60, lat_deg: 30, size_deg: 25, amplitude: 1e-4}]
  beam: {fwhm_arcmin: 480}
  noise: {rms_uK: 5}
sources: {patch_memory_mb: 4, variance_skies: 24, %s}
"""


def write_config(folder, keys=""):
    (folder / "config.yaml").write_text(CONFIG % keys)
    return folder / "config.yaml"


def numbers(tree):
    if isinstance(tree, dict):
        return numbers(list(tree.values()))
    return (
        [x for each in tree for x in numbers(each)]
        if isinstance(tree, list)
        else [tree] * isinstance(tree, float)
    )


def run_on_one_rank_and_two(python, config):
    summaries = []
    for ranks in 1, 2:
        done = python(
            "-m", "pycore.run", config, "--output", config.parent / str(ranks), ranks=ranks
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("bubble: ") == 1
        summaries.append(json.loads((config.parent / str(ranks) / "summary.json").read_text()))
    np.testing.assert_allclose(*(numbers(summary["sources"]) for summary in summaries), rtol=1e-7)
    return summaries[0]


def test_blind_search_on_one_rank_and_two(python, tmp_path):
    summary = run_on_one_rank_and_two(
        python, write_config(tmp_path, "recalibrate: {skies: 10}, tolerance: 0.3, models: [bubble]")
    )
    best = summary["sources"]["bubble"]["candidates"][0]
    assert (best["lon_deg"], best["lat_deg"], best["size_deg"]) == pytest.approx(
        (60, 30, 25), abs=6
    )
    assert summary["sources"]["bubble"]["ln_bayes_factor"] > 3
    assert summary["sources"]["bubble"]["verdict"].endswith("evidence for a population")
    assert summary["sources"]["bubble"]["total_number_upper95"] > 3
    assert best["probability"] > 0.95
    assert summary["format_version"] == FORMAT_VERSION
    catalogue = Table.read(tmp_path / "2" / "sources.ecsv")
    assert catalogue["lon_deg"].unit == "deg"
    assert catalogue["ln_evidence_ratio"][0] == pytest.approx(best["ln_evidence_ratio"])
    assert [imread(path).std() > 0 for path in (tmp_path / "2").glob("bubble*.png")] == [True] * 3


@pytest.mark.multinest
def test_multinest_on_one_rank_and_two(python, tmp_path):
    rows = "model,lon_deg,lat_deg,radius_deg,size_min_deg,size_max_deg\nbubble,200,-50,5,10,20\nbubble,60,30,9,18,35\n"
    (tmp_path / "list.csv").write_text(rows)
    keys = "models: [bubble], candidates: list.csv, integrator: multinest, live_points: 100"
    found = run_on_one_rank_and_two(python, write_config(tmp_path, keys))["sources"]["bubble"][
        "candidates"
    ]
    assert [each["ln_evidence_ratio"] > 0 for each in found] == [False, True]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_mistake_gets_one_line(python, tmp_path, ranks):
    done = python("-m", "pycore.run", write_config(tmp_path, "candidates: absent.csv"), ranks=ranks)
    assert done.returncode == 2
    assert (
        done.stderr
        == f"pycore: the candidate list {tmp_path / 'absent.csv'}: No such file or directory\n"
    )
    assert not (tmp_path / "out").exists()


def test_check_writes_nothing_and_earlier_output_is_kept(python, tmp_path):
    config = write_config(tmp_path)
    assert "Nside 16" in python("-m", "pycore.run", config, "--check").stdout
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.json").write_text("earlier")
    done = python("-m", "pycore.run", config)
    assert done.returncode == 2
    assert "not pycore's" in done.stderr
    assert (tmp_path / "out" / "summary.json").read_text() == "earlier"
