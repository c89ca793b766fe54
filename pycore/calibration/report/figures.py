"""Figures of the calibration: the data among the null skies, and what would have been found."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pycore.calibration.results import CalibrationResult, Recovery, StatisticResult
from pycore.output.drawing import FILLS

PANEL_INCHES = 3.7, 2.9


def figures(result: CalibrationResult) -> Iterator[tuple[str, Figure]]:
    everything = list(result.statistics.values())
    for analysis in dict.fromkeys(each.description.analysis for each in everything):
        own = [each for each in everything if each.description.analysis == analysis]
        yield f"calibration_{analysis}_null", null_figure(own)
        if titles := {
            each.description.name: each.description.title
            for each in own
            if each.description.name in result.recoveries
        }:
            yield (
                f"calibration_{analysis}_recovery",
                recovery_figure({title: result.recoveries[name] for name, title in titles.items()}),
            )


def _panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // columns), min(count, columns)
    figure = Figure(
        figsize=(1.25 * PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained"
    )
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def null_figure(statistics: Sequence[StatisticResult], columns: int = 2) -> Figure:
    figure, panels = _panels(len(statistics), columns)
    for axes, each in zip(panels, statistics, strict=True):
        null = each.null_values
        axes.hist(
            null,
            bins=int(np.clip(np.sqrt(2 * null.size), 8, 40)),
            color=FILLS[0],
            label=f"{null.size} isotropic skies",
        )
        # A strong signal would squeeze the skies into a line, so it is drawn at the edge.
        if each.value > (edge := null.max() + np.ptp(null)):
            axes.plot(
                edge, axes.get_ylim()[1] / 3, ">", color="C3", label=f"this map: {each.value:.3g}"
            )
        else:
            axes.axvline(each.value, ymax=0.72, color="C3", label="this map")
        axes.set(
            xlabel=each.description.quantity, ylabel="skies", ylim=(0, 1.35 * axes.get_ylim()[1])
        )
        axes.set_title(
            f"{each.description.title}: p {'=' if each.p.exceeding else '≲'} {each.p.value:.2g}",
            fontsize=11,
        )
        axes.legend(loc="upper right", fontsize=9, frameon=False)
    return figure


def recovery_figure(recoveries: dict[str, Recovery]) -> Figure:
    figure, panels = _panels(len(recoveries), 2)
    for axes, (title, each) in zip(panels, recoveries.items(), strict=True):
        order = np.argsort(each.amplitudes)
        for size, shares in zip(each.sizes, each.detected, strict=True):
            axes.plot(each.amplitudes[order], shares[order], "o-", label=f"{size:g}")
        axes.set(
            xlabel=f"planted {each.amplitude_name}",
            ylabel="share detected",
            xlim=(0, None),
            ylim=(-0.03, 1.03),
        )
        axes.ticklabel_format(axis="x", scilimits=(-2, 3), useMathText=True)
        axes.set_title(title, fontsize=11)
        axes.legend(title=each.size_name, fontsize=9, title_fontsize=9)
    return figure
