"""Finished pieces of work, kept so that a resumed run can skip them.

A run is deterministic, so resuming is running again. A key must name all that its piece depends on, apart from the
settings and inputs that a resumed run may not change.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pycore.errors import writing
from pycore.runtime import ranks, storage

Result = TypeVar("Result")
_prefix: Path | None = None


@contextmanager
def kept_at(prefix: Path | None) -> Iterator[None]:
    """Pieces are kept, in files whose paths start like this, only within the block."""
    global _prefix
    outer, _prefix = _prefix, prefix
    try:
        yield
    finally:
        _prefix = outer


def within(name: str) -> AbstractContextManager[None]:
    """Keeps the block's keys apart from all others."""
    return kept_at(_prefix and Path(f"{_prefix}-{name}"))


def remembered(key: str, compute: Callable[[], Result]) -> Result:
    """For a piece that one rank computes."""
    if found := _recall(key):
        return found[0]
    _keep(key, result := compute())
    return result


def remembered_by_all(key: str, compute: Callable[[], Result]) -> Result:
    """For a piece that all ranks compute together."""
    if found := ranks.on_root(lambda: _recall(key)):
        return found[0]
    result = compute()
    ranks.on_root(lambda: _keep(key, result))
    return result


def _recall(key: str) -> list[Any]:
    try:
        return [] if _prefix is None else [storage.load(Path(f"{_prefix}-{key}.npz"))]
    except (OSError, ValueError):  # absent or damaged, it is computed again
        return []


def _keep(key: str, result: Any) -> None:
    if _prefix is not None:
        with writing(_prefix.parent):
            storage.save(Path(f"{_prefix}-{key}.npz"), result)
