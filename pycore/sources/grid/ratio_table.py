"""The likelihood ratio averaged over the amplitude, for millions of nodes at once."""

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Real
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.models import SourceModel

# Nodes take the nearest entry, which is off by 1% at 4σ, and at random.
ROWS, COLUMNS, HIGHEST_SIGNIFICANCE = 512, 2048, 8.0
# Below this signal-to-noise at the largest amplitude, the ratio is 1.
FAINTEST = 0.02


class RatioTable:
    """By the significance q/√F and the root √F."""

    def __init__(self, model: SourceModel, largest_root: float) -> None:
        self._model = model
        smallest = FAINTEST / model.amplitude_range[1]
        self._ln_roots = np.linspace(
            np.log(smallest), np.log(max(largest_root, 2 * smallest)), ROWS
        )
        middles = HIGHEST_SIGNIFICANCE * ((2 * np.arange(COLUMNS) + 1) / COLUMNS - 1)
        self._ratios = (
            np.exp([self.exact(middles, root) for root in np.exp(self._ln_roots)])
            .astype(np.float32)
            .ravel()
        )

    def exact(self, significance: Real, root: Real | float) -> Real:
        """The logarithm."""
        significance, root = np.broadcast_arrays(significance, root)
        return ln_mean_ratio(
            self._model, (significance * root)[..., None], np.square(root)[..., None, None]
        )

    def rows(self, roots: Real) -> NDArray[np.uint16]:
        steps = (np.log(roots) - self._ln_roots[0]) / (self._ln_roots[1] - self._ln_roots[0])
        return np.clip(np.rint(steps), 0, ROWS - 1).astype(np.uint16)

    def ratios(
        self, significance: Real, rows: NDArray[np.uint16]
    ) -> tuple[NDArray[np.floating], float]:
        """The ratios over a common factor that keeps them finite, and its logarithm."""
        columns = (significance * (COLUMNS / (2 * HIGHEST_SIGNIFICANCE)) + COLUMNS / 2).astype(
            np.int32
        )
        beyond = np.flatnonzero((columns <= 0) | (columns >= COLUMNS))
        columns += rows * np.int32(COLUMNS)
        ratios = self._ratios.take(columns, mode="clip")
        if not beyond.size:
            return ratios, 0.0
        ln_ratios = self.exact(significance[beyond], np.exp(self._ln_roots[rows[beyond]]))
        ln_factor = max(float(ln_ratios.max()), 0.0)
        scaled = ratios * np.exp(-np.float64(ln_factor))
        scaled[beyond] = np.exp(ln_ratios - ln_factor)
        return scaled, ln_factor
