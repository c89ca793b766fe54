"""A Sphinx extension that lets one Markdown page serve both GitHub and the site.

What only the site can show stands in an HTML comment, which GitHub hides:

    <!-- site
    any MyST directive
    -->

The comment `<!-- README -->` stands for the README, which is the site's front page.
"""

import re
from pathlib import Path
from typing import Any

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

README_MARK = "<!-- README -->"
SITE_ONLY = re.compile(r"^<!-- site\n(.*?)^-->$", re.DOTALL | re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:|#)([^)]+)\)")


def _from_docs(link: re.Match[str]) -> str:
    """A link that starts at the project's root, as it is written from docs/."""
    target = f"../{link[1]}".removeprefix("../docs/")
    return f"]({target})"


def _expand(app: Sphinx, page: str, source: list[str]) -> None:
    text = SITE_ONLY.sub(r"\1", source[0])
    if README_MARK in text:
        readme = Path(app.srcdir).parent / "README.md"
        app.env.note_dependency(readme)
        front_page = RELATIVE_LINK.sub(_from_docs, readme.read_text(encoding="utf-8"))
        text = text.replace(README_MARK, front_page)
    source[0] = text


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("source-read", _expand)
    app.add_lexer("csv", TextLexer)  # GitHub knows this language, and Pygments does not
    return {"parallel_read_safe": True}
