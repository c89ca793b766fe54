"""What the figures of the classic anomalies share."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

MAP_COLOUR = "C3"
TITLE_POINTS = 10
LEGEND_POINTS = 9
# In inches, about each panel. A constrained layout would double the time that they take to draw.
RIGHT_MARGIN = 0.2
TOP_MARGIN = 0.55
BOTTOM_MARGIN = 0.6
LEGEND_MARGIN = 0.3


def panels(
    count: int, most_columns: int, size: tuple[float, float], left_margin: float
) -> tuple[Figure, list[Axes]]:
    """A grid with room for a legend below it. A panel's size and margin are in inches."""
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    across = left_margin + size[0] + RIGHT_MARGIN
    down = TOP_MARGIN + size[1] + BOTTOM_MARGIN
    # Even one panel's figure must be as wide as its legend.
    width = max(columns, 2) * across
    height = rows * down + LEGEND_MARGIN
    start = (width - columns * across) / 2 + left_margin

    figure = Figure(figsize=(width, height))
    made = []
    for place in range(count):
        row, column = divmod(place, columns)
        left = start + column * across
        bottom = height - row * down - TOP_MARGIN - size[1]
        box = left / width, bottom / height, size[0] / width, size[1] / height
        made.append(figure.add_axes(box))
    return figure, made


def set_title(axes: Axes, title: str) -> None:
    """It may hold a user's text. A fixed height spares matplotlib a search for room."""
    axes.set_title(title, fontsize=TITLE_POINTS, y=1, parse_math=False)


def legend_below(figure: Figure) -> None:
    """One entry for each label of any panel."""
    handles = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles[label] = handle
    figure.legend(
        handles.values(),
        handles,
        loc="lower center",
        ncols=len(handles),
        fontsize=LEGEND_POINTS,
        frameon=False,
    )
