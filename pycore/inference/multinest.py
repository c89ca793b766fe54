"""All that knows MultiNest. Each run belongs to one rank, and starts afresh.

It is given no files. It would cut their paths at 100 characters, misprint small numbers in them and
resume from them.
"""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError, PycoreError

# Its generator repeats above 31327.
LARGEST_SEED = 30_000
# Stands for ln 0. Below −1e100 MultiNest would leave the point out of the prior, and so raise the
# evidence.
LN_ZERO = -1e30
# After a failure, a high plateau makes the run stop soon.
LN_PLATEAU = 1e9
MOST_ZEROS_IN_A_ROW = 20_000
# Only its last report of the samples is used.
ITERATIONS_BETWEEN_REPORTS = 10_000
MISSING_LIBRARY = (
    "integrator: multinest needs libmultinest. Install it with "
    "`micromamba create -p DIR -c conda-forge multinest`, "
    "and add DIR/lib to LD_LIBRARY_PATH (DYLD_LIBRARY_PATH on macOS)"
)

PointLikelihood = Callable[[Real], tuple[float, Real]]


@dataclass(frozen=True)
class NestedRun:
    """An evidence, with its weighted samples.

    Attributes
    ----------
    cube, derived : ndarray
        The samples [sample, axis] in the unit cube, and the numbers that were kept for each.
    weights : ndarray
        They sum to 1.
    ln_evidence, error : float
        The integral's logarithm, and the standard error of that.
    contours : ndarray
        [sample, 2]: its ln L, and the level that it was drawn above.
    """

    cube: Real
    derived: Real
    weights: Real
    ln_evidence: float
    error: float
    contours: Real


@functools.cache
def require_multinest() -> Any:
    """The module pymultinest, or a PycoreError that says how to install its library."""
    # Buffered banners would outlast the silencing.
    os.environ.setdefault("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")
    try:
        with _hidden_mpi4py(), contextlib.redirect_stdout(io.StringIO()):
            import pymultinest
            from pymultinest.run import lib
    except SystemExit:  # how it says that the library is missing
        raise PycoreError(MISSING_LIBRARY) from None
    if not hasattr(lib, "run"):  # on macOS it loads Python itself in place of a missing library
        raise PycoreError(MISSING_LIBRARY)
    return pymultinest


