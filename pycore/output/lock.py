"""One run to a folder, on file systems without flock too.

The holder keeps rewriting a file, to show that it lives.
"""

import itertools
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pycore.errors import InputError

LOCK = ".pycore-lock"
BEAT_SECONDS = 1.0
# A holder that is silent for this long has died. A network file system can lag by seconds.
SILENCE_SECONDS = 20.0
LOOKS_PER_BEAT = 4


class Lock:
    """Held from when it is made. Raises InputError if a living run holds the folder.

    Another run may take the lock while this one is suspended. A thread then calls `on_lost`.
    """

    def __init__(self, folder: Path, on_lost: Callable[[], object] = lambda: None) -> None:
        self._path = folder.absolute() / LOCK
        self._released = threading.Event()
        while True:
            try:
                self._file = self._path.open("xb", buffering=0)
                break
            except FileExistsError:
                self._remove_if_abandoned()

        self._identity = os.fstat(self._file.fileno())
        self._beat(0)
        threading.Thread(target=self._keep_beating, args=(on_lost,), daemon=True).start()

    def is_held(self) -> bool:
        """Whether the lock file is still the one that this run made."""
        try:
            return os.path.samestat(self._identity, self._path.stat())
        except FileNotFoundError:
            return False

    def release(self) -> None:
        """It leaves the file alone if another run has taken over."""
        self._released.set()
        with suppress(OSError):
            if self.is_held():
                self._path.unlink()

    def _beat(self, count: int) -> None:
        line = f"{socket.gethostname()} {os.getpid()} {count}\n"
        with suppress(OSError):  # a full disk is reported by whoever saves work
            os.pwrite(self._file.fileno(), line.encode(), 0)
            os.fsync(self._file.fileno())

    def _keep_beating(self, on_lost: Callable[[], object]) -> None:
        with self._file:
            for count in itertools.count(1):
                if self._released.wait(BEAT_SECONDS):
                    return
                self._beat(count)
                if not self.is_held() and not self._released.is_set():
                    on_lost()
                    return

    def _remove_if_abandoned(self) -> None:
        with suppress(FileNotFoundError):
            first = self._path.read_bytes()
            deadline = time.monotonic() + SILENCE_SECONDS
            while not _has_ended_here(first) and time.monotonic() < deadline:
                time.sleep(BEAT_SECONDS / LOOKS_PER_BEAT)
                latest = self._path.read_bytes()
                if latest != first:
                    host_and_process = latest.decode(errors="replace").split()[:2]
                    holder = " process ".join(host_and_process)
                    raise InputError(
                        f"another run ({holder}) is using the output folder {self._path.parent}"
                    )
            self._path.unlink()


def _has_ended_here(text: bytes) -> bool:
    """Whether the holder was a process of this node, and is gone. Signal 0 only asks."""
    try:
        host, process, _ = text.decode().split()
        if host == socket.gethostname():
            os.kill(int(process), 0)
    except ProcessLookupError:
        return True
    except (ValueError, PermissionError):
        pass
    return False
