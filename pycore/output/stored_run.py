"""A run's results: written to a folder, opened from one, and drawn."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pydantic_core import to_json

from pycore.contract import Result
from pycore.errors import InputError, reading, writing
from pycore.output import provenance, report, sky_tables
from pycore.output.folder import (
    SUMMARY,
    Mode,
    OutputFolder,
    check_folder,
    is_comparison,
    require_no_comparison,
)
from pycore.output.images import DPI, draw_images
from pycore.output.run import PRESENTATIONS, REPORT, RESULTS, Run
from pycore.output.summary import summarise_results
from pycore.runtime import ranks, storage
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored, is_stored_as

# The part of results.npz that says what each result came from. No analysis can have this name.
STAMPS = "made from"


def write_results(
    folder: str | Path,
    observation: Observation,
    *,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
    **results: Any,
) -> None:
    """Write the report, summary.json, tables, chains and figures, as the command does.

    Under MPI every rank calls it, and rank 0 writes.

    Parameters
    ----------
    folder : str or Path
        It is made if need be. It must be empty, unless `force` is set.
    observation : Observation
        The sky that was analysed.
    settings : mapping, optional
        Anything of your own to record in the summary and the report.
    force : bool
        Replace an earlier run's results in the folder. No other file is touched.
    **results
        What each analysis returned, under its name, as in ``dipole=posterior``; and what
        `calibrate` returned, as `calibration`.

    Raises
    ------
    InputError
        If the folder cannot take them, or the calibration is of another map.
    """
    run = Run(observation, _as_results(results), {"settings": _as_json(settings)})
    if run.calibration and not is_stored_as(observation, run.calibration.data_sha256):
        raise InputError("the calibration is of another map than the one to be written")
    mode: Mode = "force" if force else "new"

    def write() -> None:
        require_no_comparison(Path(folder))
        check_folder(Path(folder), mode)
        output = OutputFolder(Path(folder))
        try:
            check_folder(output.path, mode)  # again, now that no other run can change it
            with ranks.each_rank_alone():  # the others need not hold the results
                publish(output, run, stamps={})
        finally:
            output.release()

    ranks.require_alike(observation=observation, folder=Path(folder), force=force)
    ranks.on_root(write)


def publish(output: OutputFolder | None, run: Run, stamps: Mapping[str, str]) -> None:
    """Write all the files. Every MPI rank calls it, and only rank 0 has an `output`.

    The run's own summary goes into the one that is written. `stamps` are for `finished_results`.
    """
    seen = as_stored(run.observation)
    summary: dict[str, Any] = {}

    def open_staging() -> Path:
        assert output is not None
        return clean_up.enter_context(output.staging())

    def write_numbers() -> None:
        summary.update(_summary(run))
        with writing(staging.parent):
            for result in run.results.values():
                result.presentation.write_files(result, seen, staging)
            storage.save(staging / RESULTS, {"observation": seen, STAMPS: stamps, **run.results})

    def finish() -> None:
        assert output is not None
        with writing(staging.parent):
            for image in images:
                (staging / f"{image.name}.png").write_bytes(image.png)
            (staging / REPORT).write_text(report.render(run, summary, images), encoding="utf-8")
        output.publish(staging, summary)

    with ExitStack() as clean_up:
        staging = ranks.on_root(open_staging)
        images = draw_images(replace(run, observation=seen), first_on_root=write_numbers)
        ranks.on_root(finish)


def finished_results(folder: Path, stamps: Mapping[str, str]) -> dict[str, Result]:
    """Those results in the folder that were published with these stamps, by name."""
    try:
        parts = storage.load(folder / RESULTS)
    except (OSError, ValueError):  # absent or damaged, they are computed again
        return {}
    earlier = parts.get(STAMPS, {})
    return _as_results({name: parts[name] for name in earlier if earlier[name] == stamps.get(name)})


def _summary(run: Run) -> dict[str, Any]:
    return {
        "format_version": storage.FORMAT_VERSION,
        "pycore_version": metadata.version(provenance.DISTRIBUTION),
        "sky": sky_tables.summarise(run.observation),
        **summarise_results(run),
        "failures": {},
        **run.summary,
        "versions": provenance.versions(),
    }


def open_run(folder: str | Path, models: Sequence[Any] = ()) -> Run:
    """Open a finished run, of this pycore or an earlier one. It executes nothing from the files.

    Parameters
    ----------
    folder : str or Path
        The run's output folder.
    models : sequence, optional
        Any source models of your own that the run used. Their functions are not stored, and
        drawing their figures needs them.

    Returns
    -------
    Run

    Raises
    ------
    InputError
        If the folder holds no finished run, or one of a later format.
    """
    summary_path = Path(folder) / SUMMARY
    with reading(summary_path, "the finished run's summary"):
        summary = json.loads(summary_path.read_bytes())
        if not isinstance(summary, dict):
            raise InputError("it is not pycore's")
        if is_comparison(summary):
            raise InputError("it compares several runs: open the folder of one of them")
        storage.require_known_format(summary.get("format_version"))
    results_path = Path(folder) / RESULTS
    with reading(results_path, "the results"):
        parts = storage.load(results_path)
        observation = parts.pop("observation")
        parts.pop(STAMPS, None)
        results = _as_results(parts, models)
    return Run(observation, results, summary, Path(folder).absolute())


def draw_figures(
    run: Run, folder: str | Path, *, suffix: str = "png", dpi: float = DPI
) -> dict[str, Figure]:
    """Save every figure of a run. `run.figures()` gives them without saving.

    Parameters
    ----------
    run : Run
        From `open_run`.
    folder : str or Path
        It is made if need be. Figures of the same names are replaced.
    suffix : str
        Any format that matplotlib writes, such as "pdf".
    dpi : float
        Dots per inch.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By the names of their files, without the suffix.
    """
    figures = run.figures()
    with writing(Path(folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(Path(folder) / f"{name}.{suffix}", dpi=dpi)
    return figures


def write_report(run: Run, path: str | Path) -> None:
    """Write a run's report again, as one HTML file.

    Parameters
    ----------
    run : Run
        From `open_run`.
    path : str or Path
        A file of this name is replaced.
    """
    summary = run.summary
    if summary["format_version"] < storage.FORMAT_VERSION:  # it lacks keys that the report needs
        summary = summary | summarise_results(run)
    with ranks.each_rank_alone():
        page = report.render(run, summary, draw_images(run))
    with writing(Path(path)), storage.replacing(Path(path)) as file:
        file.write(page.encode())


def _as_results(given: Mapping[str, Any], models: Sequence[Any] = ()) -> dict[str, Result]:
    """In the table's order, without those that are None."""
    if unknown := given.keys() - PRESENTATIONS.keys():
        raise InputError(f"{min(unknown)!r} is no result; the names are {', '.join(PRESENTATIONS)}")
    results = {}
    for name, presentation in PRESENTATIONS.items():
        if (result := given.get(name)) is None:
            continue
        if presentation.restore is not None:
            result = presentation.restore(result, models)
        if not isinstance(result, presentation.result):
            wanted = presentation.result.__name__
            raise InputError(f"{name} must be a {wanted}, not a {type(result).__name__}")
        results[name] = result
    if models and not any(result.presentation.restore for result in results.values()):
        raise InputError("models were given, but none of the run's analyses has any")
    return results


def _as_json(settings: Mapping[str, Any] | None) -> Any:
    def list_or_text(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)

    return json.loads(to_json(settings, inf_nan_mode="strings", fallback=list_or_text))
