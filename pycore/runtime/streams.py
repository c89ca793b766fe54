"""Random streams belong to tasks, not ranks, so any number of ranks gives the same numbers."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """The random numbers of one task. Streams that differ in any argument are independent.

    Parameters
    ----------
    seed : int
        The run's.
    purpose : str
        What they are for. Changing it changes the run's numbers.
    *indices : int
        The task's numbers, such as those of a chain and of a block of its draws.
    """
    key = (zlib.crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
