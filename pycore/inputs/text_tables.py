"""Tables of numbers in text, as programs and spreadsheets save them."""

import re
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, read_at_most

MAX_MEGABYTES = 20
MAX_ROWS = 100_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|nan", re.ASCII | re.IGNORECASE)


class TitledTable(NamedTuple):
    """A table of numbers.

    Attributes
    ----------
    rows : ndarray
        [row, column], as far as the first column of words.
    title : str
        The last line of words above them, or nothing.
    header : str
        All the lines of words above them.
    """

    rows: Real
    title: str
    header: str


class _Row(NamedTuple):
    line: int
    """Its number in the file, from 1."""
    cells: list[str]

    @property
    def width(self) -> int:
        """The count of numbers before its first word."""
        return len(list(takewhile(NUMBER.fullmatch, self.cells)))


def read_titled_table(path: Path) -> TitledTable:
    """Read a table whose columns are parted by spaces, commas or semicolons.

    Raises
    ------
    InputError
        If a row is damaged or missing, or the file is past the limits.
    """
    lines = read_at_most(path, MAX_MEGABYTES).decode("utf-8-sig").splitlines()
    every_row = (_Row(number, _cells(line)) for number, line in enumerate(lines, start=1))
    rows = [row for row in every_row if row.cells]
    if len(rows) > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS} rows")

    start = _first_of_numbers(rows)
    width = rows[start].width
    if start and _counts_up_to(rows[start - 1], rows[start]):  # a damaged first row is no title
        start -= 1
    rows = rows[start:]
    _require_whole(rows, width)

    titles = [line for line in lines[: rows[0].line - 1] if re.search(r"\w", line)]
    return TitledTable(
        rows=np.array([row.cells[:width] for row in rows], float),
        title=titles[-1] if titles else "",
        header="\n".join(titles),
    )


def column_names(title: str) -> list[str]:
    """A title's words in capitals.

    CLASS's column numbers, units in brackets, and what stands before an equals sign are left out.
    """
    words = re.sub(r"\b\d+:|\[.*?\]|\s\(.*?\)|[^\s,;]+\s*=|[#\"]", " ", title)
    return re.findall(r"[^\s,;]+", words.upper())


def _cells(line: str) -> list[str]:
    """A bare comma parts columns only if nothing else does. Otherwise it is a decimal comma."""
    row = line.partition("#")[0].replace('"', "").strip(" \t,;")
    separator = r";|,\s" if re.search(r"[;\s]", row) else ","
    return re.sub(separator, " ", row).split()


def _first_of_numbers(rows: list[_Row]) -> int:
    for index, row in enumerate(rows):
        if all(map(NUMBER.fullmatch, row.cells[:2])):
            return index
    raise InputError("it holds no rows of numbers with decimal points")


def _counts_up_to(above: _Row, row: _Row) -> bool:
    """Whether the two begin with successive multipoles."""
    number = NUMBER.match(above.cells[0])
    return number is not None and float(number[0]) + 1 == float(row.cells[0])


def _require_whole(rows: list[_Row], width: int) -> None:
    for row in rows:
        if wrong := [cell for cell in row.cells[:width] if not NUMBER.fullmatch(cell)]:
            raise InputError(
                f"line {row.line}: {wrong[0][:30]!r} is not a number with a decimal point"
            )
        if row.width != width:
            raise InputError(
                f"line {row.line} has {row.width} numbers, where the first row has {width}"
            )

    uneven = np.flatnonzero(np.diff([row.line for row in rows], n=2))
    if width == 1 and uneven.size:
        line = rows[uneven[0] + 1].line
        raise InputError(f"there is a gap near line {line}, and no column of l to count the rows")
