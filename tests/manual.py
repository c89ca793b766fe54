"""The manual's examples: finding them in its pages, and running them."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
NEEDS_PLANCK = "<!-- needs Planck's files -->\n"


def blocks(page, language, *, mark=""):
    """A page's fenced blocks. One that follows a comment is given only if that is the `mark`."""
    text = page.read_text(encoding="utf-8")
    pattern = f"(<!--[^\n]*-->\n)?```{language}\n(.*?)```"
    found = re.findall(pattern, text, re.DOTALL)
    return [code for comment, code in found if comment == mark]


def run_examples(page):
    """Run a page's Python in turn, in the working directory, and return the names that it bound."""
    names = {}
    for number, code in enumerate(blocks(page, "python"), start=1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), names)
    return names
