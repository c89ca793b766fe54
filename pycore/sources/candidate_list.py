"""A user's list of candidates, from CSV."""

import csv
from collections.abc import Collection
from pathlib import Path

from pycore.errors import InputError, read_at_most, reading
from pycore.sources.model.limits import Limits

NUMBERS = ("lon_deg", "lat_deg", "radius_deg", "size_min_deg", "size_max_deg")
COLUMNS = ("model", *NUMBERS)
MAX_MEGABYTES, MAX_CANDIDATES = 10, 10_000


def read_candidates(path: Path, known_models: Collection[str]) -> dict[str, list[Limits]]:
    """Each model's limits, in the file's order. Lines above the header, blank lines and # comments are skipped."""
    with reading(path, "the candidate list"):
        lines = list(
            enumerate(read_at_most(path, MAX_MEGABYTES).decode("utf-8-sig").splitlines(), start=1)
        )
        lines = [
            (number, line)
            for number, line in lines
            if line.strip(" \t,;") and not line.lstrip().startswith("#")
        ]
        start = next(
            (index for index, (_, line) in enumerate(lines) if "lon_deg" in line.lower()), None
        )
        if start is None:
            raise InputError(f"no header with the columns {', '.join(COLUMNS)}")
        if len(lines) - start > MAX_CANDIDATES + 1:
            raise InputError(f"it is past the limit of {MAX_CANDIDATES} candidates")
        delimiter = (
            max(",;\t", key=lines[start][1].count) if set(",;\t") & set(lines[start][1]) else " "
        )
        rows = csv.reader(
            (line for _, line in lines[start:]), delimiter=delimiter, skipinitialspace=True
        )
        header = [name.strip().lower() for name in next(rows)]
        if wrong := [name for name in COLUMNS if header.count(name) != 1]:
            raise InputError(f"the header must name {', '.join(wrong)} once")

        listed: dict[str, list[Limits]] = {name: [] for name in known_models}
        for row in rows:
            try:
                if any(row[len(header) :]) or len(row) <= max(map(header.index, COLUMNS)):
                    raise InputError(f"{len(row)} values for {len(header)} columns")
                cells = dict(zip(header, row, strict=False))
                if (model := cells["model"].strip().lower()) not in listed:
                    raise InputError(
                        f"the model {cells['model']!r} is not one of {', '.join(known_models)}"
                    )
                listed[model].append(Limits(*(_number(name, cells[name]) for name in NUMBERS)))
            except InputError as error:
                raise InputError(f"line {lines[start + rows.line_num - 1][0]}: {error}") from None
        if not any(listed.values()):
            raise InputError("it lists no candidates")
        return listed


def _number(column: str, text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"{column} is {text!r}, not a number with a decimal point") from None
