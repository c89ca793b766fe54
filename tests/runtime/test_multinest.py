import numpy as np
import pytest

from pycore import ConvergenceError
from pycore.runtime.multinest import run_multinest


def run(ln_likelihood):
    return run_multinest(ln_likelihood, dimensions=3, derived=1, live_points=400, rng=np.random.default_rng(0))


@pytest.mark.multinest
def test_gaussian_evidence_and_moments():
    result = run(lambda x: (-np.sum((x - 0.4) ** 2) / (2 * 0.05**2), [1e-150 * x[0]]))
    assert result.ln_evidence == pytest.approx(1.5 * np.log(2 * np.pi * 0.05**2), abs=3 * result.error)
    assert result.error == pytest.approx(np.sqrt(-1.5 * np.log(2 * np.pi * np.e * 0.05**2) / 400), rel=0.1)
    np.testing.assert_allclose(result.weights @ result.cube, 0.4, atol=0.01)
    np.testing.assert_allclose(result.derived[:, 0], 1e-150 * result.cube[:, 0])


@pytest.mark.multinest
def test_failures_in_the_likelihood_are_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        run(lambda x: (1 / int(x[0] < 0.99) - x[1], [0]))
    with pytest.raises(ConvergenceError, match="nan"):
        run(lambda x: (np.nan if x[0] < 1e-3 else -300 * x[0], [0]))


def test_missing_library_says_how_to_get_it(python):
    script = """
import ctypes
from pycore.runtime.multinest import require_multinest
def absent(name): raise OSError(f"{name}: cannot open shared object file: No such file or directory")
ctypes.cdll.LoadLibrary = absent
require_multinest()
"""
    done = python("-c", script)
    assert "conda-forge multinest" in done.stderr.splitlines()[-1]
    assert not done.stdout
