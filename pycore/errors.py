"""The errors that a user can act on. The command prints them as one line, with no traceback."""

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
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{role} {path}: {getattr(error, 'strerror', None) or error}") from None
