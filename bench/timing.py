"""Timing on a noisy machine: rivals take turns, and each keeps its best."""

import time
from collections.abc import Callable

import numpy as np
import scipy.linalg

YARDSTICK_ROWS = 10_000
YARDSTICK_ROUNDS = 3

Figures = dict[str, float]
"""What a benchmark's `setup_cache` measures, by name. asv hands it to each `track_` method."""


def seconds(work: Callable[[], object]) -> float:
    """The wall-clock time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_seconds(rounds: int, **rivals: Callable[[], object]) -> Figures:
    """Each rival's shortest time, by its name."""
    times = [{name: seconds(work) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in rivals}


def yardstick_seconds() -> float:
    """One 10,000 × 10,000 Cholesky factorisation by SciPy, in place."""
    return min(_factorisation_seconds() for _ in range(YARDSTICK_ROUNDS))


def _factorisation_seconds() -> float:
    matrix = np.full((YARDSTICK_ROWS, YARDSTICK_ROWS), 0.1, order="F")
    np.fill_diagonal(matrix, 1.0)
    return seconds(lambda: scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False))
