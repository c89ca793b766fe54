"""A user's list of candidates, from CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pycore.errors import InputError, read_at_most, reading
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel, builtin_models

NUMBERS = ("lon_deg", "lat_deg", "radius_deg", "size_min_deg", "size_max_deg")
COLUMNS = ("model", *NUMBERS)
DELIMITERS = ",;\t"
MAX_MEGABYTES = 10
MAX_CANDIDATES = 10_000


class _Line(NamedTuple):
    number: int
    text: str


def read_candidates(
    path: str | Path, models: Iterable[SourceModel | str] | None = None
) -> dict[str, list[Limits]]:
    """Read a list of candidates, as the config's `sources.candidates` does.

    The file is a table in UTF-8, with commas, semicolons, tabs or spaces between its values. Its
    header names the columns `model`, `lon_deg`, `lat_deg`, `radius_deg`, `size_min_deg` and
    `size_max_deg`, in any order. Other columns, lines above the header, blank lines and lines that
    start with # are skipped.

    Parameters
    ----------
    path : str or Path
        The file, of at most 10 MB and 10,000 candidates.
    models : iterable of SourceModel or str, optional
        The models of the search, or their names. By default they are the bubble and the texture.
        Rows of a built-in model that is not among them are skipped.

    Returns
    -------
    dict
        For the name of each of those models that has rows, their `Limits` in the file's order.
        Pass it to `search` as `candidates`.

    Raises
    ------
    InputError
        If the file cannot be read or lists nothing, or a row has a bad value or an unknown model.

    Examples
    --------
    ::

        models = [bubble()]
        result = search(sky, models, candidates=read_candidates("list.csv", models))
    """
    path = Path(path)
    builtin = list(builtin_models())
    wanted = builtin
    if models is not None:
        wanted = [each if isinstance(each, str) else each.name for each in models]

    with reading(path, "the candidate list"):
        rows = _read_rows(_table_lines(path), known=list(dict.fromkeys([*wanted, *builtin])))
    return {name: rows[name] for name in wanted if rows[name]}


def _table_lines(path: Path) -> list[_Line]:
    """The header, and the lines below it that hold values."""
    text = read_at_most(path, MAX_MEGABYTES).decode("utf-8-sig")
    lines = [
        _Line(number, line)
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip(" " + DELIMITERS) and not line.lstrip().startswith("#")
    ]
    headers = (index for index, line in enumerate(lines) if "lon_deg" in line.text.lower())
    start = next(headers, None)
    if start is None:
        raise InputError(f"no header with the columns {', '.join(COLUMNS)}")
    if len(lines) - start > MAX_CANDIDATES + 1:
        raise InputError(f"it is past the limit of {MAX_CANDIDATES} candidates")
    return lines[start:]


def _read_rows(lines: Sequence[_Line], known: Sequence[str]) -> dict[str, list[Limits]]:
    delimiter = max(DELIMITERS, key=lines[0].text.count)
    if delimiter not in lines[0].text:
        delimiter = " "
    rows = csv.reader((line.text for line in lines), delimiter=delimiter, skipinitialspace=True)

    header = [name.strip().lower() for name in next(rows)]
    wrong = [name for name in COLUMNS if header.count(name) != 1]
    if wrong:
        raise InputError(f"the header must name {', '.join(wrong)} once")
    fewest_values = max(map(header.index, COLUMNS)) + 1

    listed: dict[str, list[Limits]] = {name: [] for name in known}
    for row in rows:
        try:
            if any(row[len(header) :]) or len(row) < fewest_values:
                raise InputError(f"{len(row)} values for {len(header)} columns")
            cells = dict(zip(header, row, strict=False))
            name = _model_name(cells["model"], known)
            listed[name].append(Limits(*(_number(column, cells[column]) for column in NUMBERS)))
        except InputError as error:
            raise InputError(f"line {lines[rows.line_num - 1].number}: {error}") from None

    if not any(listed.values()):
        raise InputError("it lists no candidates")
    return listed


def _model_name(cell: str, known: Sequence[str]) -> str:
    """Case matters only between names that differ in nothing else."""
    given = cell.strip()
    if given in known:
        return given
    for name in known:
        if name.lower() == given.lower():
            return name
    raise InputError(f"the model {cell!r} is not one of {', '.join(known)}")


def _number(column: str, text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"{column} is {text!r}, not a number with a decimal point") from None
