"""A user's function, from the Python file that a config names."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pycore.errors import InputError, reading


def read_function(path: Path, name: str, role: str) -> Callable[..., Any]:
    """Run the file, and take its function of this name. `role` names the file in any error."""
    with reading(path, role):
        try:
            names = runpy.run_path(str(path))
        except (Exception, SystemExit) as error:
            raise InputError(in_one_line(error)) from None
        function = names.get(name)
        if not callable(function):
            raise InputError(f"it defines no function named {name}")
    return function


def in_one_line(error: BaseException) -> str:
    """The type and the message of what a user's code has raised."""
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
