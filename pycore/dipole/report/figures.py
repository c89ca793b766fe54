"""Figures of the dipole analysis, after Shaikh et al. 2019."""

from collections.abc import Iterator

import healpy
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from pycore.arrays import Real
from pycore.dipole import DipoleResult, constraints
from pycore.dipole.model import derived
from pycore.dipole.model.modulation import ball_radius, shape
from pycore.dipole.report import words
from pycore.dipole.report.tables import BAND, sampled_columns
from pycore.output.drawing import FILLS, credible_levels, logarithmic_x
from pycore.output.sky_plot import label_sky, projected
from pycore.sky.geometry import to_galactic

LABELS = {"v_x": "$v_x$", "v_y": "$v_y$", "v_z": "$v_z$", "alpha": "α"}
MOST_POINTS = 2000


def figures(result: DipoleResult) -> Iterator[tuple[str, Figure]]:
    makers = {"corner": corner_figure, "direction": direction_figure, "amplitude": amplitude_figure}
    makers = makers if result.settings.dimensions else {}
    if result.settings.spectrum == "sampled":
        makers["spectrum"] = spectrum_figure
    for name, make in makers.items():
        figure = make(result)
        if result.shortfalls:
            figure.suptitle("NOT CONVERGED", color="C3", fontweight="bold")
        yield f"dipole_{name}", figure


def _thinned(draws: Real) -> Real:
    return draws[:: max(len(draws) // MOST_POINTS, 1)]


def prior_density(result: DipoleResult, name: str, values: Real) -> Real | None:
    """With a flat prior on v, what is shown for α is its posterior on a sky with no signal."""
    settings = result.settings
    if name == "alpha":
        weights = shape(settings.lmax, settings.pivot, values) ** 2 @ (
            2 * np.arange(settings.lmax + 2) + 1
        )
        density = weights ** (-1.5 * (settings.prior == "flat"))
        return density / np.trapezoid(density, values)
    if settings.prior == "flat":
        return None
    radii = ball_radius(settings.pivot, np.linspace(*settings.indices, 400)[:, None])
    return np.mean(0.75 * np.maximum(1 - (values / radii) ** 2, 0) / radii, axis=0)


def corner_figure(result: DipoleResult) -> Figure:
    columns = {
        name: draws.ravel() for name, draws in sampled_columns(result).items() if name in LABELS
    }
    spans = {
        name: (draws.min() - draws.std() / 2, draws.max() + draws.std() / 2)
        for name, draws in columns.items()
    }
    spans = {
        name: result.settings.alpha_range if name == "alpha" else span
        for name, span in spans.items()
    }
    figure = Figure(figsize=(2.2 * len(columns) + 0.6,) * 2, layout="constrained")
    grid = figure.subplots(len(columns), len(columns), sharex="col")
    for row, first in enumerate(columns):
        for column, second in enumerate(columns):
            axes = grid[row, column]
            if column > row:
                axes.set_visible(False)
            elif column == row:
                _draw_marginal(axes, result, first, columns[first], spans[first])
            else:
                x, y = np.meshgrid(np.linspace(*spans[second], 70), np.linspace(*spans[first], 70))
                density = gaussian_kde(_thinned(np.c_[columns[second], columns[first]]).T)(
                    [x.ravel(), y.ravel()]
                )
                axes.contourf(
                    x, y, density.reshape(x.shape), credible_levels(density), colors=FILLS
                )
                axes.set_ylabel(LABELS[first] if column == 0 else "")
                axes.tick_params(labelleft=column == 0)
                if first != "alpha":
                    axes.plot(0, 0, "k+")
        grid[-1, row].set(xlabel=LABELS[first], xlim=spans[first])
    figure.legend(
        *grid[-1, -1].get_legend_handles_labels(), loc="upper right", bbox_to_anchor=(0.97, 0.95)
    )
    return figure


def _draw_marginal(
    axes: Axes, result: DipoleResult, name: str, draws: Real, span: tuple[float, float]
) -> None:
    heights = axes.hist(draws, bins=30, density=True, color=FILLS[0], label="posterior")[0]
    values = np.linspace(*span, 400)
    if (prior := prior_density(result, name, values)) is not None:
        axes.plot(
            values,
            prior,
            "--",
            color="C3",
            label="prior" if result.settings.prior == "ball" else "with no signal",
        )
    axes.set(yticks=[], ylim=(0, 1.3 * np.max(heights)))
    if name == "alpha":
        axes.set_title(words.statement(LABELS[name], constraints.index(result), 2), fontsize=10)
    elif constraints.amplitude(result).kind == "measured":
        axes.set_title(f"{LABELS[name]} = {draws.mean():.3f} ± {draws.std():.3f}", fontsize=10)


def direction_figure(result: DipoleResult) -> Figure:
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"projection": "mollweide"})
    vectors = np.concatenate(result.vector)
    directions = _thinned(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    # A von Mises–Fisher kernel, as wide as Scott's rule makes a Gaussian one.
    concentration = len(directions) ** (1 / 3) / (
        1 - np.linalg.norm(directions.mean(axis=0)) + 1e-6
    )
    x, y = np.meshgrid(np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181))
    rows = (healpy.ang2vec(np.pi / 2 - lat, -lon) for lon, lat in zip(x, y, strict=True))
    density = np.array(
        [np.exp(concentration * (row @ directions.T - 1)).sum(axis=1) for row in rows]
    )
    axes.contourf(x, y, density, credible_levels(density, np.cos(y)), colors=FILLS)
    axes.plot(
        *projected(*to_galactic(vectors.mean(axis=0))), "o", color="k", label="the mean vector"
    )
    if result.quadratic:
        axes.plot(
            *projected(*to_galactic(result.quadratic.vector)),
            "X",
            color="C1",
            label="quadratic estimate",
        )
    label_sky(axes)
    note = "" if constraints.amplitude(result).is_detection else "\nNo modulation is found"
    axes.set_title(f"The direction of v: 68% and 95% regions{note}")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def amplitude_figure(result: DipoleResult) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    settings, amplitudes = result.settings, result.amplitude.ravel()
    values, estimate = np.linspace(0, 1.15 * amplitudes.max(), 300), constraints.amplitude(result)
    heights = left.hist(
        amplitudes, bins=30, density=True, color=FILLS[0], label="posterior of |v|"
    )[0]
    left.plot(
        values, constraints.prior_amplitude_density(settings, values), ":", color="k", label="prior"
    )
    if estimate.value is not None:
        centre = float(np.linalg.norm(result.vector.mean(axis=(0, 1))))
        forecast, isotropic = (
            derived.amplitude_density(values, each, result.null_sd) for each in (centre, 0)
        )
        left.plot(values, forecast, color="C0", label="forecast about the mean")
        left.plot(values, isotropic, "--", color="C3", label="quadratic estimate, isotropic skies")
        left.axvline(estimate.value, color="k", clip_on=False, label="the estimate A")
    at_pivot = f" at ℓ = {settings.pivot:g}" if settings.model == "power_law" else ""
    left.set(
        xlabel=f"|v|{at_pivot}",
        ylabel="density",
        xlim=values[[0, -1]],
        ylim=(0, 1.7 * np.max(heights)),
    )
    left.set_title(words.amplitude_statement(result), fontsize=10)
    left.legend(ncols=2, loc="upper center", fontsize=9)

    ell, curves = np.arange(2, settings.lmax + 1), result.amplitudes_by_multipole[..., 2:-1]
    for colour, tail, label in zip(FILLS, (0.025, 0.16), ("95%", "68%"), strict=True):
        right.fill_between(
            ell, *np.quantile(curves, [tail, 1 - tail], axis=(0, 1)), color=colour, label=label
        )
    right.plot(ell, np.median(curves, axis=(0, 1)), color="k", label="median")
    logarithmic_x(right, "ℓ")
    if estimate.kind != "measured":
        right.set_title("These bands depend on the prior", fontsize=10)
    elif not estimate.is_detection:
        right.set_title("Noise alone keeps a length above zero", fontsize=10)
    right.set(ylabel="|v| f(ℓ)", xlim=ell[[0, -1]], ylim=(0, 1.25 * right.get_ylim()[1]))
    right.legend(ncols=3, loc="upper right")
    return figure


