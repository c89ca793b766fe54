"""`help()` explains every parameter and field of the public interface, in NumPy's style."""

import dataclasses
import inspect
import re
import typing
from functools import cached_property
from types import ModuleType

import pytest
from pydantic import BaseModel

import pycore
import pycore.contract
from pycore.analyses import ANALYSES

SECTIONS = r"^(?:Parameters|Attributes)\n-{4,}\n(.*?)(?=^\w[\w ]*\n-{4,}$|\Z)"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("pycore")


def public_things(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if isinstance(thing, ModuleType):
            yield from public_things(thing)
            continue
        yield f"{module.__name__}.{name}", thing
        if inspect.isclass(thing):
            yield from members(f"{module.__name__}.{name}", thing)
            yield from nested_settings(thing)


def members(path, kind):
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            is_method = isinstance(member, property | cached_property | classmethod)
            is_public = not name.startswith(("_", "model_")) and name not in explainable(kind)
            if is_public and (is_method or inspect.isfunction(member)):
                yield f"{path}.{name}", getattr(kind, name)


def nested_settings(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield f"{annotation.__module__}.{annotation.__name__}", annotation
        children = [field.annotation for field in annotation.model_fields.values()]
    else:
        children = typing.get_args(annotation)
    for child in children:
        yield from nested_settings(child)


def explainable(thing):
    if not inspect.isclass(thing):
        parameters = inspect.signature(thing).parameters if callable(thing) else ()
        return [name for name in parameters if name not in ("self", "cls")]
    if issubclass(thing, BaseModel):
        return list(thing.model_fields)
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"]
    return list(getattr(thing, "_fields", ()))


def explained(thing):
    """The names that head an entry with some text below it. A class inherits its bases' entries."""
    owners = thing.__mro__ if inspect.isclass(thing) else [thing]
    texts = [inspect.getdoc(owner) or "" for owner in owners]
    sections = "\n".join(re.findall(SECTIONS, "\n".join(texts), re.MULTILINE | re.DOTALL))
    heads = re.findall(r"^([*\w, ]+?)(?: : .*)?\n    \S", sections, re.MULTILINE)
    names = {name.strip("* ") for head in heads for name in head.split(",")}
    return names | set(ANALYSES) if "ranges" in names else names


THINGS = dict([*public_things(pycore), *public_things(pycore.contract)])
for analysis in ANALYSES.values():
    THINGS.update(nested_settings(analysis.section))
    THINGS.update(nested_settings(analysis.planting and analysis.planting.annotation))


@pytest.mark.parametrize("name", THINGS)
def test_help_explains_it(name):
    thing = THINGS[name]
    assert inspect.getdoc(thing)
    assert [each for each in explainable(thing) if each not in explained(thing)] == []


def test_help_shows_the_keys_of_settings_plainly():
    assert (
        str(inspect.signature(pycore.calibration.CalibrationSettings))
        == "(*, skies=200, inject=None, simulations=None)"
    )
