"""Kill the command at random moments, resume it, and compare with an unbroken run."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from pycore.runtime import ranks
from tests.test_run import numbers
from validation.page import section, table

KILLS_EACH = 34
SKY = {
    "simulate": {"nside": 16, "galactic_cut_deg": 10, "noise_contrast": 3},
    "beam": {"fwhm_arcmin": 480},
    "noise": {"rms_uK": 5},
}
BUBBLE = {"model": "bubble", "lon_deg": 60, "lat_deg": 30, "size_deg": 25, "amplitude": 1e-4}
ANALYSES = {
    "sources": {"models": ["bubble"], "patch_memory_mb": 4, "variance_skies": 48},
    "dipole": {"model": "power_law", "lmax": 12, "target_ess": 400},
    "bianchi": {"lmax": 20},
}
LAUNCHER_PREFIXES = "PMI", "HYDRA", "OMPI", "SLURM", "PALS", "MPI"


def _run(
    config: Path, folder: Path, rank_count: int, seconds: float | None, sign: signal.Signals
) -> float | None:
    """The time from the printed plan to the end, or None if the signal came first."""
    launcher = ["mpirun", "-n", str(rank_count)] if rank_count > 1 else []
    command = [
        *launcher,
        sys.executable,
        "-m",
        "pycore.run",
        str(config),
        "--output",
        str(folder),
        "--resume",
    ]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_PREFIXES)
    }
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        start = time.monotonic()
        try:
            if process.wait(seconds):
                raise RuntimeError(f"{command} ended with status {process.returncode}")
            return time.monotonic() - start
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, sign)
            process.communicate()
            return None


def _trial(name: str, folder: Path) -> list[object]:
    rng, config = np.random.default_rng(0), folder / "config.yaml"
    simulate = SKY["simulate"] | {"sources": [BUBBLE]}
    config.write_text(json.dumps({"sky": SKY | {"simulate": simulate}, name: ANALYSES[name]}))

    def results(run: str) -> np.ndarray:
        return np.array(numbers(json.loads((folder / run / "summary.json").read_text())[name]))

    duration, exact = (
        _run(config, folder / "whole", 1, None, signal.SIGKILL) or 0.0,
        results("whole"),
    )
    kills, runs, worst = 0, 0, 0.0
    while kills < KILLS_EACH:
        runs, finished = runs + 1, None
        while finished is None:
            sign = signal.Signals(
                rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            )
            seconds = rng.uniform(0, duration / 2) if kills < KILLS_EACH else None
            finished = _run(config, folder / str(runs), rng.choice([1, 1, 2]), seconds, sign)
            kills += finished is None
        worst = max(
            worst, np.max(np.abs(results(str(runs)) - exact) / np.maximum(np.abs(exact), 1e-30))
        )
    return [name, kills, runs, exact.size, f"{worst:.0e}"]


def report() -> str:
    def rows() -> list[list[object]]:
        with tempfile.TemporaryDirectory() as folder:
            return [_trial(name, Path(tempfile.mkdtemp(dir=folder))) for name in ANALYSES]

    return section(
        "Kills",
        "Each run on a masked sky at Nside 16 is sent SIGKILL, SIGTERM or SIGINT at a random moment, and resumed on "
        "one rank or two, until it ends. The numbers in its summary are compared with an unbroken run's on one rank.",
        table(
            ["analysis", "kills", "runs", "numbers", "largest relative change"], ranks.on_root(rows)
        ),
    )
