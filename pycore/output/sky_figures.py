"""Figures of the input: the map under its mask, and its power over the model's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from pycore.contract.result import Drawing
from pycore.output.drawing import FILLS, logarithmic_x
from pycore.output.sky_plot import draw_map
from pycore.sky.appearance import without_dipole
from pycore.sky.checks.plausibility import compare_power
from pycore.sky.cleaning import cleaned
from pycore.sky.observation import Observation

FILES = ("sky_map.png", "sky_power.png")
# The axis of the power ratio reaches at least this, and leaves this much room over the highest.
LEAST_TOP = 2.0
HEADROOM = 1.25
NOISE_COLOUR = "#d55e00"


def figures(observation: Observation) -> Iterator[tuple[str, Drawing]]:
    """Each figure with its name, for an observation from `preparation.as_stored`."""
    yield "sky_map", partial(_map_figure, observation)
    yield "sky_power", partial(_power_figure, observation)


def _map_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots(subplot_kw={"projection": "mollweide"})
    pixels = np.where(observation.mask, without_dipole(cleaned(observation)), np.nan)
    draw_map(axes, pixels, observation.frame)

    if observation.f_sky == 1:
        masking = "no mask"
    else:
        masking = f"the mask, in grey, keeps {observation.f_sky:.1%}"
    fitted = ", dipole and templates" if observation.template_names else " and dipole"
    axes.set_title(f"The map less its monopole{fitted}; {masking}")
    return figure


def _power_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    bands = compare_power(observation)  # measured once, for this and for the summary

    handles: dict[str, Artist] = {}
    for band in bands:
        ends = band.first, band.last + 1
        if band.allowed:
            handles["allowed"] = axes.fill_between(ends, *band.allowed, color=FILLS[0], linewidth=0)
            handles["judged"] = axes.hlines(band.ratio, *ends, color="k", linewidth=2)
        else:
            handles["not judged"] = axes.hlines(band.ratio, *ends, color="0.55", linewidth=2)
    if observation.noise_spectrum.size:
        edges = [*(band.first for band in bands), bands[-1].last + 1]
        shares = [band.correlated_share for band in bands]
        handles["correlated noise's share of the model"] = axes.stairs(
            shares, edges, baseline=None, color=NOISE_COLOUR, linestyle="--", linewidth=1.5
        )
    axes.axhline(1, color="k", linestyle=":", linewidth=0.8)

    logarithmic_x(axes, "multipole ℓ")
    highest = max(band.ratio for band in bands)
    axes.set(
        ylabel="power ratio, map over model",
        xlim=(2, bands[-1].last + 1),
        ylim=(0, max(LEAST_TOP, HEADROOM * highest)),
    )
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    return figure
