"""What the figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from pycore.arrays import Real

FILLS = ("#b0cfe6", "#2171b5")


def credible_levels(density: Real, cell_sizes: Real | float = 1.0) -> list[float]:
    """The levels of the 95% and 68% regions, for `contourf`."""
    order = np.argsort(density, axis=None)[::-1]
    enclosed = np.cumsum((density * cell_sizes).ravel()[order])
    outer, inner = density.ravel()[order][np.searchsorted(enclosed / enclosed[-1], [0.95, 0.68])]
    return [outer, max(inner, np.nextafter(outer, np.inf)), np.inf]


def logarithmic_x(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FormatStrFormatter("%g"),
        minor_formatter=NullFormatter(),
    )
