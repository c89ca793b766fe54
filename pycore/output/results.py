"""A run's results: written to a folder, opened from one, and drawn."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from pydantic_core import to_json

from pycore.bianchi import BianchiResult
from pycore.calibration import CalibrationResult
from pycore.calibration.belonging import calibrated_keys
from pycore.dipole import DipoleResult
from pycore.errors import InputError, reading, writing
from pycore.output import (
    bianchi_figures,
    bianchi_files,
    bianchi_tables,
    calibration_figures,
    calibration_tables,
    dipole_chains,
    dipole_figures,
    dipole_tables,
    provenance,
    report,
    scope,
    sky_figures,
    sky_tables,
    source_figures,
    source_tables,
)
from pycore.output.folder import SUMMARY, Mode, OutputFolder, check_folder
from pycore.runtime import ranks, storage
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import Observation
from pycore.sky.screening import screen
from pycore.sources import ModelResult, SourceModel

RESULTS, REPORT = "results.npz", "report.html"
DPI = 130


@dataclass(frozen=True)
class Run:
    observation: Observation = field(repr=False)
    sources: Mapping[str, ModelResult] | None = None
    dipole: DipoleResult | None = None
    bianchi: BianchiResult | None = None
    calibration: CalibrationResult | None = None
    summary: dict[str, Any] = field(default_factory=dict, repr=False)


def write_results(
    folder: str | Path,
    observation: Observation,
    *,
    sources: Mapping[str, ModelResult] | None = None,
    dipole: DipoleResult | None = None,
    bianchi: BianchiResult | None = None,
    calibration: CalibrationResult | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
) -> None:
    """Write the report, summary, tables, chains and figures, with `settings` as JSON. Every MPI rank calls it."""
    if calibration and calibration.searched and calibration.searched.data_sha256 != observation.data_sha256:
        raise InputError("the calibration is of another map than the one to be written")
    mode: Mode = "force" if force else "new"
    plain = json.loads(to_json(settings, inf_nan_mode="strings", fallback=_list_or_text))

    def write() -> None:
        check_folder(Path(folder), mode)
        output = OutputFolder(Path(folder))
        try:
            check_folder(output.path, mode)
            publish(output, Run(observation, sources, dipole, bianchi, calibration, {"settings": plain}))
        finally:
            output.release()

    ranks.require_alike(observation=observation, folder=Path(folder), force=force)
    ranks.on_root(write)


def publish(output: OutputFolder, run: Run) -> None:
    """The run's own summary goes into the one that is written."""
    given = run.observation
    seen = degrade(screen(given).corrected or given, FINEST_NSIDE)

    def fill(staging: Path) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "format_version": storage.FORMAT_VERSION,
            "pycore_version": metadata.version("pycore-cmb"),
            "sky": sky_tables.summarise(given),
            **summarise_analyses(run),
        }
        if run.sources is not None:
            _save_table(staging / "sources.ecsv", source_tables.catalogue(run.sources))
        if run.dipole is not None:
            _save_table(staging / "dipole.ecsv", dipole_tables.by_multipole(run.dipole))
            dipole_chains.write_chains(staging, run.dipole, format_version=storage.FORMAT_VERSION)
        if run.bianchi is not None:
            _save_table(staging / "bianchi.ecsv", bianchi_tables.model_table(run.bianchi))
            bianchi_files.write_files(staging, seen, run.bianchi)
        if run.calibration is not None:
            _save_table(staging / "calibration.ecsv", calibration_tables.null_table(run.calibration))
        parts = {name: getattr(run, name) for name in ("sources", "dipole", "bianchi", "calibration")}
        storage.save(staging / RESULTS, {"observation": seen, **parts})
        summary |= {"failures": {}} | run.summary | {"versions": provenance.versions()}
        images = _images(replace(run, observation=seen))
        for name, image in images.items():
            (staging / f"{name}.png").write_bytes(image)
        (staging / REPORT).write_text(report.render(summary, images), encoding="utf-8")
        return summary

    output.publish(fill)


def open_run(folder: str | Path, models: Sequence[SourceModel] = ()) -> Run:
    """A finished run. Functions are not stored, so `models` hands back any source models of your own."""
    with reading(path := Path(folder) / SUMMARY, "the finished run's summary"):
        if not isinstance(summary := json.loads(path.read_bytes()), dict):
            raise InputError("it is not pycore's")
        storage.require_known_format(summary.get("format_version"))
    with reading(path := Path(folder) / RESULTS, "the results"):
        parts = storage.load(path)
    for model in models:
        if model.name not in (parts["sources"] or ()):
            raise InputError(f"the run in {folder} has no source model named {model.name!r}")
        parts["sources"][model.name] = replace(parts["sources"][model.name], model=model)
    return Run(**parts, summary=summary)


def draw_figures(run: Run, folder: str | Path, *, suffix: str = "png", dpi: float = DPI) -> None:
    """In any format that matplotlib writes. Figures of the same names are replaced."""
    with writing(Path(folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, figure in _figures(run):
            figure.savefig(Path(folder) / f"{name}.{suffix}", dpi=dpi)


def write_report(run: Run, path: str | Path) -> None:
    """The report of a run from `open_run`."""
    summary = run.summary
    if summary["format_version"] < storage.FORMAT_VERSION:  # it lacks keys that the report needs
        summary = summary | summarise_analyses(run)
    page = report.render(summary, _images(run))
    with writing(Path(path)), storage.replacing(Path(path)) as file:
        file.write(page.encode())


def summarise_analyses(run: Run) -> dict[str, Any]:
    summary: dict[str, Any] = {"tested": scope.tested(run.sources, run.dipole, run.bianchi, run.calibration)}
    if run.sources is not None:
        summary["sources"] = source_tables.summarise(run.sources)
    if run.dipole is not None:
        summary["dipole"] = dipole_tables.summarise(run.dipole)
    if run.bianchi is not None:
        summary["bianchi"] = bianchi_tables.summarise(run.bianchi)
    if run.calibration is not None:
        searched = run.calibration.searched
        calibrated = list(calibrated_keys(searched, run.sources, run.dipole, run.bianchi)) if searched else []
        summary["calibration"] = calibration_tables.summarise(run.calibration, calibrated)
    return summary


def _figures(run: Run) -> Iterator[tuple[str, Figure]]:
    yield from sky_figures.figures(run.observation)
    yield from source_figures.figures(run.observation, run.sources) if run.sources else ()
    yield from dipole_figures.figures(run.dipole) if run.dipole else ()
    yield from bianchi_figures.figures(run.observation, run.bianchi) if run.bianchi else ()
    yield from calibration_figures.figures(run.calibration) if run.calibration else ()


def _images(run: Run) -> dict[str, bytes]:
    images = {}
    for name, figure in _figures(run):
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=DPI)
        images[name] = buffer.getvalue()
    return images


def _list_or_text(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _save_table(path: Path, table: Table) -> None:
    table.write(path, format="ascii.ecsv", delimiter=",")
