"""How a calibration is shown. In the report, each analysis' section holds its own statistics."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pycore.analyses import ANALYSES
from pycore.calibration.report import figures, tables
from pycore.calibration.results import CalibrationResult
from pycore.calibration.settings import CalibrationSettings
from pycore.contract import Presentation
from pycore.output.table_files import write_table
from pycore.sky.observation import Observation

TABLE = "calibration.ecsv"
SCAN_TABLE = "calibration_scans.ecsv"


def figure_files(settings: CalibrationSettings, analyses: Iterable[str]) -> Iterator[str]:
    """The figures that a calibration of these analyses may write."""
    for name in analyses:
        if (part := ANALYSES[name].calibration) is None:
            continue
        yield f"calibration_{name}_null.png"
        if settings.inject and part.injection_limits:
            yield f"calibration_{name}_recovery.png"


def _write_files(result: CalibrationResult, observation: Observation, folder: Path) -> None:
    write_table(folder / TABLE, tables.null_table(result))
    if result.scans:
        write_table(folder / SCAN_TABLE, tables.scan_table(result))


PRESENTATION = Presentation(
    result=CalibrationResult,
    findings=lambda result: (),
    summarise=tables.summarise,
    describe=tables.describe,
    figures=lambda result, observation: figures.figures(result),
    write_files=_write_files,
    file_names=lambda settings: [TABLE],
    section=Path(__file__).with_name("section.html"),
)
