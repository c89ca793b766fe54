import json

import arviz
import getdist
import numpy as np
import pytest
from astropy.table import Table

from tests.test_run import numbers

CONFIG = """
output: out
sky:
  simulate:
    nside: 8
    galactic_cut_deg: 12
    modulation: {amplitude: 0.3, lon_deg: 230, lat_deg: -20, lmax: 12}
  beam: {fwhm_arcmin: 700}
  noise: {rms_uK: 2}
dipole: {lmax: 12, warmup: 40, null_skies: 30, %s}
"""


def run(python, folder, keys, ranks=None):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(CONFIG % keys)
    done = python("-m", "pycore.run", folder / "config.yaml", ranks=ranks)
    return done, json.loads((folder / "out" / "summary.json").read_text())["dipole"]


def test_one_rank_and_two_agree_and_the_chains_open(python, tmp_path):
    keys = "model: power_law, target_ess: 100"
    _, one = run(python, tmp_path / "1", keys, ranks=1)
    done, two = run(python, tmp_path / "2", keys, ranks=2)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(numbers(one), numbers(two), rtol=1e-5, atol=1e-9)
    assert two["converged"]
    assert two["ess_min"] >= 100
    assert len(two["cl_median"]) == 13

    folder = tmp_path / "2" / "out"
    chains = arviz.from_netcdf(folder / "dipole.nc")
    assert float(chains.posterior["alpha"].mean()) == pytest.approx(two["alpha"]["mean"])
    assert chains.sample_stats["acceptance_rate"].shape == (4, two["draws"] // 4)
    samples = getdist.loadMCSamples(str(folder / "dipole"), no_cache=True)
    assert samples.mean("v_x") == pytest.approx(two["vector"]["mean"][0])
    assert samples.ranges.getLower("alpha") == -2
    assert Table.read(folder / "dipole.ecsv")["cl_median"][0] == pytest.approx(two["cl_median"][2])
    assert len(list(folder.glob("dipole_*.png"))) == 4


@pytest.mark.parametrize("keys", ["spectrum: fixed, prior: flat", "model: none"])
def test_a_run_that_hits_its_limit_saves_and_fails(python, tmp_path, keys):
    done, summary = run(python, tmp_path, f"{keys}, max_draws: 100")
    assert done.returncode == 3
    assert "did not converge" in done.stderr.splitlines()[-1]
    assert (summary["converged"], summary["draws"]) == (False, 100)
