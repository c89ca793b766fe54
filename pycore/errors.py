"""The errors that a user can act on. The command prints them as one line, with no traceback."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class PycoreError(Exception):
    """The base of all errors that need no traceback."""


class InputError(PycoreError, ValueError):
    """A setting, file or array cannot be used."""


class ConvergenceError(PycoreError):
    """A calculation did not reach its accuracy, so no number is given."""


class Crash(PycoreError):
    """A study went on past a fault in one of its runs, whose traceback has been printed."""


@contextmanager
def reading(path: Path, role: str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read. `role` is such as "the mask"."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            f"{role} {path}: it is not UTF-8 text; unpack it, or save it as that"
        ) from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{role} {path}: {reason}") from None


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Name the folder in whatever goes wrong while it is written to."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"the output cannot be written to {folder}: {reason}") from None


def read_at_most(path: Path, megabytes: float) -> bytes:
    """A file's bytes, or an InputError if there are more than so many megabytes."""
    limit = int(1e6 * megabytes)
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"it is past the limit of {megabytes:g} MB")
    return content