def run_multinest(
    ln_likelihood: PointLikelihood,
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
    """The integral of a likelihood over the unit cube (Feroz, Hobson and Bridges 2009).

    Parameters
    ----------
    ln_likelihood : callable
        From a point to its ln L, which may be −∞, and the numbers to keep.
    dimensions, derived, live_points : int
        How many axes, kept numbers and live points there are.
    rng : Generator
        It seeds MultiNest's own.
    efficiency : float
        New points come from ellipsoids with at least the contour's expected volume over this.
    remainder : float
        The run ends when the live points could add at most this fraction to the evidence.
    least_volume : float, optional
        It ends sooner if the contour has shrunk to this. The live points are then counted, and so
        is their error.
    periodic : collection of int
        The axes whose ends meet. Keep peaks off that seam: across it, wrapping raises the evidence.
    """
    pymultinest = require_multinest()
    callbacks = _Callbacks(ln_likelihood, dimensions, rng)
    with _silenced_stdout(), _caught(callbacks.failures):
        pymultinest.run(
            callbacks.evaluate,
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
            n_iter_before_update=ITERATIONS_BETWEEN_REPORTS,
            seed=int(rng.integers(1, LARGEST_SEED)),
            write_output=False,
            dump_callback=callbacks.keep,
            resume=False,
            init_MPI=False,
            use_MPI=False,
        )
    if callbacks.failures:
        raise callbacks.failures[0]
    order = np.argsort(callbacks.points[:, -1], kind="stable")
    return _weighted(callbacks.points[order], live_points, dimensions)


class _Callbacks:
    """What the library calls. It swallows exceptions and accepts NaN, so failures are kept here."""

    def __init__(
        self, ln_likelihood: PointLikelihood, dimensions: int, rng: np.random.Generator
    ) -> None:
        self.failures: list[BaseException] = []
        self.points = np.empty((0, dimensions + 1))
        self._ln_likelihood = ln_likelihood
        self._dimensions = dimensions
        self._rng = rng
        self._zeros_in_a_row = 0

    def evaluate(self, cube: Any, _dimensions: int, _parameters: int) -> float:
        """ln L at the start of the library's array. The derived numbers go into the rest."""
        if not self.failures:
            try:
                return self._checked(cube)
            except Exception as error:
                self.failures.append(error)
        return LN_PLATEAU

    def keep(
        self, _count: int, _live_count: int, _parameters: int, _live: Real, samples: Real, *_: Any
    ) -> None:
        """A copy of the samples, which the library frees. Their last column holds its weights."""
        self.points = samples[:, :-1].copy()

    def _checked(self, cube: Any) -> float:
        value, extras = self._ln_likelihood(np.array(cube[: self._dimensions]))
        if np.isnan(value) or value == np.inf:
            raise ConvergenceError(f"the likelihood given to MultiNest was {value}")
        for index, extra in enumerate(extras, start=self._dimensions):
            cube[index] = extra
        if value > LN_ZERO:
            self._zeros_in_a_row = 0
            return value

        self._zeros_in_a_row += 1
        if self._zeros_in_a_row > MOST_ZEROS_IN_A_ROW:
            raise ConvergenceError("the likelihood given to MultiNest was zero nearly everywhere")
        # Nested sampling measures a plateau's volume only if its points have an order.
        return LN_ZERO * (1 + self._rng.random())


def _weighted(points: Real, live_points: int, dimensions: int) -> NestedRun:
    """Each row is a point, its derived numbers and its ln L, which rises. The last are live."""
    values = points[:, -1]
    deaths = len(points) - live_points
    # The live points at each death. The last ones die with none to replace them.
    counts = np.r_[np.full(deaths, live_points), np.arange(live_points, 0, -1)]
    ln_volumes = -np.cumsum(np.log1p(1 / counts))
    ln_masses = ln_volumes - np.log(counts)
    ln_masses[-1] += np.log(2)  # the last point also stands for the volume within it
    ln_evidence = float(logsumexp(values + ln_masses))
    weights = np.exp(values + ln_masses - ln_evidence)

    # Each death shrinks ln X by an amount of sd 1/count, which scales the evidence above its level.
    above = 1 - np.cumsum(weights) - np.exp(values + ln_volumes - ln_evidence)
    error = float(np.linalg.norm((above / counts)[:-1]))

    # The impossible points are left out, so the levels fall by the prior volume that they took.
    possible = values > LN_ZERO
    levels = values[possible] - np.sum(~possible) * np.log1p(1 / live_points)
    # Version 3.10 does not record births. With a constant number of live points, these give the
    # same volumes.
    births = np.r_[np.full(live_points, -np.inf), levels[:-live_points]]
    cube, derived = np.hsplit(points[possible, :-1], [dimensions])
    return NestedRun(
        cube=cube,
        derived=derived,
        weights=weights[possible],
        ln_evidence=ln_evidence,
        error=error,
        contours=np.c_[levels, births],
    )


@contextlib.contextmanager
def _hidden_mpi4py() -> Iterator[None]:
    """pymultinest then neither starts MPI nor asks for the MPI build of the library."""
    hidden = {name: sys.modules.get(name) for name in ("mpi4py", "mpi4py.MPI")}
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name, module in hidden.items():
            if module is None:
                del sys.modules[name]
            else:
                sys.modules[name] = module


@contextlib.contextmanager
def _caught(failures: list[BaseException]) -> Iterator[None]:
    """ctypes drops whatever a signal's handler raises within a callback."""
    usual = sys.unraisablehook
    sys.unraisablehook = lambda lost: failures.append(lost.exc_value or lost.exc_type())
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextlib.contextmanager
def _silenced_stdout() -> Iterator[None]:
    """The Fortran library prints a banner for each run."""
    sys.stdout.flush()
    saved = os.dup(1)
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(null)
