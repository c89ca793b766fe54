"""A comparison's figures: a panel for each quantity with a row for each run, and the scans."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from pycore.contract import Curve, Quantity
from pycore.study.columns import Column, Section

PANELS_IN_ROW = 4
# In inches.
PANEL_WIDTH = 2.3
ROW_HEIGHT = 0.26
FRAME_HEIGHT = 1.2
WIDTH_PER_LETTER = 0.085
CURVE_SIZE = (6.5, 3.6)
LEGEND_LINE_WIDTH = 0.7
TITLE_LETTERS = 28
# Matplotlib has ten colours, and then the runs' lines take the next style.
COLOURS = 10
LINE_STYLES = ("-", "--", ":", "-.")
LEGEND_ROWS = 14
# An axis of probability reaches this far past 1, so that a point there is whole.
TOP_PROBABILITY = 1.25
# The endings of a section's figures' names.
FEATURES = "_features"
SCANS = "_scans"


def figure_names(result: str) -> list[str]:
    """Those that the section of this result may have."""
    return [f"comparison_{result}{ending}" for ending in ("", FEATURES, SCANS)]


def section_figures(section: Section, runs: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    """Each with its name. One that would hold no point is left out."""
    own, features, scans = figure_names(section.name)
    for name, columns in (own, section.columns), (features, section.feature_columns):
        if drawn := [each for each in columns if any(map(_is_drawn, each.cells.values()))]:
            yield name, _panels(drawn, runs)
    if section.curves:
        yield scans, _curves(list(section.curves.values()), runs)


def _is_drawn(quantity: Quantity) -> bool:
    """A bare number could not be judged against another."""
    return any(each is not None for each in (quantity.error, quantity.lower95, quantity.upper95))


def _plain(text: str) -> str:
    """Matplotlib would read dollars as mathematics."""
    return text.replace("$", r"\$")


def _panels(columns: Sequence[Column], runs: Sequence[str]) -> Figure:
    rows = math.ceil(len(columns) / PANELS_IN_ROW)
    across = math.ceil(len(columns) / rows)
    width = across * PANEL_WIDTH + WIDTH_PER_LETTER * max(map(len, runs))
    height = rows * (FRAME_HEIGHT + ROW_HEIGHT * len(runs))
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, across, sharey=True, squeeze=False).ravel()
    for axes, column in zip(grid, columns, strict=False):
        _panel(axes, column)
    for axes in grid[len(columns) :]:
        axes.remove()
    grid[0].set_yticks(range(len(runs)), map(_plain, runs))
    grid[0].set_ylim(len(runs) - 0.5, -0.5)
    return figure


def _panel(axes: Axes, column: Column) -> None:
    for row, cell in enumerate(column.cells.values()):
        if _is_drawn(cell):
            _point(axes, cell, row)
        else:
            across = axes.get_yaxis_transform()
            axes.text(0.5, row, cell.note, transform=across, ha="center", va="center", color="C3")
    axes.set_title(_plain(textwrap.fill(column.name, TITLE_LETTERS)), fontsize="medium")
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)

    if any(cell.is_probability for cell in column.cells.values()):
        axes.set_xscale("log")
        lowest = min(cell.lower95 or cell.value or 1.0 for cell in column.cells.values())
        axes.set_xlim(10 ** math.floor(math.log10(lowest / TOP_PROBABILITY)), TOP_PROBABILITY)
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    else:
        axes.axvline(0.0, color="0.6", linewidth=0.8)  # or slight differences would fill the panel
        axes.xaxis.set_major_locator(MaxNLocator(4))


def _point(axes: Axes, cell: Quantity, row: int) -> None:
    if cell.lower95 is not None and cell.upper95 is not None:
        axes.plot([cell.lower95, cell.upper95], [row, row], color="C0", linewidth=1.0)
    elif cell.upper95 is not None:
        axes.plot(cell.upper95, row, "<", color="C1")
    elif cell.lower95 is not None:
        axes.plot(cell.lower95, row, ">", color="C1")
    if cell.value is not None:
        axes.errorbar(cell.value, row, xerr=cell.error, fmt="o", color="C0", ms=4, capsize=3)


def _curves(scans: Sequence[Mapping[str, Curve]], runs: Sequence[str]) -> Figure:
    width, height = CURVE_SIZE
    legend_columns = math.ceil(max(map(len, scans)) / LEGEND_ROWS)
    width += legend_columns * (LEGEND_LINE_WIDTH + WIDTH_PER_LETTER * max(map(len, runs)))
    figure = Figure(figsize=(width, height * len(scans)), layout="constrained")
    for axes, curves in zip(figure.subplots(len(scans), squeeze=False).ravel(), scans, strict=True):
        lines = []
        for run, curve in curves.items():
            style, colour = divmod(runs.index(run), COLOURS)
            dashes = LINE_STYLES[style % len(LINE_STYLES)]
            lines += axes.plot(curve.cuts, curve.values, dashes, color=f"C{colour}", linewidth=1.0)
        first = next(iter(curves.values()))
        axes.set_title(_plain(first.name), fontsize="medium")
        axes.set_xlabel(_plain(first.cut))
        if first.is_probability:
            axes.set_yscale("log")
            axes.set_ylim(top=TOP_PROBABILITY)
        axes.legend(
            lines,
            map(_plain, curves),
            loc="upper left",
            bbox_to_anchor=(1.0, 1.0),
            frameon=False,
            ncols=math.ceil(len(lines) / LEGEND_ROWS),
        )
    return figure
