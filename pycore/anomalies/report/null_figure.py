"""The figure of the null distributions, and of their correlations."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from pycore.anomalies.report import words
from pycore.anomalies.report.panels import MAP_COLOUR, legend_below, panels, set_title
from pycore.anomalies.results import Anomaly, AnomalyResult
from pycore.arrays import Real
from pycore.output.drawing import FILLS
from pycore.significance.shown import p_label

COLUMNS = 4
PANEL_INCHES = (2.2, 1.6)
LEFT_MARGIN_INCHES = 0.3
TITLE_LETTERS = 32
BIN_COUNTS = (8, 60)
# A histogram spans these quantiles, so that a long tail does not squeeze the rest.
SHOWN_QUANTILES = (0.0005, 0.9995)
# Positive values whose central 95% span this factor get a logarithmic axis.
WIDE_SPAN = 15
MOST_TICKS = 4
# With more statistics than this, a cell of the correlations has no room for its number.
MOST_NUMBERED = 8
# A cell of a stronger correlation is too dark for black digits.
DARK_CORRELATION = 0.6


def null_figure(result: AnomalyResult) -> Figure:
    """A histogram of each statistic with the map marked, and then their correlations."""
    anomalies = list(result.statistics.values())
    has_pairs = len(anomalies) > 1
    figure, grid = panels(len(anomalies) + has_pairs, COLUMNS, PANEL_INCHES, LEFT_MARGIN_INCHES)
    for number, (axes, anomaly) in enumerate(zip(grid, anomalies, strict=False), start=1):
        _draw_histogram(axes, anomaly, words.skies_text(result, anomaly.null_values.size))
        title = f"{number}. {anomaly.description.title}"
        if len(title) > TITLE_LETTERS:
            title = f"{title[: TITLE_LETTERS - 1]}…"
        set_title(axes, f"{title}\n{p_label(anomaly.p)}")
    if has_pairs:
        _draw_correlations(grid[-1], result.correlations)
    legend_below(figure)
    return figure


def _draw_histogram(axes: Axes, anomaly: Anomaly, skies: str) -> None:
    nulls = anomaly.null_values.astype(float)
    value = anomaly.value
    low95, *_, high95 = anomaly.null_band
    is_logarithmic = min(nulls.min(), value) > 0 and high95 > WIDE_SPAN * low95
    forward, back = (np.log, np.exp) if is_logarithmic else (np.asarray, np.asarray)

    low, high = np.quantile(forward(nulls), SHOWN_QUANTILES)
    bins = int(np.clip(np.sqrt(2 * nulls.size), *BIN_COUNTS))
    counts, edges = np.histogram(forward(nulls), bins, (low, high))
    axes.stairs(counts, back(edges), fill=True, color=FILLS[0], label=skies)

    # A far value would squeeze the skies into a line, so it is an arrow at the edge.
    span = edges[-1] - edges[0]
    place = float(forward(value))
    shown = float(np.clip(place, edges[0] - span, edges[-1] + span))
    if shown == place:
        axes.axvline(value, color=MAP_COLOUR, label="this map")
    else:
        arrow = ">" if place > shown else "<"
        label = "this map, off the scale"
        axes.plot(back(shown), counts.max() / 2, arrow, color=MAP_COLOUR, label=label)

    axes.set_yticks([])
    axes.set_xlabel(anomaly.description.quantity, parse_math=False)
    if is_logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set(
            major_locator=LogLocator(numticks=MOST_TICKS + 1),
            major_formatter=EngFormatter(sep=""),
            minor_locator=NullLocator(),
        )
    else:
        axes.xaxis.set_major_locator(MaxNLocator(MOST_TICKS))


def _draw_correlations(axes: Axes, correlations: Real) -> None:
    """Each pair once, by the numbers of their panels."""
    count = len(correlations)
    numbers = np.arange(1, count + 1)
    pairs = np.where(numbers[:, None] > numbers, correlations, np.nan)[1:, :-1]
    axes.pcolormesh(
        numbers[:-1], numbers[1:], pairs, cmap="RdBu_r", vmin=-1, vmax=1, shading="nearest"
    )
    axes.set(xlim=(0.5, count - 0.5), ylim=(count + 0.5, 1.5), xlabel="panel")
    axes.spines[["top", "right"]].set_visible(False)
    set_title(axes, "rank correlations\non the null skies")
    if count > MOST_NUMBERED:
        axes.locator_params(integer=True)
        return

    axes.set(xticks=numbers[:-1], yticks=numbers[1:])
    for first, second in itertools.combinations(range(count), 2):
        value = correlations[second, first]
        colour = "w" if abs(value) > DARK_CORRELATION else "k"
        place = first + 1, second + 1
        axes.text(*place, f"{value:z.2f}", color=colour, fontsize=7, ha="center", va="center")
