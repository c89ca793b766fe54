"""How the maps are saved and shown."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pycore.algebra.results import MapsResult
from pycore.algebra.settings import MapsSettings
from pycore.algebra.wiener import Draws
from pycore.contract import Presentation
from pycore.contract.result import Drawing
from pycore.output.sky_plot import draw_map
from pycore.runtime import ranks
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation

FIGURE = "maps"
WIENER_FILE = "wiener.fits"
PANEL_INCHES = (7.5, 3.9)


def _fits_names(settings: MapsSettings) -> list[str]:
    drawn = [f"realisation_{number:03d}.fits" for number in range(settings.realisations)]
    return [WIENER_FILE, *drawn]


def _write_files(result: MapsResult, observation: Observation, folder: Path) -> None:
    settings = result.settings
    with ranks.each_rank_alone():
        draws = Draws(degrade(observation, settings.nside), result.seed)
        fields = chain([result.wiener], draws.one_by_one(settings.realisations))
        for name, field in zip(_fits_names(settings), fields, strict=True):
            field.write(folder / name, beam=settings.beam)


def _summarise(result: MapsResult) -> dict[str, Any]:
    """docs/results.md explains each key."""
    return {
        "nside": result.wiener.nside,
        "lmax": result.wiener.lmax,
        "frame": result.wiener.frame,
        "beam": result.settings.beam,
        "realisations": result.settings.realisations,
    }


def contents(settings: MapsSettings) -> str:
    """What is made, in words."""
    count = settings.realisations
    drawn = f" and {count} constrained realisation{'s' * (count > 1)}" if count else ""
    return f"the Wiener filter{drawn}, {'with' if settings.beam else 'without'} the beam"


def _describe(result: MapsResult) -> str:
    field = result.wiener
    return f"Maps: {contents(result.settings)}; Nside {field.nside}, to l = {field.lmax}"


def _figures(result: MapsResult, observation: Observation) -> Iterator[tuple[str, Drawing]]:
    yield FIGURE, partial(_figure, result)


def _figure(result: MapsResult) -> Figure:
    panels = {"The Wiener filter": result.wiener}
    if result.first_realisation is not None:
        panels["The first constrained realisation"] = result.first_realisation

    width, height = PANEL_INCHES
    figure = Figure(figsize=(width, height * len(panels)), layout="constrained")
    for row, (title, field) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(len(panels), 1, row, projection="mollweide")
        draw_map(axes, field.map(beam=result.settings.beam), field.frame)
        axes.set_title(title)
    return figure


PRESENTATION = Presentation(
    result=MapsResult,
    findings=lambda result: (),
    summarise=_summarise,
    describe=_describe,
    figures=_figures,
    write_files=_write_files,
    file_names=lambda settings: [f"{FIGURE}.png", *_fits_names(settings)],
    section=Path(__file__).with_name("section.html"),
)
