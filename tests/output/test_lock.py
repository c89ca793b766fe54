import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pycore import InputError
from pycore.output import lock


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.02)


def test_second_run_is_refused_until_the_first_ends(tmp_path):
    first = lock.Lock(tmp_path)
    with pytest.raises(InputError, match="another run"):
        lock.Lock(tmp_path)
    first.release()
    lock.Lock(tmp_path).release()
    assert not list(tmp_path.iterdir())


def test_lock_of_an_ended_process_is_taken_without_waiting(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    (tmp_path / lock.LOCK).write_text(f"{socket.gethostname()} {ended.pid} 7\n")
    monkeypatch.setattr(lock.time, "sleep", None)
    held = lock.Lock(tmp_path)
    assert held.is_held()
    held.release()


@pytest.mark.parametrize("text", ["another-node 1 7\n", ""])
def test_silent_lock_is_taken(tmp_path, monkeypatch, text):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.1)
    (tmp_path / lock.LOCK).write_text(text)
    held = lock.Lock(tmp_path)
    assert held.is_held()
    held.release()


def test_holder_notices_a_takeover(tmp_path):
    lost = threading.Event()
    first = lock.Lock(tmp_path, lost.set)
    (tmp_path / lock.LOCK).unlink()
    second = lock.Lock(tmp_path)
    assert lost.wait(30)
    first.release()
    assert second.is_held()
    second.release()


def test_a_change_of_directory_does_not_lose_the_lock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    held = lock.Lock(Path())
    monkeypatch.chdir(tmp_path.parent)
    assert held.is_held()
    held.release()
    assert not list(tmp_path.iterdir())
