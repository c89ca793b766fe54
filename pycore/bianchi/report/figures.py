"""Figures of the Bianchi analysis, after McEwen et al. 2013."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from pycore.bianchi import BianchiResult, FamilyResult, Posterior, Priors, constraints, pattern_map
from pycore.bianchi.report.files import LABELS
from pycore.bianchi.results import PERIODIC
from pycore.output.sky_plot import draw_map
from pycore.sky.observation import Observation

COLUMNS, BINS = 4, 40
COLOURS = {"left": "C0", "right": "C3", "none": "0.5"}
NOTES = {
    "prior": "nearly as wide as the prior",
    "piled_low": "piled on the prior's end",
    "piled_high": "piled on the prior's end",
}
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
    margins = {
        "left": 0.03,
        "right": 0.97,
        "bottom": 0.28 / rows,
        "top": 1 - 0.3 / rows,
        "hspace": 0.6,
    }
    grid = figure.add_gridspec(rows, COLUMNS, **margins)
    handles: dict[str, StepPatch] = {}
    for place, name in enumerate(first.samples):
        shown = {hand: each for hand, each in posteriors.items() if name in each.samples}
        handles |= _draw_parameter(figure.add_subplot(grid[place]), name, shown, priors)
    labels = ["no pattern" if hand == "none" else f"{hand}-handed" for hand in handles]
    figure.legend(list(handles.values()), labels, loc="lower right", frameon=False, borderaxespad=3)
    figure.suptitle(title.replace("_", " "))
    return figure


def _draw_parameter(
    axes: Axes, name: str, shown: dict[str, Posterior], priors: Priors
) -> dict[str, StepPatch]:
    """The model with the highest evidence sets the middle of an angle's axis, and the note above the panel."""
    unit, suffix = UNITS.get(name, (1, " [deg]" if name.endswith("deg") else ""))
    leading = max(shown.values(), key=lambda each: each.ln_evidence)
    centre, note = leading.mean(name), NOTES.get(constraints.constraint(leading, priors, name), "")
    limits = (
        (centre - 180, centre + 180)
        if name in PERIODIC
        else constraints.prior_range(leading, priors, name)
    )
    values = {hand: each.samples_around(name, centre) for hand, each in shown.items()}
    ends = np.ravel(
        [
            np.quantile(
                values[hand], [1e-3, 1 - 1e-3], weights=shown[hand].weights, method="inverted_cdf"
            )
            for hand in shown
        ]
    )
    # Seen up close, a pile on the prior's end would look like a sharp measurement.
    span = (
        np.array(limits)
        if note
        else np.clip(ends.min() + np.ptp(ends) * np.array([-0.1, 1.1]), *limits)
    )
    handles = {}
    for hand, each in shown.items():
        density, edges = np.histogram(values[hand], BINS, tuple(span), weights=each.weights)
        handles[hand] = axes.stairs(density, edges / unit, color=COLOURS[hand])
    axes.set(xlabel=f"${LABELS[name]}${suffix}", xlim=span / unit, yticks=[])
    axes.set_title(note, fontsize="small", pad=3)
    axes.locator_params(axis="x", nbins=3)
    if name in PERIODIC:
        axes.xaxis.set_major_formatter(lambda degrees, _: f"{degrees % 360:g}")
    return handles


def map_figure(observation: Observation, family: FamilyResult, lmax: int) -> Figure:
    figure = Figure(figsize=(11, 3.1 * len(family.patterns)))
    spacing = {"left": 0.05, "right": 0.98, "bottom": 0.03, "top": 0.92, "wspace": 0.1}
    grid = figure.subplots(
        len(family.patterns),
        2,
        squeeze=False,
        subplot_kw={"projection": "mollweide"},
        gridspec_kw=spacing,
    )
    for (left, right), (hand, found) in zip(grid, family.patterns.items(), strict=True):
        pattern = pattern_map(observation, found.best_fit, lmax)
        draw_map(left, pattern, observation.frame, columns=240)
        draw_map(
            right,
            np.where(observation.mask, observation.data - pattern, np.nan),
            observation.frame,
            columns=400,
        )
        left.set_title(f"The best {hand}-handed fit; ln B = {found.ln_bayes_factor:+.2f}")
        right.set_title("The map less that fit")
    return figure
