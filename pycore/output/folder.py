"""The output folder. Nothing in it is replaced unasked, and no file is ever seen half written."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from astropy.table import Table
from matplotlib.figure import Figure

from pycore.bianchi import BianchiResult
from pycore.dipole import DipoleResult
from pycore.errors import InputError
from pycore.output import (
    bianchi_figures,
    bianchi_files,
    bianchi_tables,
    dipole_chains,
    dipole_figures,
    dipole_tables,
    source_figures,
    source_tables,
)
from pycore.runtime import ranks
from pycore.sky.observation import Observation
from pycore.sources.results import ModelResult

FORMAT_VERSION = 1
SUMMARY = "summary.json"


def check_folder(folder: Path, *, force: bool) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"the output cannot be written: {existing} is not a writable folder")
    if existing == folder and not force and any(folder.iterdir()):
        raise InputError(f"the output folder {folder} is not empty: choose another, or pass --force to replace results")


def write_results(
    folder: str | Path,
    observation: Observation,
    *,
    sources: Mapping[str, ModelResult] | None = None,
    dipole: DipoleResult | None = None,
    bianchi: BianchiResult | None = None,
    settings: Mapping[str, Any] | None = None,
    failures: Mapping[str, str] | None = None,
    force: bool = False,
) -> None:
    """Write the summary, tables, chains and figures. Every MPI rank calls it.

    `settings`, and the `failures` of analyses that gave no result, are recorded as given.
    """

    def fill(staging: Path) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "pycore_version": metadata.version("pycore-cmb"),
            "sky": {"nside": observation.nside, "f_sky": observation.f_sky, "frame": observation.frame},
        }
        if sources is not None:
            summary["sources"] = source_tables.summarise(sources)
            _save_table(staging / "sources.ecsv", source_tables.catalogue(sources))
            _save_figures(staging, source_figures.figures(observation, sources))
        if dipole is not None:
            summary["dipole"] = dipole_tables.summarise(dipole)
            _save_table(staging / "dipole.ecsv", dipole_tables.by_multipole(dipole))
            dipole_chains.write_chains(staging, dipole, format_version=FORMAT_VERSION)
            _save_figures(staging, dipole_figures.figures(dipole))
        if bianchi is not None:
            summary["bianchi"] = bianchi_tables.summarise(bianchi)
            _save_table(staging / "bianchi.ecsv", bianchi_tables.model_table(bianchi))
            bianchi_files.write_files(staging, observation, bianchi)
            _save_figures(staging, bianchi_figures.figures(observation, bianchi))
        return summary | {"failures": failures or {}, "settings": settings}

    ranks.on_root(lambda: _replace_results(Path(folder), fill, force))


def _save_table(path: Path, table: Table) -> None:
    table.write(path, format="ascii.ecsv", delimiter=",")


def _save_figures(folder: Path, figures: Iterable[tuple[str, Figure]]) -> None:
    for name, figure in figures:
        figure.savefig(folder / f"{name}.png", dpi=130)


def _replace_results(folder: Path, fill: Callable[[Path], dict[str, Any]], force: bool) -> None:
    """`fill` writes files into an empty folder, and returns the summary."""
    check_folder(folder, force=force)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as scratch:
            staging = Path(scratch)
            summary = fill(staging)
            files = sorted(path.name for path in staging.iterdir())
            (staging / SUMMARY).write_text(json.dumps(summary | {"files": files}, indent=2, allow_nan=False) + "\n")
            for stale in _earlier_files(folder) - set(files):
                (folder / stale).unlink()
            for name in *files, SUMMARY:  # the summary last: it marks a finished run
                (staging / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"the output cannot be written to {folder}: {error.strerror or error}") from None


def _earlier_files(folder: Path) -> set[str]:
    """The files in the folder that an earlier run's summary lists as its own."""
    try:
        return set(json.loads((folder / SUMMARY).read_bytes())["files"]) & {path.name for path in folder.iterdir()}
    except (OSError, ValueError, KeyError, TypeError):
        return set()
