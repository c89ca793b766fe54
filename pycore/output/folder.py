"""The output folder.

Only what a run wrote is ever replaced, never an input, and no file is seen half written.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pycore.errors import InputError, writing
from pycore.output.lock import LOCK, Lock
from pycore.output.manifest import CHECKPOINT, read_manifests
from pycore.runtime.storage import UNFINISHED, replacing

Mode = Literal["new", "force", "resume"]
SUMMARY = "summary.json"
# The key of a comparison's summary that gives its format, which is not that of a run's.
COMPARISON_FORMAT = "comparison_format_version"
# Names the files that are being moved in, while no summary does.
LEDGER = ".pycore-files"


def check_folder(
    folder: Path, mode: Mode, planned: Iterable[str] = (), inputs: Collection[Path] = ()
) -> None:
    """Refuse a folder in which a run that reads `inputs` cannot write the `planned` files."""
    with writing(folder):
        _require_writable(folder / CHECKPOINT)
        _require_writable(folder)
        if not folder.exists():
            return
        is_empty = all(_is_housekeeping(path.name) for path in folder.iterdir())
        if problem := obstacle(folder, [SUMMARY, *planned], inputs):
            raise InputError(f"{problem}: move it, or choose another output folder")
        if mode == "force":
            return
        holds_run = bool(read_manifests(folder))

    if holds_run and mode == "new":
        raise InputError(
            f"the output folder {folder} holds a run: "
            "--resume continues it, and --force replaces it"
        )
    if not is_empty and not holds_run:
        problem = "has no checkpoint to resume" if mode == "resume" else "is not empty"
        raise InputError(
            f"the output folder {folder} {problem}: "
            "choose another, or pass --force to replace results"
        )


def require_no_comparison(folder: Path) -> None:
    """A run's files have the names of a comparison's, and would bar its study from the folder."""
    if is_comparison(read_summary(folder)):
        raise InputError(
            f"the output folder {folder} holds a comparison of runs: choose another for one run"
        )


def obstacle(folder: Path, names: Iterable[str], inputs: Collection[Path]) -> str | None:
    """Why one of these files may not be written, if one may not."""
    own = own_files(folder)
    protected = _identities(inputs)
    for name in sorted(names):
        path = folder / name
        if _identity(path) in protected:
            return f"{path} is an input of this run, and even --force will not write over it"
        if name not in own and os.path.lexists(path):
            return f"{path} is not pycore's, and is in the way"
    return None


class OutputFolder:
    """A folder that this process has locked. Only rank 0 makes one."""

    def __init__(
        self,
        path: Path,
        on_lost: Callable[[], object] = lambda: None,
        inputs: Collection[Path] = (),
    ) -> None:
        self.path = path.absolute()
        self._inputs = inputs
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            self._lock = Lock(path, on_lost)

    def release(self) -> None:
        """Let other runs use the folder."""
        self._lock.release()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder for new results. What is left in it is removed after the block."""
        with writing(self.path):
            for abandoned in self.path.glob(f"{UNFINISHED}*"):
                if abandoned.is_dir():
                    shutil.rmtree(abandoned)
                else:
                    abandoned.unlink()
            # An error here would be one rank's alone, and the next run clears what is left.
            scratch = TemporaryDirectory(
                dir=self.path, prefix=UNFINISHED, ignore_cleanup_errors=True
            )
        with scratch:
            yield Path(scratch.name)

    def publish(self, staging: Path, summary: dict[str, Any]) -> None:
        """Put the results in `staging` in place, with their summary."""
        with writing(self.path):
            files = sorted(path.name for path in staging.iterdir())
            write_json(staging / SUMMARY, summary | {"files": files})
            if not self._lock.is_held():
                raise InputError(f"another run has taken over the output folder {self.path}")
            self._place(staging)

    def withdraw(self) -> None:
        """Remove the results."""
        with writing(self.path):
            self._remove_results(self.path)

    def _remove_results(self, folder: Path) -> None:
        """The summary goes last, since it lists the others."""
        for name in sorted(self._removable(folder), key=lambda name: name == SUMMARY):
            (folder / name).unlink()

    def _place(self, staging: Path) -> None:
        self._move(staging, self.path)

    def _move(self, staging: Path, folder: Path) -> None:
        """Replace the results. The summary marks a finished run: it goes first and comes last."""
        files = own_files(staging)
        earlier = self._removable(folder)
        if problem := obstacle(folder, files, self._inputs):
            raise InputError(f"{problem}: move it, and write the results again")
        for name in files:
            with (staging / name).open("rb") as file:
                os.fsync(file.fileno())

        write_json(folder / LEDGER, {"files": sorted(earlier | files)})
        for name in SUMMARY, *(earlier - files):
            (folder / name).unlink(missing_ok=True)
        for name in *(files - {SUMMARY}), SUMMARY:
            (staging / name).replace(folder / name)
        (folder / LEDGER).unlink()

    def _removable(self, folder: Path) -> set[str]:
        protected = _identities(self._inputs)
        return {name for name in own_files(folder) if _identity(folder / name) not in protected}


def write_json(path: Path, tree: dict[str, Any]) -> None:
    """Whole or not at all, and as strict JSON, which has no NaN."""
    with replacing(path) as file:
        file.write(json.dumps(tree, indent=2, allow_nan=False).encode() + b"\n")


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty unless pycore wrote one."""
    tree = _read_listing(folder / SUMMARY)
    return tree if "pycore_version" in tree else {}


def is_comparison(summary: dict[str, Any]) -> bool:
    """Whether it is the summary of a comparison of runs, and not of one run."""
    return COMPARISON_FORMAT in summary


def own_files(folder: Path) -> set[str]:
    """The files in the folder that an earlier run lists as its own."""
    listed = []
    for listing in read_summary(folder), _read_listing(folder / LEDGER):
        if listing:
            listed += [SUMMARY, *listing["files"]]
    return {path.name for path in folder.iterdir() if path.name in listed and not path.is_dir()}


def _require_writable(path: Path) -> None:
    """If it does not exist yet, the nearest parent that does must let it be made."""
    existing = next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"the output cannot be written: {existing} is not a writable folder")


def _is_housekeeping(name: str) -> bool:
    return name in (LOCK, CHECKPOINT) or name.startswith(UNFINISHED)


def _read_listing(path: Path) -> dict[str, Any]:
    try:
        tree = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return tree if isinstance(tree, dict) and isinstance(tree.get("files"), list) else {}


def _identities(files: Iterable[Path]) -> set[tuple[int, int]]:
    return set(filter(None, map(_identity, files)))


def _identity(path: Path) -> tuple[int, int] | None:
    """That of the file itself, whatever links or relative paths lead to it, if there is one."""
    try:
        found = path.stat()
    except (OSError, ValueError):  # an input's reader will say what is wrong
        return None
    return found.st_dev, found.st_ino
