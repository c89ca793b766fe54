"""What the figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from pycore.arrays import Real

# The probabilities within the outer and the inner region of a posterior, and their colours.
CREDIBILITIES = (0.95, 0.68)
FILLS = ("#b0cfe6", "#2171b5")


def credible_levels(density: Real, cell_sizes: Real | float = 1.0) -> list[float]:
    """The levels of the 95% and 68% regions, for `contourf`. Cells may differ in size."""
    order = np.argsort(density, axis=None)[::-1]
    enclosed = np.cumsum((density * cell_sizes).ravel()[order])
    last_cells = order[np.searchsorted(enclosed / enclosed[-1], CREDIBILITIES)]
    outer, inner = density.ravel()[last_cells]
    # matplotlib wants levels that rise, even if one cell holds both regions.
    return [outer, max(inner, np.nextafter(outer, np.inf)), np.inf]


def logarithmic_x(axes: Axes, label: str) -> None:
    """Make the x axis logarithmic, with plain numbers at 1, 2, 5, 10 and so on."""
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FormatStrFormatter("%g"),
        minor_formatter=NullFormatter(),
    )
