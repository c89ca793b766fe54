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
from pycore.sources.detection.sensitivity import Sensitivity, sensitivity
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import Source, source_map
from pycore.sources.report.words import paper_limit_is_priors, total_limit_is_priors
from pycore.sources.results import Candidate, ModelResult, Population

SHOWN_AMPLITUDE_UK = 100.0


def figures(
    observation: Observation, results: Mapping[str, ModelResult]
) -> Iterator[tuple[str, Figure]]:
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
    lines = axes.plot(
        curves.sizes_deg, amplitude * curves.by_filter.T, color="C0", linewidth=0.5, alpha=0.5
    )
    lines[0].set_label("each filter of the bank")
    axes.plot(
        curves.sizes_deg,
        amplitude * curves.matched,
        color="C0",
        linewidth=2,
        label="matched filter",
    )
    axes.plot(curves.sizes_deg, amplitude * curves.unfiltered, "--", color="C3", label="no filter")
    axes.set(
        ylabel=f"signal-to-noise at {SHOWN_AMPLITUDE_UK:g} µK",
        ylim=(0, 1.3 * amplitude * curves.matched.max()),
    )
    axes.legend(loc="upper left")


def _draw_completeness(axes: Axes, curves: Sensitivity, result: ModelResult) -> None:
    thresholds = np.array(list(result.thresholds.values()))[:, None]
    response = np.where(curves.by_filter > 0, curves.by_filter, np.nan)
    for sigmas, colour in zip(
        (2, 1, 0, -1, -2), ("#08306b", "#2171b5", "k", "#6baed6", "#b0cfe6"), strict=True
    ):
        needed = np.nanmin(
            (thresholds + sigmas) / response, axis=0
        )  # by whichever filter needs least
        axes.plot(
            curves.sizes_deg,
            needed,
            color=colour,
            linewidth=1 + (sigmas == 0),
            label=f"{ndtr(sigmas):.0%} found",
        )
    axes.fill_between(
        result.model.size_range_deg,
        *result.model.amplitude_range,
        color="0.92",
        label="prior",
        zorder=0,
    )
    axes.set(yscale="log", ylabel="amplitude ΔT/T")
    axes.set_ylim(top=1.7 * axes.get_ylim()[1])
    axes.legend(ncols=2, loc="upper right")


def candidates_figure(observation: Observation, result: ModelResult) -> Figure:
    """Only a favoured candidate's fit is painted: any sky has chance peaks that a template fits."""
    fits = [_fit(result.model, each) for each in result.candidates if each.ln_evidence_ratio > 0]
    figure = Figure(figsize=(9, 9.4 if fits else 4.9), layout="constrained")
    figure.suptitle(
        f"{result.model.name}: {len(fits) or 'none'} of {len(result.candidates)} candidates favoured"
    )
    panels = figure.subplots(
        2 if fits else 1, squeeze=False, subplot_kw={"projection": "mollweide"}
    )[:, 0]
    if fits:
        draw_map(panels[0], source_map(observation, fits), observation.frame)
        panels[0].set_title("the best fits of those with ρ > 1")
    bottom = panels[-1]
    data = healpy.remove_dipole(np.where(observation.mask, observation.data, healpy.UNSEEN))
    draw_map(bottom, np.where(observation.mask, data, np.nan), observation.frame)
    bottom.set_title("the map, and each candidate's size and ln ρ (solid where ρ > 1)")
    for candidate in result.candidates:
        favoured = candidate.ln_evidence_ratio > 0
        style = {
            "linestyle": "-" if favoured else "--",
            "linewidth": 1.8 if favoured else 0.8,
            "color": "k",
        }
        draw_circle(bottom, candidate.lon_deg, candidate.lat_deg, candidate.size_deg, **style)
        side = -1 if candidate.lat_deg > 0 else 1
        bottom.annotate(
            f"{candidate.ln_evidence_ratio:+.1f}",
            projected(
                candidate.lon_deg,
                candidate.lat_deg
                + (side * (candidate.size_deg + 4) if candidate.size_deg < 12 else 0),
            ),
            ha="center",
            va="center",
            fontsize=9,
            fontweight="bold" if favoured else "normal",
            path_effects=[withStroke(linewidth=2.5, foreground="white")],
        )
    return figure


def _fit(model: SourceModel, candidate: Candidate) -> Source:
    """Free of the amplitude's prior, if the result has that fit."""
    amplitude = candidate.fitted_amplitude or candidate.amplitude
    edge_amplitude = candidate.fitted_edge_amplitude or candidate.edge_amplitude
    return Source(
        model, candidate.lon_deg, candidate.lat_deg, candidate.size_deg, amplitude, edge_amplitude
    )


def posterior_figure(result: ModelResult) -> Figure:
    population, name = result.population, result.model.name
    figure = Figure(
        figsize=(6.4 if population.amplitudes is None else 11, 4.2), layout="constrained"
    )
    if population.no_verdict_reason is None:
        figure.suptitle(
            f"{name}: ln B = {population.ln_bayes_factor:+.2f} for a population over none"
        )
    else:
        figure.suptitle(f"{name}: the candidates alone, with no verdict on the population")
    if population.amplitudes is None:
        axes = figure.subplots()
    else:
        axes, joint = figure.subplots(1, 2)
        _draw_joint(joint, population, population.amplitudes)

    numbers = population.expected_numbers
    if population.no_verdict_reason is None:
        limit = None if total_limit_is_priors(population) else population.total_number_upper95
        label = "every source, stacked: no measurement" if population.stacked else "every source"
        _draw_number(axes, numbers, population.number_density, limit, label, "C0")
    limit = None if paper_limit_is_priors(population) else population.expected_number_upper95
    _draw_number(
        axes,
        numbers,
        population.paper_density,
        limit,
        "the candidates alone (the paper's eq. 31)",
        "0.55",
    )
    axes.set(xlabel="expected number", ylabel="posterior density", xlim=(0, numbers[-1]))
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.legend(loc="upper right", fontsize=9)
    return figure


def _draw_number(
    axes: Axes, numbers: Real, density: Real, limit: float | None, label: str, colour: str
) -> None:
    ending = "no limit" if limit is None else f"under {limit:.2f} at 95%"
    axes.plot(numbers, density, color=colour, label=f"{label}; {ending}")
    if limit is not None:
        axes.fill_between(
            numbers, density, where=list(numbers <= limit), color=colour, alpha=0.2, linewidth=0
        )


def _draw_joint(axes: Axes, population: Population, amplitudes: Real) -> None:
    levels = credible_levels(population.density, np.gradient(population.expected_numbers)[:, None])
    axes.contourf(
        population.expected_numbers, amplitudes, population.density.T, levels, colors=FILLS
    )
    axes.set(xlabel="expected number", ylabel="amplitude ε", title="68% and 95% regions")
    axes.ticklabel_format(axis="y", scilimits=(-5, -5), useMathText=True)
