"""The 95% and 68% regions of a density on a grid."""

import numpy as np

from pycore.arrays import Real

FILLS = ("#b0cfe6", "#2171b5")


def credible_levels(density: Real, cell_sizes: Real | float = 1.0) -> list[float]:
    """The levels for `contourf`."""
    order = np.argsort(density, axis=None)[::-1]
    enclosed = np.cumsum((density * cell_sizes).ravel()[order])
    outer, inner = density.ravel()[order][np.searchsorted(enclosed / enclosed[-1], [0.95, 0.68])]
    return [outer, max(inner, np.nextafter(outer, np.inf)), np.inf]
