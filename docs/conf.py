"""The manual as a site: ./run sphinx-build -W docs build/site"""

import sys
from pathlib import Path

import pycore

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "pycore"
release = pycore.__version__
language = "en"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "pages", "reference"]

# Links to headings are spelt as GitHub spells them, and one that leads nowhere is a warning.
myst_heading_anchors = 4
# Indented blocks hold commands and equations, which are not Python.
highlight_language = "none"
# Only dashes are typeset, since a curled quote could be taken for a prime.
smartquotes_action = "D"

default_role = "literal"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, in words and with units
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"pycore {release}"
html_static_path = ["_site/manual.css"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
