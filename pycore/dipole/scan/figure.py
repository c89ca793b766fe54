"""The figure of the bands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pycore.dipole.scan.report import DETECTION, band_names
from pycore.output.drawing import FILLS
from pycore.output.sky_plot import draw_circle, label_sky, projected
from pycore.sky.geometry import to_galactic

if TYPE_CHECKING:
    from pycore.dipole.scan.results import Bands

COMPONENTS = {"$v_x$": "o", "$v_y$": "s", "$v_z$": "^"}
# Between a band's components, as a fraction of the space between bands.
SPACING = 0.2
# The names of more bands are slanted, so that they do not touch.
MOST_LEVEL_NAMES = 6


def bands_figure(bands: Bands) -> Figure:
    """The components, the amplitude and the direction of the vector in each measured band."""
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    panels = figure.subplot_mosaic(
        [["components", "amplitude"], ["sky", "sky"]],
        per_subplot_kw={"sky": {"projection": "mollweide"}},
    )
    _draw_components(panels["components"], bands)
    _draw_amplitudes(panels["amplitude"], bands)
    _draw_directions(panels["sky"], bands)
    return figure


def _draw_components(axes: Axes, bands: Bands) -> None:
    shown = np.flatnonzero(bands.is_measured)
    axes.axhline(0, color="k", linewidth=0.6)
    for axis, (name, marker) in enumerate(COMPONENTS.items()):
        places = shown + SPACING * (axis - 1)
        values = bands.vectors[shown, axis]
        colour = f"C{axis}"
        axes.errorbar(places, values, bands.sd[shown, axis], fmt=marker, color=colour, label=name)
        if shown.size:
            axes.axhline(bands.common_vector[axis], color=colour, linestyle=":")
    axes.set(ylabel="component (dimensionless)", title="Dotted: the bands' weighted mean")
    axes.legend(ncols=3)
    _name_bands(axes, bands)


def _draw_amplitudes(axes: Axes, bands: Bands) -> None:
    shown = np.flatnonzero(bands.is_measured)
    null_lengths = np.linalg.norm(bands.null_vectors[:, shown], axis=-1)
    reach = np.quantile(null_lengths, 0.95, axis=0)
    axes.bar(shown, reach, color=FILLS[0], label="|v| of 95% of isotropic skies")
    lengths = np.linalg.norm(bands.vectors[shown], axis=-1)
    axes.plot(shown - SPACING / 2, lengths, "D", color="C3", label="the length |v|")

    amplitudes = bands.amplitudes[shown]
    errors = bands.amplitude_errors[shown]
    label = "A, with the noise's part taken off"
    axes.errorbar(shown + SPACING / 2, amplitudes, errors, fmt="ko", label=label)
    axes.set(ylabel="amplitude (dimensionless)", ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.legend(loc="upper right")
    _name_bands(axes, bands)


def _draw_directions(axes: Axes, bands: Bands) -> None:
    names = band_names(bands)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    for band in np.flatnonzero(bands.is_measured):
        lon, lat = to_galactic(bands.vectors[band])
        stands_out = bands.p_values[band] <= DETECTION
        axes.plot(
            *projected(lon, lat),
            "o",
            color=colours[band],
            fillstyle="full" if stands_out else "none",
            markersize=9,
            markeredgewidth=2,
            label=f"ℓ = {names[band]}",
        )
        if stands_out:
            draw_circle(axes, lon, lat, bands.direction_radii_deg[band], color=colours[band])

    label_sky(axes)
    axes.set_title(f"Directions: filled, and with a 68% circle, where p ≤ {DETECTION}")
    if bands.is_measured.any():
        axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))


def _name_bands(axes: Axes, bands: Bands) -> None:
    names = band_names(bands)
    axes.set_xticks(range(len(names)), names, rotation=0 if len(names) <= MOST_LEVEL_NAMES else 60)
    axes.set(xlabel="multipoles ℓ", xlim=(-0.5, len(names) - 0.5))
