"""A Sphinx extension for the API reference, which follows each module's `__all__`.

The comment `<!-- reference: MODULE -->` stands for its public names and the settings within them.
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any, get_args

from sphinx.application import Sphinx

import pycore
from pycore.contract import Result, Settings

MARK = re.compile(r"^<!-- reference: ([\w.]+) -->$", re.MULTILINE)
FOREIGN_BASES = "BaseException, Exception, dict, tuple, object"
RETURNED_ONLY = (Result, pycore.Observation)
"""Users do not call these classes, so their signatures would only be in the way."""
UNREADABLE_DEFAULT = re.compile(r"<(?:function |factory)(?:[^<>]|<[^<>]*>)*>")
BEFORE_NAPOLEON = 400
CODE_OR_BAR = re.compile(r"(`+[^`]*`+)|\|")


def _public_objects(module_name: str) -> dict[str, Any]:
    """By their full names, with the functions first."""
    module = importlib.import_module(module_name)
    found = {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    names = [name for name, each in found.items() if not inspect.ismodule(each)]
    names.sort(key=lambda name: inspect.isclass(found[name]))
    return {name: found[name] for name in names}


def _settings_within(annotation: Any) -> Iterator[type[Settings]]:
    """Every class of settings that a type holds, at any depth."""
    parts = get_args(annotation)
    if inspect.isclass(annotation) and issubclass(annotation, Settings):
        yield annotation
        parts = tuple(field.annotation for field in annotation.model_fields.values())
    for part in parts:
        yield from _settings_within(part)


def _directive(name: str, thing: Any, *, is_repeat: bool) -> str:
    kind = "class" if inspect.isclass(thing) else "function"
    lines = [f".. auto{kind}:: {name}"]
    if thing is Settings:
        lines.append("   :members:")
    elif kind == "class" and not issubclass(thing, Settings):  # users need only a section's keys
        lines.append("   :members:")
        lines.append(f"   :inherited-members: {FOREIGN_BASES}")
    if is_repeat:
        lines.append("   :no-index:")
    return "\n".join(lines)


def _expand(app: Sphinx, page: str, source: list[str]) -> None:
    listed = {name: _public_objects(name) for name in MARK.findall(source[0])}
    public = [thing for objects in listed.values() for thing in objects.values()]
    shown: list[Any] = []

    def section(mark: re.Match[str]) -> str:
        objects = dict(listed[mark[1]])
        for thing in listed[mark[1]].values():
            for nested in _settings_within(thing):
                if nested not in public + shown:
                    objects[f"{nested.__module__}.{nested.__name__}"] = nested
        directives = [f".. currentmodule:: {mark[1]}"]
        for name, thing in objects.items():
            directives.append(_directive(name, thing, is_repeat=thing in shown))
            shown.append(thing)
        return "```{eval-rst}\n" + "\n\n".join(directives) + "\n```"

    source[0] = MARK.sub(section, source[0])


def _plain_signature(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, signature: str | None, returns: Any
) -> tuple[str, None] | None:
    if not signature:
        return None
    if inspect.isclass(thing) and issubclass(thing, RETURNED_ONLY):
        return "", None
    return UNREADABLE_DEFAULT.sub("...", signature), None


def _is_hidden(
    app: Sphinx, what: str, name: str, thing: Any, skip: bool, options: Any
) -> bool | None:
    """The stored format's hook, and fields that have only Python's own docstring or a default."""
    is_bare_field = (inspect.getdoc(thing) or "").startswith("Alias for field number")
    is_default = getattr(thing, "__name__", name) != name and inspect.isfunction(thing)
    return True if name == "upgraded" or is_bare_field or is_default else None


def _escape_bars(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """In a docstring |v| is a length, which reStructuredText would take for a substitution."""
    for index, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[index] = CODE_OR_BAR.sub(lambda found: found[1] or r"\|", line)


def _give_no_type(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon takes what comes before an attribute's first colon for its type, so give it none."""
    if what in ("attribute", "property") and lines and ":" in lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("source-read", _expand)
    app.connect("autodoc-process-signature", _plain_signature)
    app.connect("autodoc-skip-member", _is_hidden)
    app.connect("autodoc-process-docstring", _escape_bars)
    app.connect("autodoc-process-docstring", _give_no_type, priority=BEFORE_NAPOLEON)
    return {"parallel_read_safe": True}
