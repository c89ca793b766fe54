"""How the modulation's result is shown."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from pycore.contract import Citation, Finding, Presentation
from pycore.contract.result import Drawing
from pycore.dipole.report import chains, modulation_figures, screen, tables, words
from pycore.dipole.report.compared import compared
from pycore.dipole.report.spectrum_figure import spectrum_figure
from pycore.dipole.results import DipoleResult
from pycore.dipole.scan import report as bands_report
from pycore.dipole.settings import DipoleSettings
from pycore.output.table_files import GETDIST_ENDINGS, write_table
from pycore.runtime.storage import FORMAT_VERSION
from pycore.sky.observation import Observation

TABLE = "dipole.ecsv"
MODULATION_FIGURES = {
    "dipole_corner": modulation_figures.corner_figure,
    "dipole_direction": modulation_figures.direction_figure,
    "dipole_amplitude": modulation_figures.amplitude_figure,
}
SPECTRUM_FIGURES = {"dipole_spectrum": spectrum_figure}


def _findings(result: DipoleResult) -> Iterator[Finding]:
    settings = result.settings
    reason = words.no_verdict_reason(result)
    yield Finding(
        anomaly="dipole modulation" if settings.dimensions else "the unmodulated spectrum",
        key="dipole",
        scope=words.scope(settings),
        ln_bayes_factor=None if reason else result.ln_bayes_factor,
        ln_bayes_factor_error=None if reason else result.ln_bayes_factor_error,
        no_verdict_reason=reason,
        caveats=words.caveats(result),
        question=settings.question,
    )


def _figures(result: DipoleResult, observation: Observation) -> Iterator[tuple[str, Drawing]]:
    makers: dict[str, Callable[[DipoleResult], Figure]] = {}
    if result.settings.dimensions:
        makers |= MODULATION_FIGURES
    if result.settings.spectrum == "sampled":
        makers |= SPECTRUM_FIGURES
    for name, make in makers.items():
        yield name, partial(_with_any_warning, make, result)
    if result.bands:
        yield bands_report.FIGURE, result.bands.figure


def _with_any_warning(make: Callable[[DipoleResult], Figure], result: DipoleResult) -> Figure:
    figure = make(result)
    if result.shortfalls:
        figure.suptitle("NOT CONVERGED", color="C3", fontweight="bold")
    return figure


def _write_files(result: DipoleResult, observation: Observation, folder: Path) -> None:
    write_table(folder / TABLE, tables.by_multipole(result))
    if result.bands:
        write_table(folder / bands_report.TABLE, result.bands.table())
    chains.write_chains(folder, result, format_version=FORMAT_VERSION)


def _file_names(settings: DipoleSettings) -> Iterator[str]:
    yield from (TABLE, "dipole.nc")
    yield from (f"dipole{ending}" for ending in GETDIST_ENDINGS)
    yield from (f"dipole_{chain + 1}.txt" for chain in range(settings.chains))
    yield from (f"{name}.png" for name in MODULATION_FIGURES | SPECTRUM_FIGURES)
    if settings.scan:
        yield from (bands_report.TABLE, f"{bands_report.FIGURE}.png")


PRESENTATION = Presentation(
    result=DipoleResult,
    findings=_findings,
    summarise=tables.summarise,
    describe=screen.describe,
    figures=_figures,
    write_files=_write_files,
    file_names=_file_names,
    section=Path(__file__).with_name("section.html"),
    compared=compared,
    citations=(Citation("Shaikh et al. 2019", "1902.10155", "the modulation and its priors"),),
)
