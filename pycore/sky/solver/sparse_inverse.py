"""A sparse approximation to the inverse pixel covariance, which preconditions the exact solve.

Pixels are ordered from coarse to fine, and each is whitened given its nearest predecessors (Vecchia 1988; Schäfer,
Katzfuss and Owhadi 2021). Masked pixels simply never appear, so the mask's shape does not slow the solve.
"""

import healpy
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.radial_table import radial_table
from pycore_kernels import sparse_factor

SUMMING_PARTS = 4
QUERY_CHUNK = 2**16


class SparseInverse:
    """Acts on vectors over `pixels`: the RING numbers of the kept pixels, in the factor's own order."""

    def __init__(self, instrument: Instrument, *, width: int) -> None:
        self.pixels, stage_ends = _coarse_to_fine(instrument)
        self.directions = pixel_directions(instrument.nside, self.pixels)
        self._columns = _nearest_predecessors(self.directions, stage_ends, width)
        self._weights = np.empty(self._columns.shape, np.float32)
        spectrum = instrument.signal_spectrum
        spectrum[:2] = spectrum[
            2
        ]  # these are projected out anyway, and a smooth spectrum screens better
        variance = instrument.white_variance[self.pixels]
        table = radial_table(spectrum)
        if not sparse_factor.build(
            table, variance, self.directions, self._columns, self._weights, thread_count()
        ):
            raise InputError(
                f"a noise rms of {np.sqrt(variance.min()):.1g} uK is too low to keep the covariance regular"
            )

    def __call__(self, vector: Real) -> Real:
        result = np.empty(vector.size)
        scratch = np.empty(
            (SUMMING_PARTS, vector.size)
        )  # its own, since analyses share this object
        sparse_factor.apply(self._columns, self._weights, vector, scratch, result, thread_count())
        return result


def _coarse_to_fine(instrument: Instrument) -> tuple[Indices, Indices]:
    """The kept pixels in stages that each double the density, and where each stage ends."""
    nside = instrument.nside
    nested = np.flatnonzero(healpy.reorder(instrument.mask, r2n=True))
    stage = np.zeros(nested.size, np.int8)
    for level in range(healpy.nside2order(nside)):
        child = (nested // (nside**2 // 4 ** (level + 1))) % 4
        stage[child == 3] = 2 * level + 1
        stage[(child == 1) | (child == 2)] = 2 * level + 2
    return healpy.nest2ring(nside, nested[np.argsort(stage, kind="stable")]), np.unique(
        np.cumsum(np.bincount(stage))
    )


def _nearest_predecessors(directions: Real, stage_ends: Indices, width: int) -> NDArray[np.int32]:
    columns = np.repeat(np.arange(len(directions), dtype=np.int32)[:, None], width, axis=1)
    for start, end in zip([0, *stage_ends], stage_ends, strict=False):
        tree = KDTree(directions[:end], balanced_tree=False, compact_nodes=False)
        for first in range(start, end, QUERY_CHUNK):
            rows = np.arange(first, min(first + QUERY_CHUNK, end))
            # About a quarter of the nearest come later in this stage.
            found = tree.query(directions[rows], k=width * 3 // 2, workers=thread_count())[1]
            earlier = found < rows[:, None]
            place = np.cumsum(earlier, axis=1, dtype=np.int8)
            row, column = np.nonzero(earlier & (place < width))
            columns[first + row, place[row, column] - 1] = found[row, column]
    return columns
