"""The output folder. Nothing in it is replaced unasked, and no file is ever seen half written."""

import json
import os
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from pycore.errors import InputError
from pycore.output import source_figures, source_tables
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
    sources: Mapping[str, ModelResult],
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
) -> None:
    """Write the summary, catalogue and figures. `settings` is recorded as given. Under MPI every rank calls it."""
    ranks.on_root(lambda: _write(Path(folder), observation, sources, settings, force))


def _write(
    folder: Path,
    observation: Observation,
    sources: Mapping[str, ModelResult],
    settings: Mapping[str, Any] | None,
    force: bool,
) -> None:
    check_folder(folder, force=force)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as scratch:
            staging = Path(scratch)
            source_tables.catalogue(sources).write(staging / "sources.ecsv", format="ascii.ecsv", delimiter=",")
            for name, figure in source_figures.figures(observation, sources):
                figure.savefig(staging / f"{name}.png", dpi=130)
            files = sorted(path.name for path in staging.iterdir())
            summary = {
                "format_version": FORMAT_VERSION,
                "pycore_version": metadata.version("pycore-cmb"),
                "sky": {"nside": observation.nside, "f_sky": observation.f_sky, "frame": observation.frame},
                "sources": source_tables.summarise(sources),
                "settings": settings,
                "files": files,
            }
            (staging / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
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
