"""How the classic anomalies are shown."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pycore.anomalies.report import screen, tables, words
from pycore.anomalies.report.compared import compared
from pycore.anomalies.report.curve_figures import CURVES, curves_figure, scans_figure
from pycore.anomalies.report.null_figure import null_figure
from pycore.anomalies.report.sky_figure import ON_THE_SKY, sky_figure
from pycore.anomalies.results import AnomalyResult
from pycore.anomalies.settings import ANOMALIES, AnomalySettings
from pycore.contract import Citation, Finding, Presentation, Surprise
from pycore.contract.result import Drawing
from pycore.output.table_files import write_table
from pycore.sky.observation import Observation

TABLE = "anomalies.ecsv"
SCAN_TABLE = "anomalies_scans.ecsv"
EXPLANATION_TABLE = "anomalies_explanations.ecsv"
FIGURES = {
    "anomalies_null": null_figure,
    "anomalies_curves": curves_figure,
    "anomalies_sky": sky_figure,
    "anomalies_scans": scans_figure,
}
CITATIONS = (
    Citation("Herold et al. 2025", "2509.03720", "the definitions of the classic statistics"),
    Citation("Copi, Huterer and Starkman 2004", "astro-ph/0310511", "the multipole vectors"),
    Citation("Akrami et al. 2014", "1402.0870", "the local variance"),
    Citation("Jones et al. 2023", "2310.12859", "the count of skies that beat the map in a set"),
)


def _findings(result: AnomalyResult) -> Iterator[Finding]:
    surprise = Surprise(
        result.joint_with_scans or result.joint,
        result.scanned_skies or result.skies,
        are_supplied=result.simulations is not None,
        sentences=words.opening(result),
    )
    yield Finding(
        anomaly=words.subject(result),
        key=ANOMALIES,
        scope=words.scope(result),
        caveats=words.caveats(result),
        surprise=surprise,
    )


def _figures(result: AnomalyResult, observation: Observation) -> Iterator[tuple[str, Drawing]]:
    is_drawn = {
        "anomalies_null": True,
        "anomalies_curves": any(key in result.details for key in CURVES),
        "anomalies_sky": any(key in result.details for key in ON_THE_SKY),
        "anomalies_scans": any(each.scan for each in result.statistics.values()),
    }
    for name, make in FIGURES.items():
        if is_drawn[name]:
            yield name, partial(make, result)


def _write_files(result: AnomalyResult, observation: Observation, folder: Path) -> None:
    write_table(folder / TABLE, tables.by_statistic(result))
    if scans := {name: each.scan for name, each in result.statistics.items() if each.scan}:
        write_table(folder / SCAN_TABLE, tables.by_cut(scans))
    if result.explanations.tried:
        write_table(folder / EXPLANATION_TABLE, tables.by_explanation(result.explanations))


def _file_names(settings: AnomalySettings) -> Iterator[str]:
    yield from (TABLE, SCAN_TABLE, EXPLANATION_TABLE)
    yield from (f"{name}.png" for name in FIGURES)


PRESENTATION = Presentation(
    result=AnomalyResult,
    findings=_findings,
    summarise=tables.summarise,
    describe=screen.describe,
    figures=_figures,
    section=Path(__file__).with_name("section.html"),
    write_files=_write_files,
    file_names=_file_names,
    compared=compared,
    citations=CITATIONS,
)
