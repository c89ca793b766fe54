"""What a result came from: its inputs' hashes, its settings and the libraries' versions."""

import functools
import hashlib
import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from pycore.config.file import Config
from pycore.errors import reading

# They ask for more samples, or say where things go.
FREE_ON_RESUME = {
    "output": True,
    "calibrate": True,
    "dipole": {"target_ess", "max_draws", "null_skies"},
    "bianchi": {"tolerance", "live_points"},
}


def versions() -> dict[str, str]:
    needs = [each for each in metadata.requires("pycore-cmb") or () if "extra ==" not in each]
    names = [re.split(r"[^\w.-]", each)[0] for each in needs]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def input_hashes(config: Config) -> dict[str, str]:
    """By the key that names each file."""
    return {key: _sha256(path) for key, path in _paths(config.model_dump(exclude={"output"}), "")}


def fixed_settings(config: Config) -> dict[str, Any]:
    """What a resumed run must share with the first. A file counts by its content, so it may move."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return [plain(each) for each in value]
        return _sha256(value) if isinstance(value, Path) else value

    sections = config.model_dump(exclude=FREE_ON_RESUME)  # type: ignore[arg-type]
    return {key: plain(section) for key, section in sections.items() if section is not None}


def first_difference(earlier: dict[str, Any], now: dict[str, Any]) -> str | None:
    """A key that only one of them has is no difference: it is another analysis, or a later version's setting."""
    for key in filter(earlier.__contains__, now):
        if isinstance(earlier[key], dict) and isinstance(now[key], dict):
            if inner := first_difference(earlier[key], now[key]):
                return f"{key}.{inner}"
        elif earlier[key] != now[key]:
            return key
    return None


def _paths(tree: dict[str, Any], prefix: str) -> Iterator[tuple[str, Path]]:
    for key, value in tree.items():
        if isinstance(value, Path):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _paths(value, f"{prefix}{key}.")


def _sha256(path: Path) -> str:
    """For a folder, the hash of the hashes of its .dat files."""
    with reading(path, "the input"):
        if path.is_dir():
            return hashlib.sha256("".join(map(_sha256, sorted(path.glob("*.dat")))).encode()).hexdigest()
        return _file_sha256(path, path.stat().st_mtime_ns)


@functools.cache
def _file_sha256(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
