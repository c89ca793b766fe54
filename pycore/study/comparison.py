"""Finished runs side by side: on the screen, in a report, and as files."""

import base64
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from astropy.table import Table
from matplotlib.figure import Figure

from pycore.errors import InputError, writing
from pycore.output import provenance, report
from pycore.output.folder import (
    COMPARISON_FORMAT,
    OutputFolder,
    check_folder,
    is_comparison,
    read_summary,
)
from pycore.output.images import as_png
from pycore.output.manifest import CHECKPOINT
from pycore.output.run import REPORT, Run
from pycore.output.table_files import write_table
from pycore.output.text import wrapped
from pycore.runtime import ranks
from pycore.study import columns, figures, tables
from pycore.study.differences import differences
from pycore.study.entries import Entry, read_entry

FORMAT_VERSION = 1
TABLE = "comparison.ecsv"
HOW_TO_READ = (
    "Runs that look at one sky are not independent, so their agreement adds no significance: "
    "do not add their ln B or multiply their p-values. Each p-value allows only for its own run, "
    "so the smallest of several is not the p-value of the study."
)

Source = Run | str | Path


class Comparison:
    """Several runs side by side, as `compare` gives them. `print` shows the command's tables."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = list(entries)
        self._sections = columns.sections(entries)
        origins = {entry.name: entry.origin for entry in entries if entry.origin is not None}
        self._differences = differences(origins)

    def __repr__(self) -> str:
        paragraphs = [tables.section_lines(section, self.names) for section in self._sections]
        if self._differences:
            paragraphs.insert(0, tables.text_lines("What differs", self._differences, self.names))
        paragraphs.append(list(tables.sentence_lines(self._warnings())))
        paragraphs.append([wrapped(HOW_TO_READ, indent="")])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    @property
    def names(self) -> list[str]:
        """Those of the runs, in order."""
        return [entry.name for entry in self._entries]

    @property
    def table(self) -> Table:
        """The content of comparison.ecsv: a row for each quantity of each run."""
        return tables.number_table(self._sections)

    @property
    def summary(self) -> dict[str, Any]:
        """The content of the comparison's summary.json, with the runs' folders in full."""
        return self._summary(beside=None)

    def figures(self) -> dict[str, Figure]:
        """Every matplotlib figure, by the name of its file. They may be restyled and saved."""
        drawn = [figures.section_figures(section, self.names) for section in self._sections]
        return {name: figure for pairs in drawn for name, figure in pairs}

    def write(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the report, summary.json, the table and the figures, as the command does.

        Under MPI every rank calls it, and rank 0 writes.

        Parameters
        ----------
        folder : str or Path
            It is made if need be. It must be empty, unless `force` is set.
        force : bool
            Replace an earlier comparison in the folder. No other file is touched.

        Raises
        ------
        InputError
            If the folder cannot take them, or holds a run's own results.
        """
        path = Path(folder)

        def check() -> None:
            require_no_single_run(path)
            check_folder(path, "force" if force else "new", planned_files(columns.TITLES))

        def write() -> None:
            check()
            output = OutputFolder(path)
            try:
                check()  # again, now that no other run can change it
                publish(self, output)
            finally:
                output.release()

        ranks.require_alike(runs=self.names, folder=path, force=force)
        ranks.on_root(write)

    def _summary(self, beside: Path | None) -> dict[str, Any]:
        runs = {
            entry.name: {
                "folder": _path_text(entry.folder, beside),
                "failure": entry.failure,
                "sky": entry.sky,
                "tested": list(dict.fromkeys(filter(None, entry.scopes.values()))),
                "warnings": entry.warnings,
                "caveats": entry.caveats,
            }
            for entry in self._entries
        }
        return {
            COMPARISON_FORMAT: FORMAT_VERSION,
            "pycore_version": metadata.version(provenance.DISTRIBUTION),
            "runs": runs,
            "differences": self._differences,
            "results": {section.name: tables.summarise(section) for section in self._sections},
        }

    def _page(self, summary: Mapping[str, Any], images: Mapping[str, bytes]) -> str:
        runs = summary["runs"]
        folders = {name: run["folder"] for name, run in runs.items() if run["folder"]}
        page = report.environment().get_template("comparison.html")
        return page.render(
            summary=summary,
            how_to_read=HOW_TO_READ,
            links={name: quote(f"{folder}/{REPORT}") for name, folder in folders.items()},
            warnings=self._warnings(),
            caveats=_by_sentence({name: run["caveats"] for name, run in runs.items()}),
            scopes=_by_sentence({name: run["tested"] for name, run in runs.items()}),
            sections=self._sections,
            cell_text=columns.cell_text,
            figure_names=figures.figure_names,
            images={name: base64.b64encode(png).decode() for name, png in images.items()},
        )

    def _warnings(self) -> dict[str, list[str]]:
        sentences = {
            each.name: [f"It gave no result: {each.failure}"] if each.failure else each.warnings
            for each in self._entries
        }
        return _by_sentence(sentences)


