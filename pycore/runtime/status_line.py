"""The line of a terminal or a notebook on which the progress bar is drawn.

It is one line, and the cursor is never hidden or moved up. So however the process ends, and
whatever else prints meanwhile, the terminal is left in order and no output is wiped.
"""

import functools
import os
import sys
from abc import ABC, abstractmethod
from contextlib import suppress

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.text import Text

from pycore.runtime import launcher

WIDEST_BAR = 24
# With less room than this there are only the words.
NARROWEST_BAR = 6
# For a notebook, and for a terminal that does not tell its width.
USUAL_COLUMNS = 100
ERASE_LINE = "\r\x1b[2K"


class StatusLine(ABC):
    """A line that can be drawn over."""

    def __init__(self) -> None:
        self._console = Console(
            file=sys.stderr, force_terminal=True, force_jupyter=False, color_system="standard"
        )
        self._shown = ""

    def draw(self, label: str, fraction: float, status: str) -> None:
        """Show the label, a bar that is filled to the fraction, and the status."""
        self._show(self._render(label, fraction, status))

    def erase(self) -> None:
        """Leave the line empty, with the cursor at its start."""
        self._show("")

    def _show(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            with suppress(OSError, ValueError):  # the work goes on if the terminal has gone
                self._replace(text)

    def _render(self, label: str, fraction: float, status: str) -> str:
        width = self._columns() - 1  # some terminals wrap once the last column is filled
        bar_width = min(WIDEST_BAR, width - len(f"{label}  {status}"))
        if bar_width < NARROWEST_BAR:
            line = Text(label)
            line.truncate(max(0, width - len(f": {status}")))
            line.append(f": {status}")
        else:
            bar = ProgressBar(total=1.0, completed=fraction, width=bar_width, complete_style="cyan")
            line = Text(f"{label} ")
            for segment in self._console.render(bar):
                line.append(segment.text, segment.style)
            line.pad_right(len(label) + 1 + bar_width - len(line))
            line.append(f" {status}")

        line.truncate(width)
        with self._console.capture() as capture:
            self._console.print(line, end="", soft_wrap=True)
        return capture.get()

    @abstractmethod
    def _columns(self) -> int: ...

    @abstractmethod
    def _replace(self, text: str) -> None: ...


class _TerminalLine(StatusLine):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor

    def _columns(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._descriptor).columns or USUAL_COLUMNS
        return USUAL_COLUMNS

    def _replace(self, text: str) -> None:
        # Unbuffered, since a signal handler may do this in the middle of another write.
        os.write(self._descriptor, (ERASE_LINE + text).encode(self._console.encoding, "replace"))


class _NotebookLine(StatusLine):
    """A notebook knows the carriage return, but has no code that erases."""

    def _columns(self) -> int:
        return USUAL_COLUMNS

    def _replace(self, text: str) -> None:
        padding = " " * (USUAL_COLUMNS - len(Text.from_ansi(text)))
        print(f"\r{text}{padding}", end="" if text else "\r", flush=True)


def find() -> StatusLine | None:
    """None if nobody is watching, as when standard error goes to a file."""
    if Console().is_jupyter:
        return _NotebookLine()
    if os.environ.get("TERM") == "dumb" or not launcher.is_first_rank():
        return None

    with suppress(AttributeError, OSError, ValueError):  # sys.stderr can be anything, or None
        if sys.stderr.isatty():
            return _TerminalLine(sys.stderr.fileno())
    descriptor = _launchers_terminal()
    return None if descriptor is None else _TerminalLine(descriptor)


@functools.cache
def _launchers_terminal() -> int | None:
    """Drawn on directly, so that no escape code can reach a file in which mpirun keeps output."""
    path = launcher.terminal()
    if path is not None:
        with suppress(OSError):
            return os.open(path, os.O_WRONLY | os.O_NOCTTY)
    return None
