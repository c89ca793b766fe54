"""Gaussian numbers that depend only on the seed, the purpose, the sky's number and their place."""

from pycore.arrays import Single
from pycore.runtime.streams import stream
from pycore.runtime.threads import thread_count
from pycore_kernels import normals as kernels


class Normals:
    """An endless table [sky, place] of independent Gaussian numbers; see csrc/normals.h.

    Tables that differ in the seed, the purpose or the part are independent.
    """

    def __init__(self, seed: int, purpose: str, part: int) -> None:
        self._key = stream(seed, purpose).integers(2**32, size=2).tolist()
        self._part = part

    def fill(self, values: Single, first_sky: int, scales: Single) -> None:
        """Put in `values` [sky, place] numbers whose standard deviations are `scales` [place]."""
        self._draw(values, first_sky, scales, adds=False)

    def add_to(self, values: Single, first_sky: int, scales: Single) -> None:
        """Add the numbers that `fill` gives."""
        self._draw(values, first_sky, scales, adds=True)

    def _draw(self, values: Single, first_sky: int, scales: Single, *, adds: bool) -> None:
        level = kernels.HIGHEST_LEVEL
        kernels.draw(self._key, self._part, first_sky, scales, values, adds, level, thread_count())
