"""Figures of the source search, after Feeney et al. 2013, Figs. 4, 5, 17 and 18."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import ndtr

from pycore.arrays import Real
from pycore.contract.result import Drawing
from pycore.output.drawing import FILLS, credible_levels, logarithmic_x
from pycore.output.sky_plot import draw_circle, draw_map
from pycore.sky.appearance import without_dipole
from pycore.sky.degrade import degrade
from pycore.sky.observation import T_CMB_UK, Observation
from pycore.sources.detection.sensitivity import Sensitivity, sensitivity
from pycore.sources.model.templates import source_map
from pycore.sources.report.cutouts import cutouts_figure
from pycore.sources.report.labels import draw_numbers
from pycore.sources.report.words import is_favoured, numbered
from pycore.sources.results import Candidate, ModelResult, Population

# The figure shows no finer detail.
MAP_NSIDE = 128
# As in Feeney et al. 2013, Fig. 4.
SHOWN_AMPLITUDE_UK = 100.0
# Each completeness curve's colour, by how many σ its source's mean response exceeds the threshold.
COMPLETENESS_COLOURS = {2: "#08306b", 1: "#2171b5", 0: "k", -1: "#6baed6", -2: "#b0cfe6"}
# An axis reaches this many times as high as its curves, which leaves room for the legend.
HEADROOM = 1.3
LOGARITHMIC_HEADROOM = 1.7
# A title names at most so many candidates.
MOST_NAMED = 8
NUMBER_LABEL = r"$\bar{N}$, the expected number of sources on the whole sky"

# In inches.
ONE_PLOT = (6.4, 4.2)
TWO_PLOTS = (11, 4.2)
ONE_MAP = (9, 4.9)
TWO_MAPS = (9, 9.4)


def figures(
    results: Mapping[str, ModelResult], observation: Observation
) -> Iterator[tuple[str, Drawing]]:
    """Each model's figures, with the names of their files."""
    for name, result in results.items():
        if result.thresholds:
            yield f"{name}_filters", partial(filters_figure, observation, result)
        yield f"{name}_candidates", partial(candidates_figure, observation, result)
        if result.candidates:
            yield f"{name}_cutouts", partial(cutouts_figure, observation, result)
        yield f"{name}_posterior", partial(posterior_figure, result)


def filters_figure(observation: Observation, result: ModelResult) -> Figure:
    """The filters' signal-to-noise ratio, and the amplitude that they detect, against size."""
    figure = Figure(figsize=TWO_PLOTS, layout="constrained")
    figure.suptitle(f"{result.model.name}: the filters on the full sky")
    curves = sensitivity(observation, result.model)
    left, right = figure.subplots(1, 2)
    _draw_signal_to_noise(left, curves)
    _draw_completeness(right, curves, result)
    for axes in left, right:
        logarithmic_x(axes, "source's size (deg)")
        axes.set_xlim(curves.sizes_deg[0], curves.sizes_deg[-1])
    return figure


def _draw_signal_to_noise(axes: Axes, curves: Sensitivity) -> None:
    amplitude = SHOWN_AMPLITUDE_UK / T_CMB_UK
    sizes_deg = curves.sizes_deg
    matched = amplitude * curves.matched
    bank = axes.plot(sizes_deg, amplitude * curves.by_filter.T, "C0", linewidth=0.5, alpha=0.5)
    bank[0].set_label("each filter of the search")
    axes.plot(sizes_deg, matched, "C0", linewidth=2, label="a filter matched to the size")
    axes.plot(sizes_deg, amplitude * curves.unfiltered, "C3--", label="no filter")
    axes.set_ylabel(f"signal-to-noise ratio of a {SHOWN_AMPLITUDE_UK:g} µK source")
    axes.set_ylim(0, HEADROOM * matched.max())
    axes.legend(loc="upper left")


def _draw_completeness(axes: Axes, curves: Sensitivity, result: ModelResult) -> None:
    model = result.model
    thresholds = np.array(list(result.thresholds.values()))[:, None]
    responses = np.where(curves.by_filter > 0, curves.by_filter, np.nan)
    for sigmas, colour in COMPLETENESS_COLOURS.items():
        # A source is found by whichever filter needs least.
        needed = np.nanmin((thresholds + sigmas) / responses, axis=0)
        width = 2 if sigmas == 0 else 1
        label = f"{ndtr(sigmas):.0%} found"
        axes.plot(curves.sizes_deg, needed, color=colour, linewidth=width, label=label)

    weakest, strongest = model.amplitude_range
    axes.fill_between(
        model.size_range_deg, weakest, strongest, color="0.92", label="prior", zorder=0
    )
    axes.set(yscale="log", ylabel="source's amplitude (ΔT/T)")
    axes.set_ylim(top=LOGARITHMIC_HEADROOM * axes.get_ylim()[1])
    axes.legend(ncols=2, loc="upper right")


