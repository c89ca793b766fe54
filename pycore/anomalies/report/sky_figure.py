"""The figure of the multipole vectors and of the local variance, on the Galactic sky."""

import itertools
from typing import Any

import healpy
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pycore.anomalies.report import words
from pycore.anomalies.report.panels import LEGEND_POINTS, TITLE_POINTS
from pycore.anomalies.results import AnomalyResult
from pycore.arrays import Real
from pycore.output.sky_plot import draw_circle, draw_map, label_sky, projected
from pycore.sky.geometry import frame_rotation, to_galactic

ON_THE_SKY = ("multipole_vectors", "local_variance")
"""The keys of the details that `sky_figure` draws."""
PANEL_INCHES = (6.0, 3.7)
MAP_COLUMNS = 600
COLOURS = {"quadrupole": "#d55e00", "octopole": "#2171b5"}


def sky_figure(result: AnomalyResult) -> Figure:
    """A panel for each of the two that was measured."""
    keys = [key for key in ON_THE_SKY if key in result.details]
    width, height = PANEL_INCHES
    figure = Figure(figsize=(len(keys) * width, height))
    spacing = {"left": 0.13 / len(keys), "right": 0.97, "bottom": 0.2, "top": 0.95, "wspace": 0.15}
    grid = figure.subplots(
        1, len(keys), squeeze=False, subplot_kw={"projection": "mollweide"}, gridspec_kw=spacing
    )
    for axes, key in zip(grid[0], keys, strict=True):
        draw = _draw_vectors if key == "multipole_vectors" else _draw_local_variance
        draw(axes, result.details[key], result)
        _draw_ecliptic(axes)
        axes.tick_params(labelsize=8)
        axes.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.12),
            ncols=3,
            fontsize=LEGEND_POINTS,
            frameon=False,
        )
    return figure


def _draw_ecliptic(axes: Axes) -> None:
    pole = to_galactic(frame_rotation("ecliptic", "galactic")[:, 2])
    draw_circle(axes, *pole, 90, color="0.3", linestyle="--", linewidth=0.8, label="ecliptic")


def _both_ends(vectors: Real) -> tuple[Real, Real]:
    """The axes' x and y of lines through the centre."""
    return projected(*healpy.vec2ang(np.vstack([vectors, -vectors]), lonlat=True))


def _draw_vectors(axes: Axes, vectors: dict[str, Real], result: AnomalyResult) -> None:
    for name, colour in COLOURS.items():
        normals = np.array([np.cross(*pair) for pair in itertools.combinations(vectors[name], 2)])
        axes.plot(*_both_ends(vectors[name]), "o", color=colour, label=f"{name} vectors")
        axes.plot(*_both_ends(normals), "*", color=colour, markersize=11, label="their normals")
    label_sky(axes)
    axes.set_title("The multipole vectors, at both ends", fontsize=TITLE_POINTS)


def _draw_local_variance(axes: Axes, local: dict[str, Any], result: AnomalyResult) -> None:
    label = "excess over the null skies' mean (%)"
    draw_map(axes, 100 * local["excess"], local["frame"], MAP_COLUMNS, label)
    if direction := result.statistics["local_variance_dipole"].direction:
        axes.plot(
            *projected(*direction),
            "X",
            color="k",
            markeredgecolor="w",
            markersize=10,
            label=f"its dipole, towards {words.place(direction)}",
        )
    radius = result.settings.disc_radius_deg
    axes.set_title(f"The variance in discs of {radius:g}°", fontsize=TITLE_POINTS)
