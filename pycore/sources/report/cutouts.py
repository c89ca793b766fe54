"""Close views of the candidates that matter: the map, the fit and the residual."""

import healpy
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from pycore.arrays import Indices, Real
from pycore.output.sky_plot import MASK_GREY, SMALLEST_REACH_UK
from pycore.sky.appearance import without_dipole
from pycore.sky.cleaning import as_fitted
from pycore.sky.degrade import degrade
from pycore.sky.geometry import frame_rotation, from_galactic, offset
from pycore.sky.observation import Observation
from pycore.sky.template_fit import fit_templates
from pycore.sources.report.words import is_favoured, notable
from pycore.sources.resolutions import DETECTION_NSIDE
from pycore.sources.results import Candidate, ModelResult

PANELS = ("map", "fit", "residual")
# A view reaches so many footprints from its centre, and at least so many pixels.
REACH_IN_FOOTPRINTS = 1.7
LEAST_REACH_IN_PIXELS = 6
# A fine map is averaged, but keeps so many pixels across the source's size.
PIXELS_PER_SIZE = 4
IMAGE_POINTS = 200
MOST_TICKS = 4

# In inches. A fixed layout draws several times as fast as a fitted one.
WIDTH = 9.0
ROW_HEIGHT = 3.4
SIDE = 2.3
LEFT = 0.75
BOTTOM = 0.55
GAP = 0.12
BAR_WIDTH = 0.13
HEADING = 3.15


def cutouts_figure(observation: Observation, result: ModelResult) -> Figure:
    """A row for each of the `notable` candidates, with one colour scale."""
    candidates = notable(result)
    smallest_deg = min(candidate.size_deg for candidate in candidates.values())
    nside = _nside_for(smallest_deg)
    if observation.template_names:
        nside = max(nside, as_fitted(observation).nside)
    sky = degrade(observation, nside)

    figure = Figure(figsize=(WIDTH, ROW_HEIGHT * len(candidates)))
    for row, number in enumerate(reversed(candidates)):
        _draw_row(figure, row * ROW_HEIGHT, sky, result, number)
    return figure


def _nside_for(size_deg: float) -> int:
    wanted = PIXELS_PER_SIZE * np.degrees(healpy.nside2resol(1)) / size_deg
    return max(int(2 ** np.ceil(np.log2(wanted))), DETECTION_NSIDE)


def _draw_row(
    figure: Figure, base: float, sky: Observation, result: ModelResult, number: int
) -> None:
    """`base` is the row's height above the figure's foot, in inches."""
    candidate = result.candidates[number - 1]
    pixel_deg = np.degrees(healpy.nside2resol(sky.nside))
    footprint_deg = result.model.footprint_deg(candidate.size_deg)
    reach_deg = max(REACH_IN_FOOTPRINTS * footprint_deg, LEAST_REACH_IN_PIXELS * pixel_deg)
    # The corners then stop short of the antipode.
    reach_deg = min(reach_deg, 180 / np.sqrt(2))

    pixels = _pixels_about(sky, candidate, reach_deg)
    data = _as_analysed(sky)[pixels]
    fit = _as_analysed(sky.with_data(result.best_fit_map(sky, number)))[pixels]
    panels = np.array([data, fit, data - fit])
    scale = max(np.abs(panels).max(), SMALLEST_REACH_UK)
    panels[:, ~sky.mask[pixels]] = np.nan

    width, height = figure.get_size_inches()

    def axes_at(column: int, own_width: float) -> Axes:
        left = LEFT + column * (SIDE + GAP)
        bottom = base + BOTTOM
        return figure.add_axes((left / width, bottom / height, own_width / width, SIDE / height))

    for column, (title, values) in enumerate(zip(PANELS, panels, strict=True)):
        axes = axes_at(column, SIDE)
        image = _draw_panel(axes, values, scale, reach_deg, candidate.size_deg)
        axes.text(0.5, 1.02, title, transform=axes.transAxes, ha="center", va="bottom")
        if column:
            axes.set_yticks([])
        else:
            axes.set_ylabel("Galactic north (deg)")
    figure.colorbar(image, cax=axes_at(len(PANELS), BAR_WIDTH), label="ΔT (µK)")

    outcome = "favoured" if is_favoured(candidate) else "not favoured"
    heading = (
        f"{result.model.name} candidate {number}, at longitude {candidate.lon_deg:.1f}° and "
        f"latitude {candidate.lat_deg:.1f}°: ln ρ = {candidate.ln_evidence_ratio:+.1f}, {outcome}"
    )
    figure.text(0.5, (base + HEADING) / height, heading, ha="center", fontsize="large")


def _draw_panel(
    axes: Axes, values_uK: Real, scale_uK: float, reach_deg: float, size_deg: float
) -> AxesImage:
    image = axes.imshow(
        values_uK,
        cmap=colormaps["RdBu_r"].with_extremes(bad=MASK_GREY),
        vmin=-scale_uK,
        vmax=scale_uK,
        interpolation="nearest",
        origin="lower",
        extent=(reach_deg, -reach_deg, -reach_deg, reach_deg),
    )
    axes.add_artist(Circle((0, 0), size_deg, fill=False, linestyle="--", linewidth=0.8))
    axes.set_xlabel("Galactic east (deg)")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(MOST_TICKS, symmetric=True))
    return image


def _as_analysed(sky: Observation) -> Real:
    """The map in µK, less its fit of all the marginalised modes."""
    if sky.template_names:
        sky = sky.with_data(fit_templates(sky).cleaned)
    return without_dipole(sky)


def _pixels_about(sky: Observation, candidate: Candidate, reach_deg: float) -> Indices:
    """[row, column]: the pixels of an azimuthal equidistant view, with east to the left."""
    steps = np.radians(reach_deg) * ((2 * np.arange(IMAGE_POINTS) + 1) / IMAGE_POINTS - 1)
    east, north = np.meshgrid(-steps, steps)
    centre = from_galactic(candidate.lon_deg, candidate.lat_deg)
    galactic = offset(centre, np.hypot(east, north), np.arctan2(east, -north))
    directions = np.einsum("ij,rcj->irc", frame_rotation("galactic", sky.frame), galactic)
    return healpy.vec2pix(sky.nside, *directions)
