"""The fingerprint of inputs, which names the pieces that were computed from them.

Inputs that differ must never have one fingerprint, or a stale piece would give a wrong number.
Inputs that are the same should have one in every process, so no address or order of a set counts.

A user's function counts by its code, and by the values that it can see: its defaults, its closure
and the globals that it names. Any other object counts by what pickle would save of it.
"""

import copyreg
import dataclasses
import dis
import functools
import hashlib
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from pydantic import BaseModel

FINGERPRINT_LENGTH = 20  # hexadecimal digits
PICKLE_PROTOCOL = 4
PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes, range)
# Code in these folders is a library's. Its globals, which are mostly caches, are not followed.
LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    f"{Path(__file__).parent.parent}/",
)


class Identity(NamedTuple):
    """What tells some inputs from all others.

    Attributes
    ----------
    fingerprint : str
        A short hash.
    opaque : list of str
        The types of any objects that cannot be looked into. The fingerprint is then a random one.
    """

    fingerprint: str
    opaque: list[str]


def identify(inputs: Mapping[str, Any]) -> Identity:
    """The identity of named inputs, which changes with any digit of them."""
    hasher = _Hasher()
    digest = hasher.digest(inputs)
    return Identity(digest.hex()[:FINGERPRINT_LENGTH], hasher.opaque)


def fingerprint(inputs: Mapping[str, Any]) -> str:
    """That of `identify`, for inputs that hold no object of a user's."""
    return identify(inputs).fingerprint


class _Hasher:
    def __init__(self) -> None:
        self.opaque: list[str] = []
        # The depth of each object that is being looked into, since it may refer to itself.
        self._depths: dict[int, int] = {}

    def digest(self, value: Any) -> bytes:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if type(value) in PLAIN_TYPES:
            return _sha256(repr(value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            pixels = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return _sha256(f"{value.shape} {value.dtype}") + hashlib.sha256(pixels.data).digest()
        if id(value) in self._depths:
            return _sha256(f"the object at depth {self._depths[id(value)]}")

        self._depths[id(value)] = len(self._depths)
        try:
            digests = [self.digest(part) for part in _parts(value)]
        except (_Opaque, RecursionError):
            self.opaque.append(type(value).__qualname__)
            return uuid.uuid4().bytes
        finally:
            del self._depths[id(value)]

        if isinstance(value, set | frozenset):
            digests.sort()
        return hashlib.sha256(_sha256(type(value).__qualname__) + b"".join(digests)).digest()


class _Opaque(Exception):
    pass


def _sha256(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _parts(value: Any) -> list[Any]:
    """All that makes the value what it is."""
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable]
    if isinstance(value, ModuleType):
        return [value.__name__]

    # Values of its functions also show a change in a file or a library that they call on.
    samples = value.likeness() if hasattr(type(value), "likeness") else None
    if _is_users(type(value).__module__):
        return [samples, type(value), *_pickled_parts(value)]
    contents = _contents(value)
    return contents if samples is None else [samples, *contents]


def _contents(value: Any) -> list[Any]:
    """Of an object of pycore or a library. What it has merely cached is left out, where known."""
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, BaseModel):
        return list(value)
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if scipy.sparse.issparse(value):
        entries = value.tocoo()
        return [value.shape, entries.row, entries.col, entries.data]
    if isinstance(value, Path):
        return [str(value), _file_digest(value)]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, np.vectorize):
        return [value.pyfunc, value.otypes, value.excluded, value.signature]
    if isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
        raise _Opaque  # np.frompyfunc hides its function
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> list[Any]:
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        recipe = reduce(value) if reduce else value.__reduce_ex__(PICKLE_PROTOCOL)
    except Exception:  # a class may refuse in any way
        raise _Opaque from None
    if isinstance(recipe, str):  # a name, as of a ufunc or of a function with a cache
        return [recipe, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _file_digest(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None


def _class_parts(kind: type) -> list[Any]:
    if not _is_users(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [kind.__qualname__, kind.__bases__, members]


def _function_parts(function: FunctionType) -> list[Any]:
    code = function.__code__
    seen = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            seen[name] = cell.cell_contents

    if _is_users(function.__globals__.get("__name__")):
        for name in _global_names(code):
            if name in function.__globals__:
                seen[name] = function.__globals__[name]
        attributes = [name for each in _with_nested(code) for name in each.co_names]
        for name, value in list(seen.items()):
            seen |= _module_values(name, value, attributes)

    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__qualname__, code, defaults, seen, vars(function)]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    for each in _with_nested(code):
        for instruction in dis.get_instructions(each):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield instruction.argval


def _module_values(name: str, value: Any, attributes: list[str]) -> dict[str, Any]:
    """What a function may read from a module of the user's, as in ``models.WIDTH``."""
    if not isinstance(value, ModuleType) or not _is_users(value.__name__):
        return {}
    found = {}
    for attribute in attributes:
        if attribute in vars(value):
            member = vars(value)[attribute]
            others = [each for each in attributes if each != attribute]
            found[f"{name}.{attribute}"] = member
            found |= _module_values(f"{name}.{attribute}", member, others)
    return found


def _is_users(module_name: str | None) -> bool:
    """Whether the module is a script, a notebook or a module that is not installed."""
    name = module_name or ""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return not path.startswith(LIBRARY_FOLDERS)
