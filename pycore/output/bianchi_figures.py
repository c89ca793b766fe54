"""Figures of the Bianchi analysis, after McEwen et al. 2013."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from pycore.bianchi import BianchiResult, FamilyResult, Priors, pattern_map
from pycore.output.bianchi_files import LABELS, prior_range
from pycore.output.sky_plot import draw_map
from pycore.sky.observation import Observation

COLUMNS, BINS = 4, 40
COLOURS = {"left": "C0", "right": "C3", "none": "0.5"}
UNITS = {"a_s": (1e-9, r" / $10^{-9}$"), "vorticity": (1e-10, r" / $10^{-10}$")}


def figures(observation: Observation, result: BianchiResult) -> Iterator[tuple[str, Figure]]:
    for name, family in result.models.items():
        yield f"bianchi_{name}_posteriors", posterior_figure(name, family, result.settings.priors)
        yield f"bianchi_{name}_maps", map_figure(observation, family, result.settings.lmax)


def posterior_figure(title: str, family: FamilyResult, priors: Priors) -> Figure:
    posteriors = {f"{hand}": found.posterior for hand, found in family.patterns.items()}
    first = next(iter(posteriors.values()))
    posteriors["none"] = family.without_pattern
    rows = len(first.samples) // COLUMNS + 1
    figure = Figure(figsize=(2.6 * COLUMNS, 2 * rows + 0.4))
    margins = {"left": 0.03, "right": 0.97, "bottom": 0.28 / rows, "top": 1 - 0.2 / rows, "hspace": 0.45}
    grid, handles = figure.add_gridspec(rows, COLUMNS, **margins), {}
    for place, name in enumerate(first.samples):
        axes, (unit, suffix) = figure.add_subplot(grid[place]), UNITS.get(name, (1, ""))
        shown = {hand: each for hand, each in posteriors.items() if name in each.samples}
        ends = np.ravel([[each.quantile(name, 1e-3), each.quantile(name, 1 - 1e-3)] for each in shown.values()])
        span = np.clip(ends.min() + np.ptp(ends) * np.array([-0.1, 1.1]), *prior_range(first, priors, name))
        for hand, each in shown.items():
            density, edges = np.histogram(each.samples[name], BINS, tuple(span), weights=each.weights)
            handles[hand] = axes.stairs(density, edges / unit, color=COLOURS[hand])
        axes.set(xlabel=f"${LABELS[name]}${suffix}{' [deg]' * name.endswith('deg')}", xlim=span / unit, yticks=[])
        axes.locator_params(axis="x", nbins=3)
    labels = ["no pattern" if hand == "none" else f"{hand}-handed" for hand in handles]
    figure.legend(handles.values(), labels, loc="lower right", frameon=False, borderaxespad=3)
    figure.suptitle(title.replace("_", " "))
    return figure


def map_figure(observation: Observation, family: FamilyResult, lmax: int) -> Figure:
    figure = Figure(figsize=(11, 3.1 * len(family.patterns)))
    spacing = {"left": 0.05, "right": 0.98, "bottom": 0.03, "top": 0.92, "wspace": 0.1}
    grid = figure.subplots(
        len(family.patterns), 2, squeeze=False, subplot_kw={"projection": "mollweide"}, gridspec_kw=spacing
    )
    for (left, right), (hand, found) in zip(grid, family.patterns.items(), strict=True):
        pattern = pattern_map(observation, found.best_fit, lmax)
        draw_map(left, pattern, observation.frame, columns=240)
        draw_map(right, np.where(observation.mask, observation.data - pattern, np.nan), observation.frame, columns=400)
        left.set_title(f"The best {hand}-handed fit; ln B = {found.ln_bayes_factor:+.2f}")
        right.set_title("The map less that fit")
    return figure