def spectrum_figure(result: DipoleResult) -> Figure:
    modulated = bool(result.settings.dimensions)
    figure = Figure(figsize=(9, 6.4 if modulated else 4.6), layout="constrained")
    panels = figure.subplots(
        1 + modulated, sharex=True, squeeze=False, height_ratios=[2.2, 1][: 1 + modulated]
    )[:, 0]
    ell = np.arange(2, result.settings.lmax + 1)
    _draw_spectrum(panels[0], result)
    if modulated:
        correction = derived.second_order_correction(
            result.spectrum, result.amplitudes_by_multipole
        )
        panels[1].plot(
            ell,
            np.median(correction, axis=(0, 1))[ell],
            color="C0",
            label="second-order correction Δ$_ℓ$",
        )
        panels[1].plot(ell, np.sqrt(2 / (2 * ell + 1)), "--", color="k", label="cosmic variance")
        panels[1].set(yscale="log", ylabel="share of C$_ℓ$")
        panels[1].legend()
    logarithmic_x(panels[-1], "ℓ")
    return figure


def _draw_spectrum(axes: Axes, result: DipoleResult) -> None:
    """A multipole of which the data give a limit shows only that, and one that they do not measure shows nothing."""
    assert result.spectrum_peaks is not None
    ell, kinds = map(np.array, zip(*constraints.spectrum_kinds(result).items(), strict=True))
    to_dl = ell * (ell + 1) / (2 * np.pi)
    lower, low, _, high, upper = (
        np.quantile(result.spectrum[..., ell], [0.05, *BAND, 0.95], axis=(0, 1)) * to_dl
    )
    given, peaks = result.fiducial_spectrum[ell] * to_dl, result.spectrum_peaks[ell] * to_dl
    measured, top = kinds == "measured", given.copy()
    axes.vlines(
        ell[measured],
        low[measured],
        high[measured],
        color=FILLS[0],
        linewidth=2,
        label="central 68%",
    )
    axes.plot(ell[measured], peaks[measured], ".", color="C0", label="posterior peak")
    top[measured] = high[measured]
    for kind, limits, marker in ("upper_limit", upper, "v"), ("lower_limit", lower, "^"):
        if (shown := kinds == kind).any():
            axes.plot(
                ell[shown], limits[shown], marker, color="C1", label=f"95% {kind.replace('_', ' ')}"
            )
            top[shown] = limits[shown]
    axes.plot(ell, given, color="k", label="given spectrum")
    axes.set(
        ylabel="ℓ(ℓ+1)C$_ℓ$/2π [µK²]",
        ylim=(0, 1.3 * np.maximum(top, given)[min(3, ell.size - 1) :].max()),
    )
    if (kinds == "unconstrained").any():
        axes.set_title("Multipoles with no mark are not measured", fontsize=10)
    axes.legend(ncols=5, loc="upper center", fontsize=9)
