"""Figures of the modulation's posterior, after Shaikh et al. 2019."""

import healpy
import numpy as np
import scipy  # its stats is slow to import, and loads on first use
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pycore.arrays import Real
from pycore.dipole import constraints
from pycore.dipole.model import derived
from pycore.dipole.model.vector_prior import VectorPrior
from pycore.dipole.report import words
from pycore.dipole.results import DipoleResult
from pycore.dipole.settings import DipoleSettings
from pycore.output.drawing import FILLS, credible_levels, logarithmic_x
from pycore.output.sky_plot import label_sky, projected
from pycore.sky.geometry import to_galactic

COMPONENTS = ("$v_x$", "$v_y$", "$v_z$")
INDEX = "α"
# A smoothed density is made from about this many draws.
MOST_DRAWS = 2000
HISTOGRAM_BINS = 30
CURVE_POINTS = 400
CONTOUR_POINTS = 70
# More of them would touch, on a panel of the corner plot.
MOST_TICKS = 4
TITLE_SIZE = 10
# A band whose ends are in a lower ratio would have too few ticks on a logarithmic axis.
LOGARITHMIC_SPAN = 10


def corner_figure(result: DipoleResult) -> Figure:
    """The posterior of each parameter, and of each pair."""
    columns = dict(zip(COMPONENTS, np.concatenate(result.vector).T, strict=True))
    spans = {
        name: (draws.min() - draws.std() / 2, draws.max() + draws.std() / 2)
        for name, draws in columns.items()
    }
    if result.settings.model == "power_law":
        columns[INDEX] = result.alpha.ravel()
        spans[INDEX] = result.settings.alpha_range

    side = 2.2 * len(columns) + 0.6
    figure = Figure(figsize=(side, side), layout="constrained")
    grid = figure.subplots(len(columns), len(columns), sharex="col")
    names = list(columns)
    for row, name in enumerate(names):
        for column, other in enumerate(names[:row]):
            axes = grid[row, column]
            _draw_contours(axes, columns[other], columns[name], spans[other], spans[name])
            axes.set_ylabel(name if column == 0 else "")
            axes.tick_params(labelleft=column == 0)
            if name != INDEX:
                axes.plot(0, 0, "k+")
        _draw_marginal(grid[row, row], result, name, columns[name], spans[name])
        for axes in grid[row, row + 1 :]:
            axes.set_visible(False)
        grid[-1, row].set(xlabel=name, xlim=spans[name])
        grid[-1, row].xaxis.set_major_locator(MaxNLocator(MOST_TICKS, prune="both"))

    handles, labels = grid[-1, -1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper right", bbox_to_anchor=(0.97, 0.95))
    return figure


def direction_figure(result: DipoleResult) -> Figure:
    """The posterior of the direction, on the Galactic sky."""
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"projection": "mollweide"})

    x, y = np.meshgrid(np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181))
    density = _direction_density(np.concatenate(result.vector), lon=-x, lat=y)
    # Pale, so that the longitudes' labels can be read through it.
    axes.contourf(x, y, density, credible_levels(density, np.cos(y)), colors=FILLS, alpha=0.55)
    axes.plot(*projected(*to_galactic(result.mean_vector)), "o", color="k", label="the mean vector")
    if result.quadratic:
        place = projected(*to_galactic(result.quadratic.vector))
        axes.plot(*place, "X", color="C1", label="quadratic estimate")

    label_sky(axes)
    title = "The direction of v: 68% and 95% regions"
    if not result.amplitude_estimate.is_detection:
        title += "\nNo modulation is found"
    axes.set_title(title)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def amplitude_figure(result: DipoleResult) -> Figure:
    """The posterior of the vector's length, at the pivot and at each multipole."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_length(left, result)
    _draw_length_by_multipole(right, result)
    return figure


def _thinned(draws: Real) -> Real:
    return draws[:: max(len(draws) // MOST_DRAWS, 1)]


def _draw_contours(
    axes: Axes, xs: Real, ys: Real, x_span: tuple[float, float], y_span: tuple[float, float]
) -> None:
    x, y = np.meshgrid(np.linspace(*x_span, CONTOUR_POINTS), np.linspace(*y_span, CONTOUR_POINTS))
    smoothed = scipy.stats.gaussian_kde([_thinned(xs), _thinned(ys)])
    density = smoothed([x.ravel(), y.ravel()]).reshape(x.shape)
    axes.contourf(x, y, density, credible_levels(density), colors=FILLS)


def _draw_histogram(axes: Axes, draws: Real, label: str) -> float:
    """Returns its height."""
    heights = axes.hist(draws, bins=HISTOGRAM_BINS, density=True, color=FILLS[0], label=label)[0]
    return float(np.max(heights))


def _draw_marginal(
    axes: Axes, result: DipoleResult, name: str, draws: Real, span: tuple[float, float]
) -> None:
    height = _draw_histogram(axes, draws, "posterior")
    axes.set(yticks=[], ylim=(0, 1.3 * height))

    settings = result.settings
    values = np.linspace(*span, CURVE_POINTS)
    label = "prior" if settings.prior == "ball" else "with no signal"
    if name == INDEX:
        axes.plot(values, _index_density(settings, values), "--", color="C3", label=label)
        axes.set_title(words.index_statement(constraints.index(result), name), fontsize=TITLE_SIZE)
        return
    if settings.prior == "ball":
        density = VectorPrior(settings).component_density(values)
        axes.plot(values, density, "--", color="C3", label=label)
    if result.amplitude_estimate.kind == "measured":
        axes.set_title(f"{name} = {draws.mean():.3f} ± {draws.std():.3f}", fontsize=TITLE_SIZE)


def _index_density(settings: DipoleSettings, alphas: Real) -> Real:
    """The prior of α. With a flat prior on v, it is the posterior on a sky with no signal."""
    density = np.ones(alphas.size)
    if settings.prior == "flat":
        modes = 2 * np.arange(settings.lmax + 2) + 1
        density = (settings.shape(alphas) ** 2 @ modes) ** -1.5
    return density / np.trapezoid(density, alphas)


def _direction_density(vectors: Real, *, lon: Real, lat: Real) -> Real:
    """On a grid of radians, by a von Mises–Fisher kernel as wide as Scott's rule would have it."""
    directions = _thinned(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    spread = 1 - np.linalg.norm(directions.mean(axis=0)) + 1e-6
    concentration = len(directions) ** (1 / 3) / spread

    rows = []
    for row_lon, row_lat in zip(lon, lat, strict=True):
        cosines = healpy.ang2vec(np.pi / 2 - row_lat, row_lon) @ directions.T
        rows.append(np.exp(concentration * (cosines - 1)).sum(axis=1))
    return np.array(rows)


def _draw_length(axes: Axes, result: DipoleResult) -> None:
    settings = result.settings
    lengths = result.amplitude.ravel()
    values = np.linspace(0, 1.15 * lengths.max(), CURVE_POINTS)
    height = _draw_histogram(axes, lengths, "posterior of |v|")
    prior = VectorPrior(settings).amplitude_density(values)
    axes.plot(values, prior, ":", color="k", label="prior")

    estimate = result.amplitude_estimate
    if estimate.value is not None:
        centre = float(np.linalg.norm(result.mean_vector))
        forecast = derived.amplitude_density(values, centre, result.null_sd)
        isotropic = derived.amplitude_density(values, 0.0, result.null_sd)
        axes.plot(values, forecast, color="C0", label="forecast about the mean")
        axes.plot(values, isotropic, "--", color="C3", label="quadratic estimate, isotropic skies")
        axes.axvline(estimate.value, ymax=0.7, color="k", clip_on=False, label="the estimate A")

    at_pivot = f" at ℓ = {settings.pivot:g}" if settings.model == "power_law" else ""
    axes.set(xlabel=f"length |v|{at_pivot} (dimensionless)", xlim=values[[0, -1]])
    axes.set(ylabel="probability density", ylim=(0, 1.7 * height))
    axes.set_title(words.amplitude_statement(result).replace("(l=", "(ℓ = "), fontsize=TITLE_SIZE)
    axes.legend(ncols=2, loc="upper center", fontsize=9)


def _draw_length_by_multipole(axes: Axes, result: DipoleResult) -> None:
    ell = np.arange(result.settings.lmin, result.settings.lmax + 1)
    curves = result.amplitudes_by_multipole[..., ell]
    for colour, tail, label in zip(FILLS, (0.025, 0.16), ("95%", "68%"), strict=True):
        low, high = np.quantile(curves, [tail, 1 - tail], axis=(0, 1))
        axes.fill_between(ell, low, high, color=colour, label=label)
    axes.plot(ell, np.median(curves, axis=(0, 1)), color="k", label="median")

    if result.amplitude_estimate.kind != "measured":
        axes.set_title("These bands depend on the prior", fontsize=TITLE_SIZE)
    elif not result.amplitude_estimate.is_detection:
        axes.set_title("Noise alone keeps a length above zero", fontsize=TITLE_SIZE)
    if ell[0] == 2 or ell[-1] >= LOGARITHMIC_SPAN * ell[0]:
        logarithmic_x(axes, "multipole ℓ")
    else:
        axes.set_xlabel("multipole ℓ")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlim=ell[[0, -1]], ylim=(0, 1.25 * axes.get_ylim()[1]))
    axes.set_ylabel("amplitude |v| f(ℓ) (dimensionless)")
    axes.legend(ncols=3, loc="upper right")
