"""Progress on standard error, as plain lines that suit a terminal and a batch job's log alike."""

import logging
import time

log = logging.getLogger("pycore")
SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """Counts finished tasks, and logs the count now and then."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._last_line = time.monotonic()

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("%s: %d of %d", self._label, self._done, self._total)