def candidates_figure(observation: Observation, result: ModelResult) -> Figure:
    """The numbered candidates on the map, and below it the fits of those that are favoured.

    No other fit is painted, since any sky has chance peaks that a template fits.
    """
    candidates = numbered(result)
    favoured = {number: each for number, each in candidates.items() if is_favoured(each)}
    figure = Figure(figsize=TWO_MAPS if favoured else ONE_MAP, layout="constrained")
    figure.suptitle(
        f"{result.model.name}: {len(favoured) or 'none'} of {len(candidates)} candidates favoured "
        "(evidence ratio ρ > 1)"
    )
    rows = 2 if favoured else 1
    panels = [figure.add_subplot(rows, 1, row + 1, projection="mollweide") for row in range(rows)]
    coarse = degrade(observation, MAP_NSIDE)
    _draw_candidates(panels[0], coarse, candidates)
    if favoured:
        _draw_fits(panels[1], coarse, result, favoured)
    return figure


def _draw_candidates(
    axes: Axes, observation: Observation, candidates: Mapping[int, Candidate]
) -> None:
    pixels_uK = np.where(observation.mask, without_dipole(observation), np.nan)
    draw_map(axes, pixels_uK, observation.frame)
    axes.set_title("the map, with each candidate's number and size (solid if favoured)")
    for candidate in candidates.values():
        draw_circle(
            axes,
            candidate.lon_deg,
            candidate.lat_deg,
            candidate.size_deg,
            color="k",
            linestyle="-" if is_favoured(candidate) else "--",
            linewidth=1.8 if is_favoured(candidate) else 0.8,
        )
    draw_numbers(axes, candidates)


def _draw_fits(
    axes: Axes, observation: Observation, result: ModelResult, candidates: Mapping[int, Candidate]
) -> None:
    fits = [result.best_fit(number) for number in candidates]
    draw_map(axes, source_map(observation, fits), observation.frame)
    draw_numbers(axes, candidates)

    numbers = ", ".join(map(str, candidates))
    if len(candidates) == 1:
        axes.set_title(f"the best fit of candidate {numbers}")
    elif len(candidates) <= MOST_NAMED:
        axes.set_title(f"the best fits of candidates {numbers}")
    else:
        axes.set_title("the best fits of the favoured candidates")


def posterior_figure(result: ModelResult) -> Figure:
    """The posterior of the expected number, and the joint one with any shared amplitude."""
    population = result.population
    if population.amplitudes is None:
        figure = Figure(figsize=ONE_PLOT, layout="constrained")
        _draw_numbers(figure.subplots(), population)
    else:
        figure = Figure(figsize=TWO_PLOTS, layout="constrained")
        left, right = figure.subplots(1, 2)
        _draw_numbers(left, population)
        _draw_joint(right, population, population.amplitudes)

    if population.no_verdict_reason is None:
        outcome = f"ln B = {population.ln_bayes_factor:+.2f} for a population over none"
    else:
        outcome = "the candidates alone, with no verdict on the population"
    figure.suptitle(f"{result.model.name}: {outcome}")
    return figure


def _draw_numbers(axes: Axes, population: Population) -> None:
    numbers = population.expected_numbers
    if population.no_verdict_reason is None:
        limit = None if population.total_number_limit_is_priors else population.total_number_upper95
        label = "every source, stacked: no measurement" if population.stacked else "every source"
        _draw_density(axes, numbers, population.number_density, limit, label, colour="C0")

    is_priors = population.expected_number_limit_is_priors
    limit = None if is_priors else population.expected_number_upper95
    label = "candidates alone (Feeney et al. 2013, eq. 31)"
    _draw_density(axes, numbers, population.paper_density, limit, label, colour="0.55")

    axes.set(xlabel=NUMBER_LABEL, ylabel=r"posterior density (per unit $\bar{N}$)")
    axes.set_xlim(0, numbers[-1])
    axes.set_ylim(0, HEADROOM * axes.get_ylim()[1])
    axes.legend(loc="upper right", fontsize=9)


def _draw_density(
    axes: Axes, numbers: Real, density: Real, limit: float | None, label: str, *, colour: str
) -> None:
    """The curve, shaded up to any limit."""
    ending = "no limit" if limit is None else f"under {limit:.2f} at 95%"
    axes.plot(numbers, density, color=colour, label=f"{label}; {ending}")
    if limit is not None:
        allowed = numbers <= limit
        axes.fill_between(numbers[allowed], density[allowed], color=colour, alpha=0.2, linewidth=0)


def _draw_joint(axes: Axes, population: Population, amplitudes: Real) -> None:
    numbers = population.expected_numbers
    levels = credible_levels(population.density, np.gradient(numbers)[:, None])
    axes.contourf(numbers, amplitudes, population.density.T, levels, colors=FILLS)
    axes.set(xlabel=NUMBER_LABEL, ylabel="ε, the sources' shared amplitude (ΔT/T)")
    axes.ticklabel_format(axis="y", scilimits=(0, 0), useMathText=True)

    outer, inner = FILLS
    regions = [Patch(color=inner, label="68% region"), Patch(color=outer, label="95% region")]
    axes.legend(handles=regions, loc="lower right", fontsize=9)
