"""A comparison as JSON, as one table of all its numbers, and as text to read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table

from pycore.contract import Curve, Feature
from pycore.output.text import INDENT, WIDTH, wrapped
from pycore.study.columns import Column, Section, cell_text

NUMBERS = ("value", "error", "lower95", "upper95")
PLACE = ("lon_deg", "lat_deg", "size_deg")
LEAST = "the least possible"
GAP = "  "


def summarise(section: Section) -> dict[str, Any]:
    """Its part of the comparison's summary.json."""
    return {
        "quantities": {column.key: _column(column) for column in section.columns},
        "features": {column.key: _column(column) for column in section.feature_columns},
        "scans": {key: _scan(curves) for key, curves in section.curves.items()},
    }


def number_table(sections: Sequence[Section]) -> Table:
    """A row for each quantity of each run. A number that the run does not give is masked."""
    rows = [
        {"run": run, "result": section.name, "key": column.key, "name": column.name, **cell}
        for section in sections
        for column in (*section.columns, *section.feature_columns)
        for run, cell in _column(column)["runs"].items()
    ]
    table = Table(meta={"frame": "galactic"})
    for name in "run", "result", "key", "name":
        table[name] = np.array([row[name] for row in rows], str)
    for name in *NUMBERS, *PLACE:
        values = np.array([row.get(name) for row in rows], float)
        unit = "deg" if name in PLACE else None
        table[name] = MaskedColumn(values, mask=np.isnan(values), unit=unit)
    table["note"] = np.array([row["note"] for row in rows], str)
    return table


def text_lines(
    title: str, columns: Mapping[str, Mapping[str, str]], runs: Sequence[str]
) -> list[str]:
    """A table with a row for each run, from the cells of each column by its heading.

    Columns that would not fit the screen go into a further table below.
    """
    names = _padded(["", *runs])
    lines = [title]
    block = names
    for heading, cells in columns.items():
        column = _padded([heading, *(cells.get(run, "") for run in runs)])
        if block is not names and len(INDENT + block[0] + GAP + column[0]) > WIDTH:
            lines += _indented(block)
            block = names
        block = [left + GAP + right for left, right in zip(block, column, strict=True)]
    return [*lines, *_indented(block)]


def section_lines(section: Section, runs: Sequence[str]) -> list[str]:
    """Its table on the screen. The features and the scans are left to the report."""
    columns = {
        column.name: {run: cell_text(cell) for run, cell in column.cells.items()}
        for column in section.columns
    }
    return text_lines(section.title, columns, runs) if columns else []


def sentence_lines(sentences: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each sentence, after the runs that it holds for."""
    for sentence, runs in sentences.items():
        yield wrapped(f"{', '.join(runs)}: {sentence}", indent="")


def _padded(cells: Sequence[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.ljust(width) for cell in cells]


def _indented(block: Sequence[str]) -> list[str]:
    return [INDENT + line.rstrip() for line in block]


def _column(column: Column) -> dict[str, Any]:
    runs = {}
    for run, cell in column.cells.items():
        numbers = {name: _number(getattr(cell, name)) for name in NUMBERS}
        note = cell.note or (LEAST if cell.is_least else "")
        runs[run] = {**numbers, "note": note, **_place((column.features or {}).get(run))}
    return {"name": column.name, "runs": runs}


def _number(value: float | None) -> float | None:
    return None if value is None else float(value)


def _place(feature: Feature | None) -> dict[str, float]:
    return {} if feature is None else {name: float(getattr(feature, name)) for name in PLACE}


def _scan(curves: Mapping[str, Curve]) -> dict[str, Any]:
    first = next(iter(curves.values()))
    runs = {
        run: {"cuts": list(map(float, curve.cuts)), "values": list(map(float, curve.values))}
        for run, curve in curves.items()
    }
    return {"name": first.name, "cut": first.cut, "runs": runs}
