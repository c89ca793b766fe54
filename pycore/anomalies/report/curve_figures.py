"""Figures of curves: C(θ) and the parity in their null bands, and the scans' p-values."""

from typing import Any

import healpy
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullLocator

from pycore.anomalies.report import words
from pycore.anomalies.report.panels import MAP_COLOUR, legend_below, panels, set_title
from pycore.anomalies.results import AnomalyResult, AnomalyScan
from pycore.arrays import Real
from pycore.output.drawing import FILLS
from pycore.significance.shown import SMALL_P, p_label
from pycore.sky.geometry import separation

CURVES = ("correlation", "parity")
"""The keys of the details that `curves_figure` draws."""
CURVE_INCHES = (4.3, 2.8)
SCAN_INCHES = (3.9, 1.7)
LEFT_MARGIN_INCHES = 0.85
# C(θ) rises steeply at smaller angles, where it may run off the top.
SHOWN_FROM_DEG = 15
# Between few multipoles the parity has a long tail, which may run off the top.
HIGHEST_PARITY = 2.0
MOST_TICKS = 6
# So that a point at p = 1 is whole.
TOP_PROBABILITY = 1.3


def curves_figure(result: AnomalyResult) -> Figure:
    """The correlation function, and the parity against the highest multipole."""
    keys = [key for key in CURVES if key in result.details]
    figure, grid = panels(len(keys), len(CURVES), CURVE_INCHES, LEFT_MARGIN_INCHES)
    for axes, key in zip(grid, keys, strict=True):
        draw = _draw_correlation if key == "correlation" else _draw_parity
        draw(axes, result.details[key], result)
    legend_below(figure)
    return figure


def _draw_in_band(axes: Axes, xs: Real, values: Real, bands: Real) -> None:
    low95, low68, median, high68, high95 = bands
    axes.fill_between(xs, low95, high95, color=FILLS[0], linewidth=0, label="95% of null skies")
    axes.fill_between(xs, low68, high68, color=FILLS[1], alpha=0.45, linewidth=0, label="68%")
    axes.plot(xs, median, color=FILLS[1], linewidth=1, label="their median")
    axes.plot(xs, values, color=MAP_COLOUR, label="this map")
    axes.margins(x=0)


def _mark_cut(axes: Axes, cut: float) -> None:
    axes.axvline(cut, color="0.3", linestyle=":", linewidth=1, label="the fixed cut")


def _draw_correlation(axes: Axes, curve: dict[str, Any], result: AnomalyResult) -> None:
    angles = curve["angles_deg"]
    _draw_in_band(axes, angles, curve["values"], curve["null_bands"])
    axes.axhline(0, color="k", linewidth=0.5)
    if "s_half" in result.statistics:
        _mark_cut(axes, result.settings.s_half_angle_deg)

    shown = np.vstack([curve["values"], curve["null_bands"]])[:, angles >= SHOWN_FROM_DEG]
    margin = 0.05 * np.ptp(shown)
    axes.set(xlabel="angle θ (deg)", xticks=np.arange(0, 181, 30), ylabel="C(θ) (µK²)")
    axes.set_ylim(shown.min() - margin, shown.max() + margin)
    set_title(axes, "The correlation function")


def _draw_parity(axes: Axes, curve: dict[str, Any], result: AnomalyResult) -> None:
    _draw_in_band(axes, curve["lmax"], curve["values"], curve["null_bands"])
    _mark_cut(axes, result.settings.parity_lmax)

    bottom, top = axes.get_ylim()
    highest = max(HIGHEST_PARITY, 1.1 * curve["values"].max())
    axes.set_ylim(min(0, max(bottom, 1.1 * curve["values"].min())), min(top, highest))
    axes.set(xlabel="highest multipole", ylabel="even power over odd")
    axes.xaxis.set_major_locator(MaxNLocator(MOST_TICKS, integer=True))
    set_title(axes, "The parity")


def scans_figure(result: AnomalyResult) -> Figure:
    """The local p-value against the cut, with a panel for each scan."""
    scans = [each.scan for each in result.statistics.values() if each.scan]
    figure, grid = panels(len(scans), 2, SCAN_INCHES, LEFT_MARGIN_INCHES)
    for axes, scan in zip(grid, scans, strict=True):
        _draw_scan(axes, scan, result.scanned_skies)
    legend_below(figure)
    return figure


def _draw_scan(axes: Axes, scan: AnomalyScan, skies: int) -> None:
    least = 1 / (skies + 1)
    low, high = np.transpose([each.interval95 for each in scan.local])
    low = np.maximum(low, least)
    if scan.directions is None:
        xs = scan.cuts
        axes.fill_between(xs, low, high, color=FILLS[0], linewidth=0, label="95% interval")
        axes.plot(xs, scan.local_p_values, color=FILLS[1], linewidth=1)
        axes.set_xlabel(scan.point.cut, parse_math=False)
    else:
        poles = healpy.ang2vec(*scan.directions.T, lonlat=True)
        xs = np.degrees(separation(poles, poles[scan.best]))
        axes.vlines(xs, low, high, color=FILLS[0], linewidth=3, label="95% interval")
        axes.set_xlabel(f"angle of the pole from {words.best_cut(scan)} (deg)")
    axes.plot(xs, scan.local_p_values, ".", color=FILLS[1], label="local p-value")
    best = xs[scan.best], scan.local[scan.best].value
    axes.plot(*best, "o", color=MAP_COLOUR, label="stands out most")
    axes.axhline(scan.p.value, color="0.3", linestyle="--", linewidth=1, label="p after the scan")

    axes.set(ylabel="p-value", yscale="log")
    axes.set_ylim(min(low.min() / 2, SMALL_P), TOP_PROBABILITY)
    axes.yaxis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(MOST_TICKS, integer=True))
    set_title(axes, f"{scan.point.title}:\n{p_label(scan.p)}, allowing for the scan")
