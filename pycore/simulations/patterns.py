"""From a pattern to its files."""

import glob
import re
from pathlib import Path

from pycore.errors import InputError, reading


def matching_files(pattern: str | Path, key: str) -> list[Path]:
    """In the order of their names, in which 9 comes before 10. `key` names it in a refusal.

    A folder or file that exists is taken as it is spelt, even if its name holds ``[`` or ``*``.
    """
    whole = Path(pattern)
    with reading(whole, f"{key}:"):
        if whole.is_file():
            return [whole]
        folder = next((each for each in whole.parents if each.is_dir()), Path())
        rest = str(whole.relative_to(folder))
        # Unlike Path.glob, it passes over hidden files, such as the ._ ones of macOS.
        names = glob.glob(rest, root_dir=folder, recursive=True)  # noqa: PTH207
    paths = [folder / name for name in sorted(names, key=_natural_order)]
    files = [path for path in paths if not path.is_dir()]
    if not files:
        hint = f"; it is a folder, so give {whole / '*.fits'}" if whole.is_dir() else ""
        raise InputError(f"{key}: no file matches {pattern}{hint}")
    return files


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """Text and numbers alternate. The name itself settles 1 against 01."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
