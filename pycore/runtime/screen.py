"""What the command prints. No state of the screen may stop a run, or lose its results."""

import codecs
import io
import logging
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from pycore.runtime.progress import log

SPELLING_OUT = "pycore-spell-out"
SPELLINGS = {
    "±": "+/-",
    "×": "x",
    "−": "-",
    "–": "-",
    "⁻": "-",
    "─": "-",
    "━": "-",
    "│": "|",
    "·": ".",
    "…": "...",
    "→": "->",
    "∞": "inf",
    "°": " deg",
    "′": "'",
    "µ": "u",
    "≤": "<=",
    "≥": ">=",
    "≲": "<~",
    "≈": "~",
    "√": "sqrt",
    "²": "^2",
    "λ": "lambda",
    "Λ": "Lambda",
}


def allow_any_encoding() -> None:
    """Have standard output and error spell out the symbols that their encoding lacks."""
    codecs.register_error(SPELLING_OUT, _spell_out)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELLING_OUT)


def say(text: str) -> None:
    """Print to standard output, unless nobody reads it any more, as after ``| head``."""
    _write(sys.stdout, f"{text}\n")


def complain(text: str) -> None:
    """As `say`, to standard error."""
    _write(sys.stderr, f"{text}\n")


class LogLines(logging.Handler):
    """The log on standard error, in paragraphs that stand between the results."""

    def __init__(self) -> None:
        super().__init__()
        self._has_open_paragraph = False

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Within the block, pycore's log comes here from the level INFO."""
        level = log.level
        log.addHandler(self)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.setLevel(level)
            log.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """Print one line."""
        self._has_open_paragraph = True
        complain(self.format(record))

    def end_paragraph(self) -> None:
        """Leave a blank line after the latest lines, if there were any."""
        if self._has_open_paragraph:
            complain("")
        self._has_open_paragraph = False


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:  # it was closed before Python started
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # The text stays in the buffer, on which Python would fail again as it ends.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    symbols = error.object[error.start : error.end]
    return "".join(map(_in_ascii, symbols)), error.end


def _in_ascii(symbol: str) -> str:
    if symbol in SPELLINGS:
        return SPELLINGS[symbol]
    name = unicodedata.name(symbol, "")
    if name.startswith("GREEK"):
        letter = name.split()[-1]
        return letter.capitalize() if symbol.isupper() else letter.lower()
    if unicodedata.combining(symbol):
        return ""
    plain = unicodedata.normalize("NFKD", symbol).encode("ascii", "ignore")  # such as l for ℓ
    return (plain or symbol.encode("ascii", "backslashreplace")).decode()
