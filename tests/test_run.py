import json
import os
import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.image import imread

from pycore.runtime.storage import FORMAT_VERSION
from tests.conftest import ROOT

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
LISTED = """model,lon_deg,lat_deg,radius_deg,size_min_deg,size_max_deg
bubble,200,-50,5,10,20
bubble,60,30,9,18,35
"""


def write_config(folder, keys=""):
    (folder / "config.yaml").write_text(CONFIG % keys)
    return folder / "config.yaml"


def write_listed_config(folder, keys=""):
    (folder / "list.csv").write_text(LISTED)
    return write_config(folder, f"models: [bubble], candidates: list.csv, {keys}")


def numbers(tree):
    if isinstance(tree, dict):
        return numbers(list(tree.values()))
    if isinstance(tree, list):
        return [number for each in tree for number in numbers(each)]
    return [tree] if isinstance(tree, float) else []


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
    config = write_config(tmp_path, "recalibrate: {skies: 10}, tolerance: 0.3, models: [bubble]")
    summary = run_on_one_rank_and_two(python, config)
    best = summary["sources"]["bubble"]["candidates"][0]
    found = [best["lon_deg"], best["lat_deg"], best["size_deg"]]
    assert found == pytest.approx([60, 30, 25], abs=6)
    assert summary["sources"]["bubble"]["ln_bayes_factor"] > 3
    assert summary["sources"]["bubble"]["verdict"].endswith("evidence for a population")
    assert summary["sources"]["bubble"]["total_number_upper95"] > 3
    assert best["probability"] > 0.95
    assert summary["format_version"] == FORMAT_VERSION
    catalogue = Table.read(tmp_path / "2" / "sources.ecsv")
    assert catalogue["lon_deg"].unit == "deg"
    assert catalogue["ln_evidence_ratio"][0] == pytest.approx(best["ln_evidence_ratio"])
    assert [imread(path).std() > 0 for path in (tmp_path / "2").glob("bubble*.png")] == [True] * 4


@pytest.mark.multinest
def test_multinest_on_one_rank_and_two(python, tmp_path):
    config = write_listed_config(tmp_path, "integrator: multinest, live_points: 100")
    found = run_on_one_rank_and_two(python, config)["sources"]["bubble"]["candidates"]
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


def test_a_closed_pipe_loses_no_results(tmp_path):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    line = [sys.executable, "-m", "pycore.run", write_listed_config(tmp_path)]
    done = subprocess.run(line, cwd=ROOT, stdout=writing_end, stderr=writing_end, timeout=400)
    os.close(writing_end)
    assert done.returncode == 0
    assert (tmp_path / "out" / "summary.json").exists()


def test_an_ascii_locale_gets_symbols_spelt_out_and_even_gaps(python, tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = python("-m", "pycore.run", write_listed_config(tmp_path), env=os.environ | ascii_only)
    assert done.returncode == 0, done.stderr
    assert done.stdout.isascii()
    assert "\\" not in done.stdout
    assert "\n\n\n" not in done.stdout
    assert "\n\nOpen " in done.stdout


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("ascii", "l = 2 +/- 1 uK^2, alpha, Delta, C-1"),
        ("latin-1", "l = 2 ± 1 µK², alpha, Delta, C-¹"),
    ],
)
def test_only_the_symbols_that_an_encoding_lacks_are_spelt_out(python, encoding, expected):
    script = """
from pycore.runtime import screen
screen.allow_any_encoding()
screen.say("ℓ = 2 ± 1 µK², α, Δ, C⁻¹")
"""
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    assert python("-c", script, env=environment, encoding=encoding).stdout == f"{expected}\n"


def test_check_writes_nothing_and_earlier_output_is_kept(python, tmp_path):
    config = write_config(tmp_path)
    assert "Nside 16" in python("-m", "pycore.run", config, "--check").stdout
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.json").write_text("earlier")
    done = python("-m", "pycore.run", config)
    assert done.returncode == 2
    assert "not pycore's" in done.stderr
    assert (tmp_path / "out" / "summary.json").read_text() == "earlier"
