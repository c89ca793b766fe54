"""All that knows MultiNest. Each run belongs to one rank, and starts afresh."""

import contextlib
import functools
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycore.arrays import Real
from pycore.errors import ConvergenceError, PycoreError

LARGEST_SEED = 30_000  # its generator repeats above 31327


@dataclass(frozen=True)
class NestedRun:
    cube: Real
    """The samples, in the unit cube."""
    derived: Real
    weights: Real
    ln_evidence: float
    error: float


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
) -> NestedRun:
    """`ln_likelihood` takes a point of the unit cube, and returns its value and `derived` numbers to keep."""
    pymultinest = require_multinest()
    failures: list[Exception] = []
    last_dump: list[Any] = []

    def callback(cube: Any, _dimensions: int, _parameters: int) -> float:
        # MultiNest swallows exceptions and accepts NaN. After a failure a high plateau makes it stop soon.
        if not failures:
            try:
                value, extras = ln_likelihood(np.array(cube[:dimensions]))
                if np.isnan(value) or value == np.inf:
                    raise ConvergenceError(f"the likelihood given to MultiNest was {value}")
                for index, extra in enumerate(extras, start=dimensions):
                    cube[index] = extra
                return max(value, -1e99)
            except Exception as error:
                failures.append(error)
        return 1e9

    def dump(_samples: int, _live: int, _parameters: int, _points: Real, posterior: Real, *rest: Any) -> None:
        _constraints, _best, ln_evidence, *_ = rest
        last_dump[:] = posterior.copy(), ln_evidence

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), _silenced_stdout():
        pymultinest.run(
            callback,
            None,
            dimensions,
            n_params=dimensions + derived,
            n_live_points=live_points,
            importance_nested_sampling=False,
            multimodal=False,
            sampling_efficiency=0.3,
            evidence_tolerance=0.1,
            n_iter_before_update=10_000,
            seed=int(rng.integers(1, LARGEST_SEED)),
            outputfiles_basename="run-",  # relative, since it cuts paths at 100 characters
            resume=False,
            init_MPI=False,
            use_MPI=False,
            dump_callback=dump,
        )
    if failures:
        raise failures[0]
    posterior, ln_evidence = last_dump
    values, weights = posterior[:, -2], posterior[:, -1] / posterior[:, -1].sum()
    information = max(weights @ values - ln_evidence, 0.0)
    error = float(np.sqrt(information / live_points))
    return NestedRun(posterior[:, :dimensions], posterior[:, dimensions:-2], weights, float(ln_evidence), error)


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
