"""Figures of the input: the map under its mask, and its power over the model's."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from pycore.output.drawing import FILLS, logarithmic_x
from pycore.output.sky_plot import draw_map
from pycore.sky.appearance import without_dipole
from pycore.sky.checks.plausibility import compare_power
from pycore.sky.observation import Observation

FILES = ("sky_map.png", "sky_power.png")


def figures(observation: Observation) -> Iterator[tuple[str, Figure]]:
    yield "sky_map", map_figure(observation)
    yield "sky_power", power_figure(observation)


def map_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots(subplot_kw={"projection": "mollweide"})
    draw_map(
        axes, np.where(observation.mask, without_dipole(observation), np.nan), observation.frame
    )
    masked = (
        "no mask" if observation.f_sky == 1 else f"the mask, in grey, keeps {observation.f_sky:.1%}"
    )
    axes.set_title(f"The map less its monopole and dipole; {masked}")
    return figure


def power_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    handles: dict[str, Artist] = {}
    bands = compare_power(observation)
    for band in bands:
        ends = band.first, band.last + 1
        if band.allowed:
            handles["allowed"] = axes.fill_between(ends, *band.allowed, color=FILLS[0], linewidth=0)
            handles["judged"] = axes.hlines(band.ratio, *ends, color="k", linewidth=2)
        else:
            handles["not judged"] = axes.hlines(band.ratio, *ends, color="0.55", linewidth=2)
    axes.axhline(1, color="k", linestyle=":", linewidth=0.8)
    logarithmic_x(axes, "multipole ℓ")
    top = max(2.0, 1.25 * max(band.ratio for band in bands))
    axes.set(ylabel="the map's power over the model's", xlim=(2, bands[-1].last + 1), ylim=(0, top))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3, frameon=False)
    return figure
