"""Run the tutorial's code, and put the figures that it saves in docs/tutorial/."""

import contextlib
import tempfile
from pathlib import Path

from PIL import Image

from tests.manual import DOCS, run_examples

COLOURS = 256
"""A palette makes the files a third of the size."""


def main() -> None:
    folder = DOCS / "tutorial"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run_examples(DOCS / "tutorial.md")
        for path in Path().glob("*.png"):
            with Image.open(path) as image:
                small = image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
            small.save(folder / path.name, optimize=True)


if __name__ == "__main__":
    main()
