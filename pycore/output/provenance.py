"""What a result came from: its input files, the code and the libraries."""

import hashlib
import platform
import re
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import pycore_kernels
from pycore.errors import InputError, reading
from pycore.inputs.config import Config

DISTRIBUTION = "pycore-cmb"
CODE_SUFFIXES = {".py", ".so", ".txt"}  # the last are the built-in spectra
# A new release of one of these can change the random streams or the spectra.
NUMERICAL_LIBRARIES = ("numpy", "scipy", "ducc0", "camb")
IMPORT_TIME = time.time()


def versions() -> dict[str, str]:
    """Of Python, and of each library that pycore requires."""
    requirements = metadata.requires(DISTRIBUTION) or ()
    names = [re.split(r"[^\w.-]", each)[0] for each in requirements if "extra ==" not in each]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def code_identity() -> dict[str, str]:
    """What computes a run's pieces. Commits can have one version, so the code is hashed too."""
    releases = {name: metadata.version(name) for name in (DISTRIBUTION, *NUMERICAL_LIBRARIES)}
    return releases | {"sha256": _joint_sha256(_code_files())}


def code_has_changed() -> bool:
    """Whether pycore's files are newer than its import, and so not the code that is running."""
    return any(path.stat().st_ctime > IMPORT_TIME for path in _code_files())


def dotted(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every section and value of a tree of settings, by dotted key, and each section first."""
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
    for key, value in entries:
        yield f"{prefix}{key}", value
        if is_section(value):
            yield from dotted(value, f"{prefix}{key}.")


def is_section(value: Any) -> bool:
    """Whether it holds settings or files. A list of numbers or names is one value."""
    if isinstance(value, list | tuple):
        return any(isinstance(each, dict | Path) for each in value)
    return isinstance(value, dict)


class InputFiles:
    """The files that a config names, as they stand when this is made."""

    def __init__(self, config: Config) -> None:
        settings = dotted(config.model_dump(exclude={"output"}))
        self.paths = {key: value.absolute() for key, value in settings if isinstance(value, Path)}
        self._states = {key: _state(path) for key, path in self.paths.items()}

    def require_present(self) -> None:
        """Raise InputError if one is missing, without reading any."""
        for key, path in self.paths.items():
            with reading(path, f"{key},"):
                path.stat()

    def hashes(self, known: dict[Any, str]) -> dict[str, str]:
        """By the key that names each. Ask just after reading them: a change since is refused.

        `known` keeps the hashes, for other configs that name the same files.
        """
        hashes = {}
        for key, path in self.paths.items():
            version = (path, *self._states[key])
            if version not in known:
                with reading(path, "the input"):
                    is_folder = path.is_dir()
                    known[version] = _joint_sha256(_files_of(path)) if is_folder else _sha256(path)
            hashes[key] = known[version]
        self.require_unchanged()
        return hashes

    def require_unchanged(self) -> None:
        """Raise InputError if any has been written to since this was made."""
        for key, path in self.paths.items():
            if _state(path) != self._states[key]:
                raise InputError(
                    f"{key}, {path}, changed while it was being read: run again once it is whole"
                )


def _code_files() -> list[Path]:
    files = []
    for package in Path(__file__).parent.parent, Path(pycore_kernels.__file__).parent:
        files += [path for path in sorted(package.rglob("[!.]*")) if path.suffix in CODE_SUFFIXES]
    return files


def _files_of(path: Path) -> list[Path]:
    """A folder stands for its .dat files."""
    return sorted(path.glob("*.dat")) if path.is_dir() else [path]


def _state(path: Path) -> list[tuple[int, ...]]:
    """Any write moves the change time, even one that puts the modification time back."""
    try:
        found = [file.stat() for file in _files_of(path)]
    except (OSError, ValueError):  # its reader will say what is wrong
        return []
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]


def _joint_sha256(files: list[Path]) -> str:
    return hashlib.sha256("".join(map(_sha256, files)).encode()).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
