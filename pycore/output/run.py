"""A run: one sky, and the results of the analyses on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pycore.analyses import ANALYSES
from pycore.calibration.report.figures import null_figure_name
from pycore.calibration.report.presentation import PRESENTATION, analysis_files
from pycore.calibration.results import CALIBRATION
from pycore.contract import Finding, Presentation, Result
from pycore.contract.result import Drawing, figure_of
from pycore.inputs.config import Config
from pycore.output import sky_figures
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import Observation

RESULTS = "results.npz"
REPORT = "report.html"
PRESENTATIONS: dict[str, Presentation] = {
    **{name: analysis.presentation for name, analysis in ANALYSES.items()},
    CALIBRATION: PRESENTATION,
}
"""For every kind of result that a run can hold, by name."""


@dataclass(frozen=True, repr=False)
class Run:
    """A sky and its results, as `open_run` gives them. `print` shows the command's short tables.

    Each result is also an attribute, such as `run.dipole` or `run.calibration`, which is None if
    that analysis did not run. ``Run(sky).figures()`` shows a sky that has not been analysed yet.

    Attributes
    ----------
    observation : Observation
        The sky as it was analysed, at up to Nside 512.
    results : dict of Result
        What each analysis and the calibration returned, by name.
    summary : dict
        The content of summary.json.
    folder : Path or None
        Where it was opened from.
    """

    observation: Observation
    results: Mapping[str, Result] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in PRESENTATIONS:
            raise AttributeError(
                f"a Run has no {name!r}; its results are {', '.join(PRESENTATIONS)}"
            )
        return self.results.get(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *PRESENTATIONS]

    def __repr__(self) -> str:
        parts = [self.observation, self.observation.subtracted, *self.results.values()]
        return "\n\n".join(repr(part) for part in parts if part is not None)

    @property
    def findings(self) -> list[Finding]:
        """The outcome of every test."""
        return [finding for result in self.results.values() for finding in result.findings]

    def figures(self) -> dict[str, Figure]:
        """Every matplotlib figure, by the name of its file. They may be restyled and saved."""
        return {name: figure_of(drawing) for _, name, drawing in owned_drawings(self)}


def owned_drawings(run: Run) -> Iterator[tuple[str, str, Drawing]]:
    """For each figure: the name of its result or "sky", its own name, and what makes it."""
    seen = degrade(run.observation, FINEST_NSIDE)
    for name, drawing in sky_figures.figures(seen):
        yield "sky", name, drawing
    # An analysis with null skies of its own has drawn their distributions already.
    repeated = {null_figure_name(each.key) for each in run.findings if each.surprise}
    for owner, result in run.results.items():
        for name, drawing in result.presentation.figures(result, seen):
            if name not in repeated:
                yield owner, name, drawing


def planned_files(config: Config) -> set[str]:
    """The files that a config's run may write, so that one in the way is found before any work."""
    names = {REPORT, RESULTS, *sky_figures.FILES}
    for name, section in config.sections.items():
        names.update(PRESENTATIONS[name].file_names(section))
    if config.calibrate is not None:
        names.update(PRESENTATION.file_names(config.calibrate))
        names.update(analysis_files(config.calibrate, config.sections))
    return names
