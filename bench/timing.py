"""Timing on a noisy machine: rivals take turns, and each keeps its best."""

import time
from collections.abc import Callable

import numpy as np
import scipy.linalg


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_seconds(rounds: int, **rivals: Callable[[], object]) -> dict[str, float]:
    times = [{name: seconds(work) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in rivals}


def yardstick_seconds() -> float:
    """One 10,000 × 10,000 Cholesky factorisation by SciPy, in place."""

    def once() -> float:
        matrix = np.full((10_000, 10_000), 0.1, order="F")
        np.fill_diagonal(matrix, 1.0)
        return seconds(
            lambda: scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        )

    return min(once() for _ in range(3))
