"""All that knows MultiNest. Each run belongs to one rank, and starts afresh."""

import contextlib
import functools
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError, PycoreError

LARGEST_SEED = 30_000  # its generator repeats above 31327
LN_ZERO = -1e100  # it skips points below this


@dataclass(frozen=True)
class NestedRun:
    cube: Real
    """The samples, in the unit cube."""
    derived: Real
    weights: Real
    ln_evidence: float
    error: float
    contours: Real
    """[sample, 2]: its ln L, and the level that it was drawn above."""

    def scaled(self, ln_factor: float) -> Self:
        """The run for a likelihood that many times higher."""
        return replace(self, ln_evidence=self.ln_evidence + ln_factor, contours=self.contours + ln_factor)


@functools.cache
def require_multinest() -> Any:
    os.environ.setdefault("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")  # or its banners would outlast the silencing
    # With mpi4py hidden, pymultinest neither starts MPI nor asks for the MPI build of the library.
    hidden = {name: sys.modules.get(name) for name in ("mpi4py", "mpi4py.MPI")}
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            import pymultinest
    except SystemExit:  # how it says that the library is missing
        raise PycoreError(
            "integrator: multinest needs libmultinest. Install it with "
            "`micromamba create -p DIR -c conda-forge multinest`, and add DIR/lib to LD_LIBRARY_PATH"
        ) from None
    finally:
        for name, module in hidden.items():
            if module is None:
                del sys.modules[name]
            else:
                sys.modules[name] = module
    return pymultinest


def run_multinest(
    ln_likelihood: Callable[[Real], tuple[float, Real]],
    *,
    dimensions: int,
    derived: int,
    live_points: int,
    rng: np.random.Generator,
    efficiency: float = 0.3,
) -> NestedRun:
    """`ln_likelihood` takes a point of the unit cube, and returns its value and `derived` numbers to keep.

    Points where it is −∞ are left out of the prior, which is normalised on the rest.
    """
    pymultinest = require_multinest()
    failures: list[BaseException] = []

    def callback(cube: Any, _dimensions: int, _parameters: int) -> float:
        # MultiNest swallows exceptions and accepts NaN. After a failure a high plateau makes it stop soon.
        if not failures:
            try:
                value, extras = ln_likelihood(np.array(cube[:dimensions]))
                if np.isnan(value) or value == np.inf:
                    raise ConvergenceError(f"the likelihood given to MultiNest was {value}")
                for index, extra in enumerate(extras, start=dimensions):
                    cube[index] = extra
                return max(value, 10 * LN_ZERO)
            except Exception as error:
                failures.append(error)
        return 1e9

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), _silenced_stdout(), _caught(failures):
        pymultinest.run(
            callback,
            None,
            dimensions,
            n_params=dimensions + derived,
            n_live_points=live_points,
            importance_nested_sampling=False,
            multimodal=False,
            log_zero=LN_ZERO,
            sampling_efficiency=efficiency,
            evidence_tolerance=0.1,
            n_iter_before_update=10_000,
            seed=int(rng.integers(1, LARGEST_SEED)),
            outputfiles_basename="run-",  # relative, since it cuts paths at 100 characters
            resume=False,
            init_MPI=False,
            use_MPI=False,
        )
        if failures:
            raise failures[0]
        dead, live = (_read(name, dimensions + derived + 1) for name in ("run-ev.dat", "run-phys_live.points"))
    return _weighted(dead, live[np.argsort(live[:, -1])], dimensions)


def _read(name: str, columns: int) -> Real:
    """Fortran drops the E of a three-digit exponent."""
    text = re.sub(r"(?<=\d)(?=[+-]\d{3})", "E", Path(name).read_text(encoding="ascii"))
    return np.loadtxt(text.splitlines(), usecols=range(columns), ndmin=2)


def _weighted(dead: Real, live: Real, dimensions: int) -> NestedRun:
    """Each row is a point, its derived numbers and its ln L. MultiNest's own posterior leaves out the early ones."""
    points = np.vstack([dead, live])
    values, count = points[:, -1], len(live)
    ln_volumes = -np.arange(len(dead) + 1) / count
    ln_masses = np.r_[ln_volumes[:-1] + np.log(-np.expm1(-1 / count)), np.full(count, ln_volumes[-1] - np.log(count))]
    ln_evidence = float(logsumexp(values + ln_masses))
    weights = np.exp(values + ln_masses - ln_evidence)
    error = float(np.sqrt(max(weights @ values - ln_evidence, 0.0) / count))
    # Version 3.10 does not record births. With a constant number of live points, these give the same volumes.
    births = np.r_[np.full(count, -np.inf), values[: len(dead)]]
    return NestedRun(
        points[:, :dimensions], points[:, dimensions:-1], weights, ln_evidence, error, np.c_[values, births]
    )


@contextlib.contextmanager
def _caught(failures: list[BaseException]) -> Iterator[None]:
    """ctypes drops whatever a signal's handler raises within a callback."""
    usual, sys.unraisablehook = sys.unraisablehook, lambda lost: failures.append(lost.exc_value or lost.exc_type())
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextlib.contextmanager
def _silenced_stdout() -> Iterator[None]:
    """The Fortran library prints a banner for each run."""
    sys.stdout.flush()
    saved, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(null)
