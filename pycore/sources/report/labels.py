"""The candidates' numbers on a Mollweide map, placed so that none covers another.

Positions are fractions of the axes, so they do not depend on the figure's layout or resolution.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from pycore.arrays import Flags, Real
from pycore.output.sky_plot import projected
from pycore.sources.report.words import is_favoured
from pycore.sources.results import Candidate

FONT_POINTS = 9
# The width and height that three digits of that font need, on a map 7 inches wide.
LABEL_BOX = np.array([0.04, 0.05])
# Each label bars an area of four boxes to the others, so this many always fit. More are shrunk.
MOST_AT_FULL_SIZE = 120
# The spots that a label may take, across and up.
SPOTS = (241, 121)
# A label keeps this fraction of its box clear of every centre, so that it hides no small source.
CLEARANCE = 0.7
# It goes up to so many heights of the map further, to be clear and within the map's rim.
DETOUR = 0.25
# The map's width and height, in heights.
ASPECT = np.array([2.0, 1.0])


def draw_numbers(axes: Axes, candidates: Mapping[int, Candidate]) -> None:
    """Write each candidate's number beside its centre, with a line that leads there."""
    if not candidates:
        return
    to_fractions = axes.transData + axes.transAxes.inverted()
    angles = [projected(each.lon_deg, each.lat_deg) for each in candidates.values()]
    centres = to_fractions.transform(angles)
    ticks = to_fractions.transform([(longitude, 0) for longitude in axes.get_xticks()])
    scale = min(1.0, np.sqrt(MOST_AT_FULL_SIZE / len(candidates)))
    box = scale * LABEL_BOX
    tick_labels = ticks + np.array([0, LABEL_BOX[1] / 2])  # they stand on the equator
    spots = _place(centres, box, obstacles=np.vstack([centres, tick_labels]))

    for (number, candidate), centre, spot in zip(candidates.items(), centres, spots, strict=True):
        axes.plot(
            *np.transpose([centre, spot]),
            transform=axes.transAxes,
            color="k",
            linewidth=0.5,
            marker=".",
            markersize=3,
            markevery=[0],
            clip_on=False,
            in_layout=False,
        )
        axes.text(
            spot[0],
            spot[1],
            str(number),
            transform=axes.transAxes,
            ha="center",
            va="center",
            fontsize=scale * FONT_POINTS,
            fontweight="bold" if is_favoured(candidate) else "normal",
            path_effects=[withStroke(linewidth=3 * scale, foreground="white")],
            in_layout=False,
        )


def _place(centres: Real, box: Real, obstacles: Real) -> Real:
    """[label, 2]: for each centre in turn, the nearest spot that no earlier label bars."""
    across, up = np.meshgrid(*(np.linspace(0, 1, count) for count in SPOTS))
    spots = np.column_stack([across.ravel(), up.ravel()])

    is_poor = np.linalg.norm(spots - 0.5, axis=1) > 0.5 - box.max() / 2  # past the rim
    for obstacle in obstacles:
        is_poor |= _within(spots, obstacle, CLEARANCE * box)
    penalties = np.where(is_poor, DETOUR, 0.0)

    chosen = []
    for centre in centres:
        distances = np.linalg.norm(ASPECT * (spots - centre), axis=1)
        spot = spots[np.argmin(distances + penalties)]
        penalties[_within(spots, spot, box)] = np.inf
        chosen.append(spot)
    return np.array(chosen)


def _within(spots: Real, point: Real, reach: Real) -> Flags:
    return np.asarray(np.all(np.abs(spots - point) < reach, axis=1))
