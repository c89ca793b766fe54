"""How a calibration is shown. In the report, each analysis' section holds its own statistics."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pycore.analyses import ANALYSES
from pycore.calibration.report import figures, tables
from pycore.calibration.report.compared import compared
from pycore.calibration.results import CalibrationResult
from pycore.calibration.settings import CalibrationSettings
from pycore.contract import Presentation, Settings
from pycore.output.table_files import write_table
from pycore.significance.shown import scan_table
from pycore.sky.observation import Observation

TABLE = "calibration.ecsv"
SCAN_TABLE = "calibration_scans.ecsv"


def analysis_files(
    settings: CalibrationSettings, sections: Mapping[str, Settings]
) -> Iterator[str]:
    """The files that a calibration may write for the analyses of these sections."""
    for name, section in sections.items():
        if (part := ANALYSES[name].calibration) is None:
            continue
        yield f"{figures.null_figure_name(name)}.png"
        if settings.inject and part.injection_limits:
            yield f"calibration_{name}_recovery.png"
        if part.has_scan(section):
            yield from (f"calibration_{name}_scan.png", SCAN_TABLE)


def _write_files(result: CalibrationResult, observation: Observation, folder: Path) -> None:
    write_table(folder / TABLE, tables.null_table(result))
    if result.scans:
        write_table(folder / SCAN_TABLE, scan_table(result.scans))


PRESENTATION = Presentation(
    result=CalibrationResult,
    findings=lambda result: (),
    summarise=tables.summarise,
    describe=tables.describe,
    figures=lambda result, observation: figures.figures(result),
    compared=compared,
    write_files=_write_files,
    file_names=lambda settings: [TABLE],
    section=Path(__file__).with_name("section.html"),
)
