"""report.html: one page that holds its own figures. Jinja escapes every value, so users' text stays text."""

import base64
import io
import json
import sys
from collections.abc import Mapping
from typing import Any

import jinja2
from ruamel.yaml import YAML

from pycore.output import verdict
from pycore.sources.detection import STRONG


def render(summary: Mapping[str, Any], images: Mapping[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pycore.output"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"verdict": verdict.jeffreys_verdict, "p_text": verdict.p_text, "yaml": _as_yaml}
    plain = json.loads(json.dumps(summary))
    return environment.get_template("report.html").render(
        summary=plain,
        answer=verdict.answer(plain),
        strong=STRONG,
        findings=list(verdict.findings(plain)),
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
    )


def _as_yaml(tree: Any) -> str:
    writer = YAML()
    writer.default_flow_style = None  # a list of numbers takes one line
    writer.width = sys.maxsize  # folding would split a path at its spaces
    writer.dump(tree, text := io.StringIO())
    return text.getvalue()
