"""A config's `variations`: the name and the whole config of each run that it asks for."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pycore.errors import InputError, reading
from pycore.inputs.config import LEAVE_OUT, VARIATIONS, Config
from pycore.output.manifest import CHECKPOINT
from pycore.study.changes import Tree, applied, combined, nested

# A page of more would be of no use, and a slip in crossing axes soon asks for thousands.
MOST_VARIATIONS = 200
# Joins the names from each axis.
JOINT = "-"
# What every file system takes as a folder's name, and a shell or a link as it stands.
NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._+-]*[A-Za-z0-9_+-])?")
LONGEST_NAME = 100
# Those of the comparison's own files, which lie beside the variations' folders.
RESERVED_ENDINGS = (".json", ".html", ".ecsv", ".png")

Axis = dict[str, Tree]


class Variation(NamedTuple):
    """One run of a study. Its name is that of its folder."""

    name: str
    config: Config


def is_study(tree: Mapping[str, Any]) -> bool:
    """Whether a config, as YAML gives it, asks for several runs."""
    return VARIATIONS in tree or LEAVE_OUT in tree


def variations_of(tree: Mapping[str, Any], path: Path) -> list[Variation]:
    """Those of the config at `path`, in its order. The last axis changes fastest.

    Raises
    ------
    InputError
        With one line, which names the variation and the key at fault.
    """
    base = {key: value for key, value in tree.items() if key not in (VARIATIONS, LEAVE_OUT)}
    with reading(path, "the config"):
        axes = _axes(tree.get(VARIATIONS))
        variations = []
        for name, changes in _kept(_crossed(axes), tree.get(LEAVE_OUT)):
            with named(name):
                whole = applied(combined(changes), base)
                config = Config.model_validate(whole, context={"folder": path.parent})
            variations.append(Variation(name, config))
        _require_folder_names([variation.name for variation in variations])
    return variations


@contextmanager
def named(name: str) -> Iterator[None]:
    """Name the variation in any mistake that the block finds."""
    try:
        yield
    except InputError as error:
        raise InputError(f"variation {name}: {error}") from None


def _axes(given: Any) -> list[Axis]:
    axes = given if isinstance(given, list) else [given]
    if not axes or not all(isinstance(axis, dict) and axis for axis in axes):
        raise InputError(
            f"{VARIATIONS} must give each variation's name and what it changes, as in "
            "{nilc: {sky.map: nilc.fits}}, or be a list of such sets to cross"
        )
    if len(axes) > 1 and all(len(axis) == 1 for axis in axes):
        raise InputError(
            f"{VARIATIONS}: the items of a list are crossed, and these would make one run: "
            "remove the dashes to run each"
        )
    if math.prod(map(len, axes)) > MOST_VARIATIONS:
        raise InputError(f"{VARIATIONS}: there are more than {MOST_VARIATIONS}")
    return [_axis(axis) for axis in axes]


def _axis(given: Mapping[Any, Any]) -> Axis:
    axis = {}
    for key, change in given.items():
        name = _name(key)
        with named(name):
            if name in axis:
                raise InputError("it is given twice")
            axis[name] = nested({} if change is None else change)
    return axis


def _name(key: Any) -> str:
    if isinstance(key, bool) or not isinstance(key, str | int | float):
        raise InputError(f"{VARIATIONS}: YAML reads the name {key} as no text: put it in quotes")
    name = str(key)
    if not NAME.fullmatch(name):
        raise InputError(
            f"{VARIATIONS}: {name!r:.60} cannot name a folder: start with a letter or a digit, "
            "go on with those or . _ + -, and do not end in a dot"
        )
    return name


def _crossed(axes: Sequence[Axis]) -> list[tuple[str, dict[str, Tree]]]:
    """Each combination's name, and its change from each axis by a label for messages."""
    crossed = []
    for items in itertools.product(*(axis.items() for axis in axes)):
        name = JOINT.join(part for part, _ in items)
        labels = (f"{part} (set {number})" for number, (part, _) in enumerate(items, start=1))
        crossed.append((name, dict(zip(labels, (change for _, change in items), strict=True))))
    return crossed


def _kept(
    crossed: list[tuple[str, dict[str, Tree]]], leave_out: Any
) -> list[tuple[str, dict[str, Tree]]]:
    patterns = leave_out if isinstance(leave_out, list) else [leave_out]
    names = [name for name, _ in crossed]
    dropped = set()
    for pattern in (str(each) for each in patterns if each is not None):
        matches = {name for name in names if fnmatchcase(name, pattern)}
        if not matches:
            raise InputError(
                f"{LEAVE_OUT}: {pattern!r:.60} matches no variation; "
                f"their names are such as {names[-1]}"
            )
        dropped |= matches
    if dropped == set(names):
        raise InputError(f"{LEAVE_OUT} leaves no variation to run")
    return [(name, changes) for name, changes in crossed if name not in dropped]


def _require_folder_names(names: Sequence[str]) -> None:
    """Some file systems ignore case, and a study must be safe to copy to one."""
    seen: dict[str, str] = {}
    for name in names:
        folded = name.lower()
        if folded in seen:
            raise InputError(
                f"the variations {seen[folded]} and {name} could share a folder: rename one"
            )
        if folded == CHECKPOINT or folded.endswith(RESERVED_ENDINGS):
            raise InputError(f"variation {name}: pycore needs such names for its own files")
        if len(name) > LONGEST_NAME:
            raise InputError(f"variation {name}: its name has over {LONGEST_NAME} characters")
        seen[folded] = name
