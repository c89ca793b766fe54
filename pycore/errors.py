"""The errors that a user can act on. The command prints them as one line, with no traceback."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class PycoreError(Exception):
    """The base of all errors that are not a fault in pycore."""


class InputError(PycoreError, ValueError):
    """A setting, file or array cannot be used."""


class ConvergenceError(PycoreError):
    """A calculation did not reach its accuracy, so no number is given."""


@contextmanager
def reading(path: Path, role: str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            f"{role} {path}: it is not UTF-8 text; unpack it, or save it as that"
        ) from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{role} {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"the output cannot be written to {folder}: {error.strerror or error}"
        ) from None


def read_at_most(path: Path, megabytes: float) -> bytes:
    with path.open("rb") as file:
        content = file.read(int(1e6 * megabytes) + 1)
    if len(content) > 1e6 * megabytes:
        raise InputError(f"it is past the limit of {megabytes:g} MB")
    return content
