"""The output folder. Only what a run wrote is ever replaced, and no file is seen half written."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pycore.errors import InputError, reading, writing
from pycore.output.lock import LOCK, Lock
from pycore.output.provenance import first_difference
from pycore.runtime.storage import FORMAT_VERSION, UNFINISHED, replacing, require_known_format

Mode = Literal["new", "force", "resume"]
SUMMARY, CHECKPOINT, MANIFEST = "summary.json", "pycore-checkpoint", "manifest.json"
# Names the files that are being moved in, while no summary does.
LEDGER = ".pycore-files"


def check_folder(folder: Path, mode: Mode, fixed: dict[str, Any] | None = None) -> None:
    """`fixed` holds what a resumed run may not change."""
    with writing(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"the output cannot be written: {existing} is not a writable folder")
        if existing != folder:
            return
        names = {path.name for path in folder.iterdir() if not path.name.startswith(UNFINISHED)} - {LOCK, CHECKPOINT}
    if SUMMARY in names and SUMMARY not in _own_files(folder):
        raise InputError(f"{folder / SUMMARY} is not pycore's, so even --force will not replace it: move it away")
    manifest = None if mode == "force" else _read_manifest(folder)
    if manifest and mode == "resume":
        if key := first_difference(manifest["fixed"], fixed or {}):
            raise InputError(f"{key} differs from the run in {folder}, so it cannot resume; --force starts afresh")
    elif manifest:
        raise InputError(f"the output folder {folder} holds a run: --resume continues it, and --force replaces it")
    elif names and mode != "force":
        problem = "has no checkpoint to resume" if mode == "resume" else "is not empty"
        raise InputError(f"the output folder {folder} {problem}: choose another, or pass --force to replace results")


class OutputFolder:
    """A folder that this process has locked. Only rank 0 makes one."""

    def __init__(self, path: Path, on_lost: Callable[[], object] = lambda: None) -> None:
        self.path = path
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            self._lock = Lock(path, on_lost)

    def release(self) -> None:
        self._lock.release()

    def open_checkpoint(self, mode: Mode, fixed: dict[str, Any]) -> Path:
        """The start of the paths of this run's pieces. Its identifier keeps out any that another run still writes."""
        check_folder(self.path, mode, fixed)
        folder = self.path / CHECKPOINT
        earlier = _read_manifest(self.path) if mode == "resume" else None
        manifest = earlier or {"format_version": FORMAT_VERSION, "run": f"run{uuid.uuid4().hex[:8]}", "fixed": {}}
        with writing(self.path):
            folder.mkdir(exist_ok=True)
            _write_json(folder / MANIFEST, manifest | {"fixed": manifest["fixed"] | fixed})
            for path in *folder.glob("run????????-*.npz"), *folder.glob(f"{UNFINISHED}*"):
                if not path.name.startswith(manifest["run"]):
                    path.unlink(missing_ok=True)
        return folder / manifest["run"]

    def publish(self, fill: Callable[[Path], dict[str, Any]]) -> None:
        """`fill` writes files into an empty folder, and returns the summary."""
        folder = self.path
        with writing(folder):
            for abandoned in folder.glob(f"{UNFINISHED}*"):
                shutil.rmtree(abandoned) if abandoned.is_dir() else abandoned.unlink()
            with tempfile.TemporaryDirectory(dir=folder, prefix=UNFINISHED) as scratch:
                summary = fill(Path(scratch))
                files, earlier = sorted(path.name for path in Path(scratch).iterdir()), _own_files(folder)
                if foreign := [name for name in files if name not in earlier and os.path.lexists(folder / name)]:
                    raise InputError(f"{folder / foreign[0]} is not pycore's, and is in the way: move it, and --resume")
                if not self._lock.is_held():
                    raise InputError(f"another run has taken over the output folder {folder}")
                _write_json(folder / LEDGER, {"files": sorted(earlier | set(files))})
                for stale in sorted(earlier - set(files), key=lambda name: name != SUMMARY):
                    (folder / stale).unlink()
                for name in files:
                    with (Path(scratch) / name).open("rb") as file:
                        os.fsync(file.fileno())
                    (Path(scratch) / name).replace(folder / name)
            _write_json(folder / SUMMARY, summary | {"files": files})  # last, since it marks a finished run
            (folder / LEDGER).unlink()


def _write_json(path: Path, tree: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(tree, indent=2, allow_nan=False).encode() + b"\n")


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    if not (path := folder / CHECKPOINT / MANIFEST).exists():
        return None
    with reading(path, "the checkpoint"):
        match json.loads(path.read_bytes()):
            case {"format_version": version, **rest} as manifest:
                require_known_format(version)
                if str(rest.get("run")).isalnum() and isinstance(rest.get("fixed"), dict):
                    return manifest
        raise InputError("it is damaged; --force starts afresh")


def _own_files(folder: Path) -> set[str]:
    """The files in the folder that an earlier run lists as its own."""
    own = set()
    for name in SUMMARY, LEDGER:
        try:
            tree = json.loads((folder / name).read_bytes())
            if name == LEDGER or "pycore_version" in tree:
                own |= {SUMMARY, *tree["files"]}
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return own & {path.name for path in folder.iterdir()}
