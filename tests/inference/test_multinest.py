import os
import tempfile

import numpy as np
import pytest

from pycore import ConvergenceError
from pycore.inference import multinest
from pycore.inference.multinest import run_multinest


def run(ln_likelihood, seed=0, **options):
    options = {"dimensions": 3, "derived": 1, "live_points": 400} | options
    return run_multinest(ln_likelihood, rng=np.random.default_rng(seed), **options)


@pytest.mark.multinest
def test_gaussian_evidence_and_moments():
    result = run(lambda x: (-np.sum((x - 0.4) ** 2) / (2 * 0.05**2), [1e-150 * x[0]]))
    assert result.ln_evidence == pytest.approx(
        1.5 * np.log(2 * np.pi * 0.05**2), abs=3 * result.error
    )
    assert result.error == pytest.approx(
        np.sqrt(-1.5 * np.log(2 * np.pi * np.e * 0.05**2) / 400), rel=0.1
    )
    np.testing.assert_allclose(result.weights @ result.cube, 0.4, atol=0.01)
    np.testing.assert_allclose(result.derived[:, 0], 1e-150 * result.cube[:, 0])


@pytest.mark.multinest
def test_failures_in_the_likelihood_are_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        run(lambda x: (1 / int(x[0] < 0.99) - x[1], [0]))
    with pytest.raises(ConvergenceError, match="nan"):
        run(lambda x: (np.nan if x[0] < 1e-3 else -300 * x[0], [0]))
    with pytest.raises(ConvergenceError, match="zero nearly everywhere"):
        run(lambda x: (-np.inf, [0]))


@pytest.mark.multinest
@pytest.mark.parametrize("possible", [1.0, 0.3])
def test_error_holds_for_a_run_that_stops_early_and_a_prior_that_is_partly_impossible(possible):
    def ln_likelihood(x):
        return np.log(2 * x[0]) if x[1] < possible else -np.inf, [0]

    runs = [
        run(ln_likelihood, seed, live_points=100, efficiency=0.01, least_volume=0.1)
        for seed in range(100)
    ]
    pulls = np.array([(each.ln_evidence - np.log(possible)) / each.error for each in runs])
    assert abs(pulls.mean()) < 0.3
    assert pulls.std() == pytest.approx(1, abs=0.2)
    assert all(each.cube[:, 1].max() < possible for each in runs)


@pytest.mark.multinest
def test_run_that_stops_at_a_volume_draws_from_the_whole_cube_to_its_end():
    tried = []

    def ln_likelihood(x):
        tried.append(x)
        return -np.sum((x - 0.2) ** 2) / (2 * 0.02**2), [0]

    result = run(ln_likelihood, efficiency=0.01, least_volume=0.05)
    assert len(result.weights) == pytest.approx(400 * (1 + np.log(20)), abs=1)
    assert np.mean(tried[-2000:], axis=0) == pytest.approx(0.5, abs=0.03)


@pytest.mark.multinest
def test_it_needs_no_folder_and_leaves_the_working_directory_alone(tmp_path, monkeypatch):
    long = tmp_path / ("x" * 150)
    long.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    monkeypatch.chdir(tmp_path)
    visited = set()

    def ln_likelihood(x):
        visited.add(os.path.realpath("."))
        return -x[0], [0]

    result = run(ln_likelihood)
    assert result.ln_evidence == pytest.approx(np.log(1 - np.exp(-1)), abs=3 * result.error)
    assert visited == {str(tmp_path)}
    assert list(tmp_path.rglob("*")) == [long]


def test_periodic_axes_are_wrapped(monkeypatch):
    class Library:
        @staticmethod
        def run(*arguments, wrapped_params, **options):
            raise LookupError(wrapped_params)

    monkeypatch.setattr(multinest, "require_multinest", Library)
    with pytest.raises(LookupError, match=r"\[1, 0, 1\]"):
        run(None, periodic=(0, 2))


@pytest.mark.parametrize("loaded", ["fail(name)", "ctypes.CDLL(None)"], ids=["linux", "macos"])
def test_missing_library_says_how_to_get_it(python, loaded):
    script = f"""
import ctypes
from pycore.inference.multinest import require_multinest
def fail(name): raise OSError(name + ": cannot open shared object file: No such file or directory")
ctypes.cdll.LoadLibrary = lambda name: {loaded}
require_multinest()
"""
    done = python("-c", script)
    assert "conda-forge multinest" in done.stderr.splitlines()[-1]
    assert not done.stdout