def compare(runs: Mapping[str, Source] | Iterable[Source] | str | Path) -> Comparison:
    """Set finished runs side by side, as the command does with a config's variations.

    The runs may come from the command or from scripts, and from an earlier pycore.

    Parameters
    ----------
    runs : mapping, sequence or path
        Each run's output folder or its `Run`, by a name of your choice. In a sequence they take
        their folders' names. One path alone is the output folder of a config with variations.

    Returns
    -------
    Comparison
        Print it, take its `table`, or `write` its report.

    Raises
    ------
    InputError
        If there is no run, or a folder holds no finished one.

    Examples
    --------
    >>> comparison = pycore.compare({"SMICA": "out-smica", "NILC": "out-nilc"})
    >>> comparison.write("both")
    """
    if isinstance(runs, str | Path):
        return Comparison(list(_entries_of_study(Path(runs))))
    if not isinstance(runs, Iterable):
        runs = [runs]
    sources = list(runs.values() if isinstance(runs, Mapping) else runs)
    if not sources:
        raise InputError("there is no run to compare")
    for source in sources:
        if not isinstance(source, Source):
            raise InputError(f"compare takes folders or Runs, not a {type(source).__name__}")

    named = runs if isinstance(runs, Mapping) else _by_folder(sources)
    if len(set(map(str, named))) < len(named):
        raise InputError("two of the runs have the same name")
    return Comparison([read_entry(str(name), source) for name, source in named.items()])


def publish(comparison: Comparison, output: OutputFolder) -> None:
    """Write all the files. Only rank 0 calls it."""
    summary = comparison._summary(beside=output.path)
    images = {name: as_png(figure) for name, figure in comparison.figures().items()}
    with output.staging() as staging:
        with writing(output.path):
            write_table(staging / TABLE, comparison.table)
            for name, png in images.items():
                (staging / f"{name}.png").write_bytes(png)
            (staging / REPORT).write_text(comparison._page(summary, images), encoding="utf-8")
        output.publish(staging, summary)


def planned_files(results: Iterable[str]) -> list[str]:
    """The files that a comparison of these kinds of result may write."""
    images = [f"{name}.png" for result in results for name in figures.figure_names(result)]
    return [REPORT, TABLE, *images]


def require_no_single_run(folder: Path) -> None:
    """A comparison's files have the names of a run's, which it must never replace."""
    summary = read_summary(folder)
    if (folder / CHECKPOINT).exists() or (summary and not is_comparison(summary)):
        raise InputError(
            f"the output folder {folder} holds a single run: choose another for several"
        )


def _entries_of_study(folder: Path) -> Iterator[Entry]:
    summary = read_summary(folder)
    if not is_comparison(summary):
        raise InputError(
            f"{folder} holds no finished study: give a list or a dict of the runs' own folders"
        )
    if summary[COMPARISON_FORMAT] != FORMAT_VERSION:
        raise InputError(f"the study in {folder} was written by a later pycore: upgrade it")
    for name, run in summary["runs"].items():
        if run["folder"] is None:
            yield Entry(name, failure=run["failure"] or "it was not saved in a folder")
        else:
            yield read_entry(name, folder / run["folder"])


def _by_folder(sources: Sequence[Source]) -> dict[str, Source]:
    """Named by as much of the end of their paths as tells them apart."""
    paths = []
    for source in sources:
        folder = source.folder if isinstance(source, Run) else Path(source)
        if folder is None:
            raise InputError("a Run that has no folder needs a name: give a dict of the runs")
        paths.append(Path(os.path.normpath(folder.absolute())))
    if len(set(paths)) < len(paths):
        raise InputError("a run is given twice")

    length = 1
    while len({path.parts[-length:] for path in paths}) < len(paths):
        length += 1
    return dict(zip(("/".join(path.parts[-length:]) for path in paths), sources, strict=True))


def _path_text(folder: Path | None, beside: Path | None) -> str | None:
    """From `beside` if that is given, so that the folders can be moved together."""
    if folder is None:
        return None
    return str(folder) if beside is None else os.path.relpath(folder.resolve(), beside.resolve())


def _by_sentence(sentences: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The runs that each sentence holds for, from each run's sentences."""
    runs: dict[str, list[str]] = {}
    for name, own in sentences.items():
        for sentence in dict.fromkeys(own):
            runs.setdefault(sentence, []).append(name)
    return runs
