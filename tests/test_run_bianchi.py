import json
import os
import sys

import healpy
import numpy as np
import pytest
from astropy.table import Table

from pycore.inputs.config import load_config
from pycore.inputs.observe import observe

pytestmark = pytest.mark.slow

CONFIG = """
seed: 3
sky:
  simulate:
    nside: 8
    galactic_cut_deg: 10
    pattern:
      handedness: right
      omega_m: 0.5
      omega_lambda: 0.2
      x: 0.7
      vorticity: 2e-9
      alpha_deg: 200
      beta_deg: 50
  beam: {fwhm_arcmin: 900}
  noise: {rms_uK: 5}
bianchi:
  lmax: 10
  tolerance: 0.03
  priors: {vorticity: [0, 3e-9]}
  high_l: {python: high.py, lmax: 100}
"""
FUNCTION = "def ln_likelihood(cl, lmin):\n    return -((cl[100] / 1.67 - 1) / 0.02) ** 2 / 2\n"


@pytest.fixture(scope="module")
def runs(tmp_path_factory, python):
    folder = tmp_path_factory.mktemp("bianchi")
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "high.py").write_text(FUNCTION)
    for name, ranks in ("one", None), ("two", 2):
        done = python(
            "-m", "pycore.run", folder / "config.yaml", "--output", folder / name, ranks=ranks
        )
        assert done.returncode == 0, done.stderr
    return folder


def summary(folder):
    return json.loads((folder / "summary.json").read_text())["bianchi"]


def test_planted_hand_is_found_on_any_rank_count(runs):
    one = summary(runs / "one")
    two = summary(runs / "two")
    assert one["right"]["ln_bayes_factor"] > one["left"]["ln_bayes_factor"] + 5
    assert [one["right"]["best_fit"][key] for key in ("alpha_deg", "beta_deg")] == pytest.approx(
        [200, 50], abs=10
    )
    for key in "ln_bayes_factor", "vorticity_upper95":
        assert two["right"][key] == pytest.approx(one["right"][key], rel=1e-8, abs=0)
    table = Table.read(runs / "one" / "bianchi.ecsv")
    assert list(table["handedness"]) == ["left", "right", "none"]


def test_getdist_opens_the_samples(runs):
    import getdist

    samples = getdist.loadMCSamples(
        str(runs / "one" / "bianchi_fixed_decoupled_right"), no_cache=True
    )
    assert samples.mean("x") == pytest.approx(
        summary(runs / "one")["right"]["estimates"]["x"]["mean"], rel=1e-4
    )


def test_maps_add_up_to_the_sky(runs):
    config = load_config(runs / "config.yaml")
    sky = observe(config.sky, config.seed)[0]
    pattern, rest = (
        healpy.read_map(runs / "one" / f"bianchi_fixed_decoupled_right_{kind}.fits")
        for kind in ("pattern", "subtracted")
    )
    np.testing.assert_allclose((pattern + rest)[sky.mask], sky.data[sky.mask], atol=1e-3)
    assert healpy.mask_bad(rest[~sky.mask]).all()
    assert rest[sky.mask].std() < 0.8 * sky.data[sky.mask].std()


def test_failing_function_is_named_and_other_results_are_kept(tmp_path, python):
    (tmp_path / "high.py").write_text(
        "def ln_likelihood(cl, lmin):\n    return 1 / int(1.6 < cl[100] < 1.75)\n"
    )
    (tmp_path / "config.yaml").write_text(
        CONFIG + "dipole: {model: none, lmax: 4, target_ess: 50}\n"
    )
    done = python("-m", "pycore.run", tmp_path / "config.yaml", "--output", tmp_path / "out")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    saved = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert "ZeroDivisionError" in saved["failures"]["bianchi"]
    assert saved["dipole"]["converged"]


@pytest.mark.multinest
def test_multinest_writes_to_a_relative_path_a_run_that_anesthetic_opens(runs, python):
    import anesthetic

    (runs / "nested.yaml").write_text(
        CONFIG + "  handedness: right\n  integrator: multinest\n  live_points: 200\n"
    )
    long = runs / ("x" * 120)
    long.mkdir()
    environment = os.environ | {"TMPDIR": str(long), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = python(
        "-m", "pycore.run", "nested.yaml", "--output", "nested", cwd=runs, env=environment
    )
    assert done.returncode == 0, done.stderr
    found, exact = (summary(runs / name)["right"] for name in ("nested", "one"))
    error = np.hypot(found["ln_bayes_factor_error"], exact["ln_bayes_factor_error"])
    assert found["ln_bayes_factor"] == pytest.approx(exact["ln_bayes_factor"], abs=3 * error)
    samples = anesthetic.read_chains(runs / "nested" / "bianchi_fixed_decoupled_right")
    assert samples.logZ() == pytest.approx(found["ln_evidence"], abs=0.03)
    assert samples["x"].mean() == pytest.approx(found["estimates"]["x"]["mean"], abs=0.01)
