"""An approximate inverse pixel covariance for any instrument. It sets the speed of a solve, never the answer."""

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.averaging import averaged_instrument
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.solver.sparse_inverse import SparseInverse

# Above this ratio of a pixel's noise variance to its CMB variance, neighbours say too little about each other.
NOISY = 0.2


class SplitInverse:
    """For noisy pixels: a sparse inverse of the means of four, while the differences within each four are white."""

    def __init__(self, instrument: Instrument) -> None:
        coarse = averaged_instrument(instrument, instrument.nside // 2)
        self._means = SparseInverse(coarse, width=24)
        self.pixels = np.flatnonzero(instrument.mask)
        self.directions = pixel_directions(instrument.nside, self.pixels)
        # Pixels whose parent is masked share one last slot, which has no mean to subtract.
        slots = np.full(coarse.mask.size, self._means.pixels.size)
        slots[self._means.pixels] = np.arange(self._means.pixels.size)
        self._parents = slots[healpy.vec2pix(coarse.nside, *self.directions.T)]
        self._counts = np.bincount(self._parents, minlength=self._means.pixels.size + 1)[:-1]
        within = max(
            instrument.signal_variance - coarse.signal_variance - coarse.unresolved_variance, 0.0
        )
        self._weights = 1 / (instrument.white_variance[self.pixels] + within)

    def __call__(self, vector: Real) -> Real:
        means = self._sums(vector) / self._counts
        result = (vector - self._spread(means)) * self._weights
        result += self._spread((self._means(means) - self._sums(result)) / self._counts)
        return result

    def _sums(self, vector: Real) -> Real:
        return np.bincount(self._parents, vector, self._counts.size + 1)[:-1].astype(
            float, copy=False
        )

    def _spread(self, values: Real) -> Real:
        return np.append(values, 0.0)[self._parents]


def preconditioner(instrument: Instrument) -> SparseInverse | SplitInverse:
    if (
        instrument.nside > 128
        and instrument.typical_white_variance > NOISY * instrument.signal_variance
    ):
        return SplitInverse(instrument)
    return SparseInverse(instrument, width=48)
