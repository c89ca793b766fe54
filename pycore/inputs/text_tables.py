"""Tables of numbers in text, as programs and spreadsheets save them."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, read_at_most

MAX_MEGABYTES, MAX_ROWS = 20, 100_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|nan", re.ASCII | re.IGNORECASE)


def read_titled_table(path: Path) -> tuple[Real, str]:
    """The rows below any title, as far as their first column of words; and the last line of words above them."""
    lines = read_at_most(path, MAX_MEGABYTES).decode("utf-8-sig").splitlines()
    rows = [
        (number, cells) for number, line in enumerate(lines, start=1) if (cells := _cells(line))
    ]
    if len(rows) > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS} rows")
    start = next(
        (index for index, (_, cells) in enumerate(rows) if all(map(NUMBER.fullmatch, cells[:2]))),
        None,
    )
    if start is None:
        raise InputError("it holds no rows of numbers with decimal points")
    width = len(list(takewhile(NUMBER.fullmatch, rows[start][1])))
    above = NUMBER.match(rows[start - 1][1][0]) if start else None
    if above and float(above[0]) + 1 == float(rows[start][1][0]):  # a damaged first row is no title
        start -= 1
    for number, cells in rows[start:]:
        if wrong := [cell for cell in cells[:width] if not NUMBER.fullmatch(cell)]:
            raise InputError(
                f"line {number}: {wrong[0][:30]!r} is not a number with a decimal point"
            )
        if (count := len(list(takewhile(NUMBER.fullmatch, cells)))) != width:
            raise InputError(f"line {number} has {count} numbers, where the first row has {width}")
    numbers = [number for number, _ in rows[start:]]
    if width == 1 and (uneven := np.flatnonzero(np.diff(numbers, n=2))).size:
        raise InputError(
            f"there is a gap near line {numbers[uneven[0] + 1]}, and no column of l to count the rows"
        )
    titles = [line for line in lines[: rows[start][0] - 1] if re.search(r"\w", line)]
    return np.array([cells[:width] for _, cells in rows[start:]], float), titles[
        -1
    ] if titles else ""


def column_names(title: str) -> list[str]:
    """In capitals, and without CLASS's numbers, units in brackets, or what stands before an equals sign."""
    words = re.sub(r"\b\d+:|\[.*?\]|\s\(.*?\)|[^\s,;]+\s*=|[#\"]", " ", title)
    return re.findall(r"[^\s,;]+", words.upper())


def _cells(line: str) -> list[str]:
    """A comma parts columns only where nothing else does. Otherwise it is a decimal comma, which is refused."""
    row = line.partition("#")[0].replace('"', "").strip(" \t,;")
    return re.sub(r";|,\s" if re.search(r"[;\s]", row) else ",", " ", row).split()
