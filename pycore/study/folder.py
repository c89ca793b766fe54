"""A study's output folder: the comparison's files, and a run's folder for each variation."""

from collections.abc import Collection, Iterable
from pathlib import Path

from pycore.errors import InputError
from pycore.output.folder import Mode, check_folder
from pycore.output.manifest import CHECKPOINT
from pycore.study.comparison import planned_files, require_no_single_run


def check(folder: Path, mode: Mode) -> None:
    """Raise InputError if the folder does not allow a study."""
    check_folder(folder, "force")
    require_no_single_run(folder)
    holds_study = bool(_run_names(folder))
    if holds_study and mode == "new":
        raise InputError(
            f"the output folder {folder} holds a study: "
            "--resume continues it, and --force replaces it"
        )
    if not holds_study:
        check_folder(folder, mode)


def require_room(folder: Path, results: Iterable[str], inputs: Collection[Path]) -> None:
    """Raise InputError if a file of the user's is in the way of a comparison of these results."""
    check_folder(folder, "force", planned_files(results), inputs)


def notes(folder: Path, names: Collection[str]) -> list[str]:
    """A sentence on any runs in the folder that are not among these variations."""
    others = [name for name in _run_names(folder) if name not in names]
    if not others:
        return []
    return [f"Not in this config, and so left as they are and not compared: {', '.join(others)}."]


def _run_names(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob(f"*/{CHECKPOINT}"))
