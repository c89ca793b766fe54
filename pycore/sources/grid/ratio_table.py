"""The likelihood ratio averaged over the amplitude, for millions of nodes at once."""

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Real
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.models import SourceModel

# Nodes take the nearest entry, which is off by 1% at 4σ, and at random.
ROWS = 512
COLUMNS = 2048
# The few nodes beyond it are worked out exactly.
HIGHEST_SIGNIFICANCE = 8.0
# Below this signal-to-noise at the largest amplitude, the ratio is 1.
FAINTEST = 0.02


class RatioTable:
    """Its rows are even in ln √F, and its columns in the significance q/√F."""

    def __init__(self, model: SourceModel, largest_root: float) -> None:
        self._model = model
        smallest_root = FAINTEST / model.largest_amplitude
        largest_root = max(largest_root, 2 * smallest_root)
        self._ln_roots = np.linspace(np.log(smallest_root), np.log(largest_root), ROWS)

        middles = HIGHEST_SIGNIFICANCE * ((2 * np.arange(COLUMNS) + 1) / COLUMNS - 1)
        ln_ratios = [self.ln_exact(middles, root) for root in np.exp(self._ln_roots)]
        self._ratios = np.exp(ln_ratios).astype(np.float32).ravel()

    def ln_exact(self, significance: Real, root: Real | float) -> Real:
        """ln of the ratio at these q/√F and √F, without the table."""
        significance, root = np.broadcast_arrays(significance, root)
        q = significance * root
        return ln_mean_ratio(self._model, q[..., None], np.square(root)[..., None, None])

    def rows(self, roots: Real) -> NDArray[np.uint16]:
        """The nearest row to each √F."""
        steps = (np.log(roots) - self._ln_roots[0]) / (self._ln_roots[1] - self._ln_roots[0])
        return np.clip(np.rint(steps), 0, ROWS - 1).astype(np.uint16)

    def ratios(
        self, significance: Real, rows: NDArray[np.uint16]
    ) -> tuple[NDArray[np.floating], float]:
        """Each node's ratio over a common factor that keeps them finite, and ln of that factor."""
        columns_per_sigma = COLUMNS / (2 * HIGHEST_SIGNIFICANCE)
        entries = (significance * columns_per_sigma + COLUMNS / 2).astype(np.int32)
        beyond = np.flatnonzero((entries <= 0) | (entries >= COLUMNS))
        entries += rows * np.int32(COLUMNS)
        ratios = self._ratios.take(entries, mode="clip")
        if not beyond.size:
            return ratios, 0.0

        ln_ratios = self.ln_exact(significance[beyond], np.exp(self._ln_roots[rows[beyond]]))
        ln_factor = max(float(ln_ratios.max()), 0.0)
        scaled = ratios * np.exp(-np.float64(ln_factor))
        scaled[beyond] = np.exp(ln_ratios - ln_factor)
        return scaled, ln_factor
