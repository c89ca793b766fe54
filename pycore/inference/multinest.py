"""All that knows MultiNest. Each run belongs to one rank, and starts afresh.

It is given no files. It would cut their paths at 100 characters, misprint small numbers in them and resume from them.
"""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError, PycoreError

LARGEST_SEED = 30_000  # its generator repeats above 31327
# Stands for ln 0. Below −1e100 MultiNest would leave the point out of the prior, and so raise the evidence.
LN_ZERO = -1e30
MOST_ZEROS_IN_A_ROW = 20_000
MISSING_LIBRARY = (
    "integrator: multinest needs libmultinest. Install it with `micromamba create -p DIR -c conda-forge multinest`, "
    "and add DIR/lib to LD_LIBRARY_PATH (DYLD_LIBRARY_PATH on macOS)"
)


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
        return replace(
            self, ln_evidence=self.ln_evidence + ln_factor, contours=self.contours + ln_factor
        )


@functools.cache
def require_multinest() -> Any:
    os.environ.setdefault(
        "GFORTRAN_UNBUFFERED_PRECONNECTED", "y"
    )  # or its banners would outlast the silencing
    # With mpi4py hidden, pymultinest neither starts MPI nor asks for the MPI build of the library.
    hidden = {name: sys.modules.get(name) for name in ("mpi4py", "mpi4py.MPI")}
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            import pymultinest
            from pymultinest.run import lib
    except SystemExit:  # how it says that the library is missing
        raise PycoreError(MISSING_LIBRARY) from None
    finally:
        for name, module in hidden.items():
            if module is None:
                del sys.modules[name]
            else:
                sys.modules[name] = module
    if not hasattr(lib, "run"):  # on macOS it loads Python itself in place of a missing library
        raise PycoreError(MISSING_LIBRARY)
    return pymultinest


def run_multinest(
    ln_likelihood: Callable[[Real], tuple[float, Real]],
    *,
    dimensions: int,
    derived: int,
    live_points: int,
    rng: np.random.Generator,
    efficiency: float = 0.3,
    remainder: float = 0.1,
    least_volume: float | None = None,
    periodic: Collection[int] = (),
) -> NestedRun:
    """The integral of a likelihood over the unit cube.

    `ln_likelihood` takes a point, and returns its value, which may be −∞, and `derived` numbers to keep.
    The ellipsoids that new points come from have at least 1/`efficiency` times the volume expected of the contour.
    The run ends when the live points could add at most the share `remainder` to the evidence, or sooner if the contour
    has shrunk to `least_volume`. The live points are then counted, and so is their error.
    `periodic` lists the axes whose ends meet. Keep peaks off that seam: across it, wrapping raises the evidence.
    """
    pymultinest = require_multinest()
    failures: list[BaseException] = []
    points = np.empty((0, dimensions + derived + 1))
    zeros_in_a_row = 0

    def callback(cube: Any, _dimensions: int, _parameters: int) -> float:
        nonlocal zeros_in_a_row
        # MultiNest swallows exceptions and accepts NaN. After a failure a high plateau makes it stop soon.
        if not failures:
            try:
                value, extras = ln_likelihood(np.array(cube[:dimensions]))
                if np.isnan(value) or value == np.inf:
                    raise ConvergenceError(f"the likelihood given to MultiNest was {value}")
                zeros_in_a_row = 0 if value > LN_ZERO else zeros_in_a_row + 1
                if zeros_in_a_row > MOST_ZEROS_IN_A_ROW:
                    raise ConvergenceError(
                        "the likelihood given to MultiNest was zero nearly everywhere"
                    )
                for index, extra in enumerate(extras, start=dimensions):
                    cube[index] = extra
                # Nested sampling measures a plateau's volume only if its points have an order.
                return value if value > LN_ZERO else LN_ZERO * (1 + rng.random())
            except Exception as error:
                failures.append(error)
        return 1e9

    def keep(
        _count: int, _live_count: int, _parameters: int, _live: Real, samples: Real, *_: Any
    ) -> None:
        nonlocal points
        points = samples[:, :-1].copy()  # MultiNest frees the array. Its last column holds weights.

    with _silenced_stdout(), _caught(failures):
        pymultinest.run(
            callback,
            None,
            dimensions,
            n_params=dimensions + derived,
            wrapped_params=[int(axis in periodic) for axis in range(dimensions)],
            n_live_points=live_points,
            importance_nested_sampling=False,
            multimodal=False,
            sampling_efficiency=efficiency,
            evidence_tolerance=remainder,
            max_iter=0 if least_volume is None else round(-live_points * np.log(least_volume)),
            n_iter_before_update=10_000,
            seed=int(rng.integers(1, LARGEST_SEED)),
            write_output=False,
            dump_callback=keep,
            resume=False,
            init_MPI=False,
            use_MPI=False,
        )
    if failures:
        raise failures[0]
    return _weighted(points[np.argsort(points[:, -1], kind="stable")], live_points, dimensions)


def _weighted(points: Real, live_points: int, dimensions: int) -> NestedRun:
    """Each row is a point, its derived numbers and its ln L, which rises. The last rows are the live points."""
    values, dead = points[:, -1], len(points) - live_points
    possible = values > LN_ZERO
    # The live points at each death. The last ones die with none to replace them.
    counts = np.r_[np.full(dead, live_points), np.arange(live_points, 0, -1)]
    ln_volumes = -np.cumsum(np.log1p(1 / counts))
    ln_masses = ln_volumes - np.log(counts)
    ln_masses[-1] += np.log(2)  # the last point also stands for the volume within it
    ln_evidence = float(logsumexp(values + ln_masses))
    weights = np.exp(values + ln_masses - ln_evidence)
    # Each death shrinks ln X by an amount of sd 1/count, which scales the evidence that lies above its level.
    above = 1 - np.cumsum(weights) - np.exp(values + ln_volumes - ln_evidence)
    error = float(np.linalg.norm((above / counts)[:-1]))
    # Version 3.10 does not record births. With a constant number of live points, these give the same volumes.
    # The impossible points are left out, so the levels are lowered by the share of the prior that they took.
    levels = values[possible] - np.sum(~possible) * np.log1p(1 / live_points)
    births = np.r_[np.full(live_points, -np.inf), levels[:-live_points]]
    cube, extras = np.hsplit(points[possible, :-1], [dimensions])
    return NestedRun(cube, extras, weights[possible], ln_evidence, error, np.c_[levels, births])


@contextlib.contextmanager
def _caught(failures: list[BaseException]) -> Iterator[None]:
    """ctypes drops whatever a signal's handler raises within a callback."""
    usual, sys.unraisablehook = (
        sys.unraisablehook,
        lambda lost: failures.append(lost.exc_value or lost.exc_type()),
    )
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
