"""The examples under Cobaya, on two ranks, against posteriors from dense algebra on a grid."""

import runpy

import numpy as np
import pytest

from pycore.bianchi.pattern import template
from tests import reference
from tests.bianchi import slow
from tests.dipole import dense
from tests.manual import ROOT

pytestmark = pytest.mark.manual


def sampled(name, python, folder):
    """The example's names, and its chains."""
    import getdist

    path = ROOT / "examples" / f"cobaya_{name}.py"
    finished = python(path, ranks=2, cwd=folder)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    root = folder / f"out-cobaya-{name}" / "chain"
    return runpy.run_path(path), getdist.loadMCSamples(str(root), settings={"ignore_rows": 0.3})


def assert_same_moments(samples, grids, weights):
    """The chains hold several hundred independent draws."""
    for name, values in grids.items():
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert samples.mean(name) == pytest.approx(mean, abs=0.2 * sd)
        assert samples.std(name) == pytest.approx(sd, rel=0.15, abs=0)


def test_modulation(python, tmp_path):
    names, samples = sampled("dipole", python, tmp_path)
    exact = dense.Likelihood(names["simulated_sky"](), names["SETTINGS"].lmax)
    nodes, weights, _ = exact.posterior([0.0], [1.0])
    assert_same_moments(samples, dict(zip(["v_x", "v_y", "v_z"], nodes.T, strict=False)), weights)


def test_pattern(python, tmp_path):
    names, samples = sampled("bianchi", python, tmp_path)
    sky = names["simulated_sky"]()
    matter, dark, x = names["SHAPE"].values()
    shape = np.array([[matter, 1 - matter - dark, x]])
    [values] = template.coefficients(shape, "left", names["SETTINGS"].lmax, 1100)

    spans = {"alpha_deg": 20, "beta_deg": 12, "gamma_deg": 60, "vorticity": 1.5e-9}
    axes = [names["PEAK"][name] + span * np.linspace(-1, 1, 25) for name, span in spans.items()]
    grids = dict(zip(spans, np.meshgrid(*axes, indexing="ij"), strict=True))
    angles = np.radians([[a, b, c] for a in axes[0] for b in axes[1] for c in (0, 90)])
    maps = np.array([slow.pattern_pixels(sky, values, *each) for each in angles])
    weighted = (maps @ reference.precision(sky)).reshape(25, 25, 2, -1)
    q = weighted @ sky.data[sky.mask]
    information = weighted @ maps.reshape(weighted.shape).swapaxes(2, 3)

    gamma = np.radians(grids["gamma_deg"][0, 0])
    amounts = grids["vorticity"][0, 0] * np.array([np.cos(gamma), np.sin(gamma)])
    ln_ratios = np.einsum("abi,igw->abgw", q, amounts)
    ln_ratios -= np.einsum("abij,igw,jgw->abgw", information, amounts, amounts) / 2
    weights = np.exp(ln_ratios - ln_ratios.max()) * np.sin(np.radians(grids["beta_deg"]))
    assert weights[1:-1, 1:-1, 1:-1, 1:-1].sum() > 0.999 * weights.sum()
    assert_same_moments(samples, grids, weights)
