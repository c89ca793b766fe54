"""Finished pieces of work, kept so that a resumed run can skip them.

A run is deterministic, so resuming is running again. A key must name all that its piece depends on,
apart from the settings and inputs that a resumed run may not change. The command's manifest holds
those fixed. A script has no manifest, so there each call's pieces are named by all its arguments.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pycore.errors import writing
from pycore.runtime import ranks, storage
from pycore.runtime.identity import FINGERPRINT_LENGTH, identify
from pycore.runtime.progress import log

Piece = TypeVar("Piece")

# With the start and the hash, a file's name stays within the 143 bytes of the strictest system.
LONGEST_KEY = 90
# Capitals are among them, since some file systems ignore case.
UNSAFE_IN_NAMES = re.compile(r"[^a-z0-9._+-]")
# The scope of the pieces that any analysis may ask for.
SHARED = "shared"


@dataclass(frozen=True)
class _Place:
    root: Path
    """The start of the paths of all pieces."""
    has_manifest: bool
    scope: str = ""


_place: _Place | None = None


def kept_at(root: Path, *, has_manifest: bool = True) -> AbstractContextManager[None]:
    """Within the block, pieces are kept in files whose paths start with `root`."""
    return _moved_to(_Place(root, has_manifest))


def within(name: str) -> AbstractContextManager[None]:
    """Keep the block's keys apart from all others."""
    return _moved_to(_place and replace(_place, scope=f"{_place.scope}-{name}"))


def for_any_analysis() -> AbstractContextManager[None]:
    """For pieces whose keys name all that they depend on, whichever analysis asks for them."""
    return _moved_to(_place and replace(_place, scope=f"-{SHARED}"))


def for_call(name: str, arguments: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Keep a script's call apart from any with other arguments. Every MPI rank calls it."""
    if _place is None or _place.has_manifest:
        return nullcontext()
    fingerprint = ranks.on_root(lambda: _fingerprint_of_call(arguments))
    return within(f"{name}-{fingerprint}")


def batch_key(key: str, batch: range) -> str:
    """The key of one batch's piece, among those of `key`."""
    return f"{key}-{batch.start}-{batch.stop}"


def remembered(key: str, compute: Callable[[], Piece]) -> Piece:
    """For a piece that one rank computes."""
    if found := _recall(key):
        return found[0]
    piece = compute()
    _keep(key, piece)
    return piece


def remembered_by_all(key: str, compute: Callable[[], Piece]) -> Piece:
    """For a piece that all ranks compute together."""
    if found := ranks.on_root(lambda: _recall(key)):
        return found[0]
    piece = compute()
    ranks.on_root(lambda: _keep(key, piece))
    return piece


def keep_missing(pieces: Mapping[str, Any]) -> None:
    """Save those of these pieces, by key, that have no file yet. Every MPI rank calls it."""
    place = _place
    if place is None or not pieces:
        return

    def keep() -> None:
        for key, piece in pieces.items():
            if not _path(place, key).exists():
                _keep(key, piece)

    ranks.on_root(keep)


def pieces_within(root: Path, name: str) -> list[Path]:
    """The files of the pieces that were kept at `root`, and `within` this name."""
    return list(root.parent.glob(f"{root.name}-{name}-*.npz"))


def _fingerprint_of_call(arguments: Mapping[str, Any]) -> str:
    identity = identify(arguments)
    if identity.opaque:
        log.warning(
            "pycore cannot tell whether the %s that this call depends on has changed, "
            "so the call reuses no pieces.",
            identity.opaque[0],
        )
    return identity.fingerprint


@contextmanager
def _moved_to(place: _Place | None) -> Iterator[None]:
    global _place
    outer = _place
    _place = place
    try:
        yield
    finally:
        _place = outer


def _path(place: _Place, key: str) -> Path:
    """A key may hold any name of the user's. If it must be altered, its hash keeps it apart."""
    whole = f"{place.scope}-{key}"
    name = UNSAFE_IN_NAMES.sub("_", whole.lower())[:LONGEST_KEY]
    if name != whole:
        name += "~" + hashlib.sha256(whole.encode()).hexdigest()[:FINGERPRINT_LENGTH]
    return Path(f"{place.root}{name}.npz")


def _recall(key: str) -> list[Any]:
    """The piece, in a list that is empty if there is none."""
    if _place is None:
        return []
    try:
        return [storage.load(_path(_place, key))]
    except (OSError, ValueError):  # absent or damaged, it is computed again
        return []


def _keep(key: str, piece: Any) -> None:
    if _place is not None:
        with writing(_place.root.parent):
            storage.save(_path(_place, key), piece)
