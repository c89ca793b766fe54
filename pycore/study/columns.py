"""The runs' numbers side by side: a column for each quantity, with a cell for each run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycore.analyses import ANALYSES
from pycore.calibration.results import CALIBRATION
from pycore.contract import Curve, Feature, Quantity
from pycore.sky.geometry import from_galactic, separation
from pycore.study.entries import FAILED, SKY, Entry

TITLES = {
    SKY: "Foreground templates",
    **{name: analysis.title for name, analysis in ANALYSES.items()},
    CALIBRATION: "p-values",
}
"""Of every kind of result, by name and in order."""
# Of each kind of feature, so many of the strongest are followed from run to run.
MOST_FEATURES = 4
# Two runs' features may be the same one if their sizes are within this factor.
SIZE_FACTOR = 2.0
# A run is blind to a feature if it keeps under this fraction of what the finder keeps of it.
MASKED_BELOW = 0.5
NOT_RUN = "not run"
NO_VALUE = "no value"
NO_CANDIDATE = "no candidate"
MASKED = "masked"


class Column(NamedTuple):
    """One quantity, by run. A run that has no number has a note in its place."""

    key: str
    name: str
    cells: dict[str, Quantity]
    features: dict[str, Feature] | None = None
    """Those that were matched, if it follows one."""


class Section(NamedTuple):
    """One kind of result, across the runs."""

    name: str
    columns: list[Column]
    feature_columns: list[Column]
    curves: dict[str, dict[str, Curve]]
    """By key, and then by run."""

    @property
    def title(self) -> str:
        """Its heading."""
        return TITLES[self.name]

    @property
    def tables(self) -> list[list[Column]]:
        """Its own columns, and then those of each kind of feature."""
        by_kind: dict[str, list[Column]] = {}
        for column in self.feature_columns:
            kind, _, _ = column.key.rpartition(".")
            by_kind.setdefault(kind, []).append(column)
        return [table for table in (self.columns, *by_kind.values()) if table]


def sections(entries: Sequence[Entry]) -> list[Section]:
    """One for each kind of result that has a number to show in any run."""
    every = [_section(name, entries) for name in TITLES]
    return [section for section in every if section.tables or section.curves]


def cell_text(quantity: Quantity) -> str:
    """As a table shows it."""
    value = quantity.value
    lower = quantity.lower95
    upper = quantity.upper95
    form = quantity.form
    words = []
    if value is not None:
        error = "" if quantity.error is None else f" ± {_error_text(quantity.error, form)}"
        sign = "≲ " if quantity.is_least else ""
        words.append(f"{sign}{value:{form}}{error}")

    if lower is not None and upper is not None:
        words.append(f"{lower:{form}} to {upper:{form}}")
    elif lower is not None:
        words.append(f"> {lower:{form}}")
    elif upper is not None:
        words.append(f"< {upper:{form}}")

    first, *others = [*words, *filter(None, [quantity.note])] or [""]
    return f"{first} ({'; '.join(others)})" if others else first


def _error_text(error: float, form: str) -> str:
    """With the value's decimals and no less than the last of them, or else to two digits."""
    if not form.endswith("f"):
        return f"{error:.2g}"
    decimals = int(form.rpartition(".")[2].removesuffix("f"))
    return f"{max(error, 10.0**-decimals):.{decimals}f}"


def _section(name: str, entries: Sequence[Entry]) -> Section:
    quantities: dict[str, dict[str, Quantity]] = {}
    curves: dict[str, dict[str, Curve]] = {}
    features: dict[str, list[tuple[str, Feature]]] = {}
    for entry in entries:
        for item in entry.parts[name].items if name in entry.parts else ():
            if isinstance(item, Quantity):
                quantities.setdefault(item.key, {})[entry.name] = item
            elif isinstance(item, Curve):
                curves.setdefault(item.key, {})[entry.name] = item
            else:
                features.setdefault(item.strength.key, []).append((entry.name, item))

    columns = [_column(name, found, entries) for found in quantities.values()]
    feature_columns = [
        _feature_column(name, matched, number, entries)
        for found in features.values()
        for number, matched in zip(range(1, MOST_FEATURES + 1), _matches(found), strict=False)
    ]
    return Section(name, columns, feature_columns, curves)


def _column(result: str, found: Mapping[str, Quantity], entries: Sequence[Entry]) -> Column:
    first = next(iter(found.values()))
    cells = {}
    for entry in entries:
        blank = Quantity(first.key, first.name, note=_fault(entry, result) or NO_VALUE)
        cells[entry.name] = found.get(entry.name, blank)
    return Column(first.key, first.name, cells)


def _fault(entry: Entry, result: str) -> str:
    """Why the run has no number of this result at all, if that is so."""
    if entry.failure is not None:
        return FAILED
    return entry.parts[result].fault if result in entry.parts else NOT_RUN


def _matches(found: Sequence[tuple[str, Feature]]) -> Iterator[dict[str, Feature]]:
    """The strongest feature that is left, with the strongest like it of each other run."""
    left = sorted(found, key=lambda each: each[1].strength.value or 0.0, reverse=True)
    while left:
        _, strongest = left[0]
        matched: dict[str, Feature] = {}
        for run, feature in left:
            if _are_alike(feature, strongest):
                matched.setdefault(run, feature)
        left = [(run, feature) for run, feature in left if matched.get(run) is not feature]
        yield matched


def _are_alike(one: Feature, other: Feature) -> bool:
    """Of one sign and like sizes, and each with its centre within the other."""
    smaller, larger = sorted([one.size_deg, other.size_deg])
    centres = [from_galactic(each.lon_deg, each.lat_deg) for each in (one, other)]
    is_near = np.degrees(separation(*centres)) <= smaller
    return bool(is_near and one.is_hot == other.is_hot and larger <= SIZE_FACTOR * smaller)


def _feature_column(
    result: str, matched: dict[str, Feature], number: int, entries: Sequence[Entry]
) -> Column:
    finder = next(entry for entry in entries if entry.name == next(iter(matched)))
    strongest = matched[finder.name]
    kind = strongest.strength
    key = f"{kind.key}.{number}"
    sign = "hot" if strongest.is_hot else "cold"
    place = f"({round(strongest.lon_deg) % 360}°, {round(strongest.lat_deg):+d}°)"
    name = f"{kind.name}: {sign}, {strongest.size_deg:.1f}° at {place}"

    cells = {}
    for entry in entries:
        if entry.name in matched:
            cells[entry.name] = replace(matched[entry.name].strength, key=key, name=name)
        else:
            note = _fault(entry, result) or _absence(entry, strongest, finder)
            cells[entry.name] = Quantity(key, name, note=note)
    return Column(key, name, cells, matched)


def _absence(entry: Entry, feature: Feature, finder: Entry) -> str:
    """Why a run that has results lacks this feature. Its key lies within its finding's."""
    if not any(feature.strength.key.startswith(f"{key}.") for key in entry.scopes):
        return NOT_RUN
    assert entry.footprint is not None
    assert finder.footprint is not None
    needed = MASKED_BELOW * finder.footprint.kept_fraction(feature)
    return MASKED if entry.footprint.kept_fraction(feature) < needed else NO_CANDIDATE
