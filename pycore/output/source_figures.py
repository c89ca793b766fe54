"""Figures of the source search, after Figs. 4, 5, 17 and 18 of Feeney et al. 2013."""

from collections.abc import Iterator, Mapping

import healpy
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.special import ndtr

from pycore.arrays import Real
from pycore.output.drawing import FILLS, credible_levels, logarithmic_x
from pycore.output.sky_plot import draw_circle, draw_map, projected
from pycore.sky.degrade import degrade
from pycore.sky.observation import T_CMB_UK, Observation
from pycore.sources.results import ModelResult, Population
from pycore.sources.sensitivity import Sensitivity, sensitivity
from pycore.sources.templates import Source, source_map

SHOWN_AMPLITUDE_UK = 100.0


def figures(observation: Observation, results: Mapping[str, ModelResult]) -> Iterator[tuple[str, Figure]]:
    coarse = degrade(observation, 128)
    for name, result in results.items():
        if result.thresholds:
            yield f"{name}_filters", filters_figure(observation, result)
        yield f"{name}_candidates", candidates_figure(coarse, result)
        yield f"{name}_posterior", posterior_figure(result)


def filters_figure(observation: Observation, result: ModelResult) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    figure.suptitle(f"{result.model.name}: the filters on the full sky")
    curves = sensitivity(observation, result.model)
    left, right = figure.subplots(1, 2)
    _draw_signal_to_noise(left, curves)
    _draw_completeness(right, curves, result)
    for axes in left, right:
        logarithmic_x(axes, "size [deg]")
        axes.set_xlim(*curves.sizes_deg[[0, -1]])
    return figure


def _draw_signal_to_noise(axes: Axes, curves: Sensitivity) -> None:
    amplitude = SHOWN_AMPLITUDE_UK / T_CMB_UK
    lines = axes.plot(curves.sizes_deg, amplitude * curves.by_filter.T, color="C0", linewidth=0.5, alpha=0.5)
    lines[0].set_label("each filter of the bank")
    axes.plot(curves.sizes_deg, amplitude * curves.matched, color="C0", linewidth=2, label="matched filter")
    axes.plot(curves.sizes_deg, amplitude * curves.unfiltered, "--", color="C3", label="no filter")
    axes.set(ylabel=f"signal-to-noise at {SHOWN_AMPLITUDE_UK:g} µK", ylim=(0, 1.3 * amplitude * curves.matched.max()))
    axes.legend(loc="upper left")


def _draw_completeness(axes: Axes, curves: Sensitivity, result: ModelResult) -> None:
    thresholds = np.array(list(result.thresholds.values()))[:, None]
    response = np.where(curves.by_filter > 0, curves.by_filter, np.nan)
    for sigmas, colour in zip((2, 1, 0, -1, -2), ("#08306b", "#2171b5", "k", "#6baed6", "#b0cfe6"), strict=True):
        needed = np.nanmin((thresholds + sigmas) / response, axis=0)  # by whichever filter needs least
        axes.plot(
            curves.sizes_deg, needed, color=colour, linewidth=1 + (sigmas == 0), label=f"{ndtr(sigmas):.0%} found"
        )
    axes.fill_between(result.model.size_range_deg, *result.model.amplitude_range, color="0.92", label="prior", zorder=0)
    axes.set(yscale="log", ylabel="amplitude ΔT/T")
    axes.set_ylim(top=1.7 * axes.get_ylim()[1])
    axes.legend(ncols=2, loc="upper right")


def candidates_figure(observation: Observation, result: ModelResult) -> Figure:
    figure = Figure(figsize=(9, 9.4), layout="constrained")
    top, bottom = figure.subplots(2, subplot_kw={"projection": "mollweide"})
    fits = [
        Source(result.model, c.lon_deg, c.lat_deg, c.size_deg, c.amplitude, c.edge_amplitude) for c in result.candidates
    ]
    draw_map(top, source_map(observation, fits), observation.frame)
    top.set_title(f"{result.model.name}: the candidates' best fits")
    data = healpy.remove_dipole(np.where(observation.mask, observation.data, healpy.UNSEEN))
    draw_map(bottom, np.where(observation.mask, data, np.nan), observation.frame)
    bottom.set_title("the map, and each candidate's size and ln ρ (solid where ρ > 1)")
    for candidate in result.candidates:
        favoured = candidate.ln_evidence_ratio > 0
        style = {"linestyle": "-" if favoured else "--", "linewidth": 1.8 if favoured else 0.8, "color": "k"}
        draw_circle(bottom, candidate.lon_deg, candidate.lat_deg, candidate.size_deg, **style)
        side = -1 if candidate.lat_deg > 0 else 1
        bottom.annotate(
            f"{candidate.ln_evidence_ratio:+.1f}",
            projected(
                candidate.lon_deg,
                candidate.lat_deg + (side * (candidate.size_deg + 4) if candidate.size_deg < 12 else 0),
            ),
            ha="center",
            va="center",
            fontsize=9,
            fontweight="bold" if favoured else "normal",
            path_effects=[withStroke(linewidth=2.5, foreground="white")],
        )
    return figure


def posterior_figure(result: ModelResult) -> Figure:
    population = result.population
    figure = Figure(figsize=(5.8 if population.amplitudes is None else 11, 4.2), layout="constrained")
    figure.suptitle(f"{result.model.name}: ln B = {population.ln_bayes_factor:+.2f} for a population over none")
    density = population.density
    if population.amplitudes is None:
        axes = figure.subplots()
    else:
        axes, joint = figure.subplots(1, 2)
        _draw_joint(joint, population, population.amplitudes)
        density = np.asarray(np.trapezoid(density, population.amplitudes))
    numbers, (low, high) = population.expected_numbers, population.expected_number_interval68
    axes.plot(numbers, density, color="C0")
    axes.fill_between(numbers, density, where=(low <= numbers) & (numbers <= high), alpha=0.3, label="68%")
    limit = population.expected_number_upper95
    axes.axvline(limit, color="k", linestyle="--", label=f"95% limit: {limit:.2f}")
    axes.set(xlabel="expected number", ylabel="posterior density", xlim=(0, numbers[-1]), ylim=(0, None))
    axes.legend()
    return figure


def _draw_joint(axes: Axes, population: Population, amplitudes: Real) -> None:
    levels = credible_levels(population.density, np.gradient(population.expected_numbers)[:, None])
    axes.contourf(population.expected_numbers, amplitudes, population.density.T, levels, colors=FILLS)
    axes.set(xlabel="expected number", ylabel="amplitude ε", title="68% and 95% regions")
    axes.ticklabel_format(axis="y", scilimits=(-5, -5), useMathText=True)
