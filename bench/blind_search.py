"""The whole command on a sky like WMAP's W band, from start-up to the last figure."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .timing import seconds, yardstick_seconds


class BlindSearch:
    """PYCORE_BENCH_MASK names the Planck common mask. Without it, a cut and holes mask about as much."""

    timeout = 3600

    def setup_cache(self) -> dict[str, float]:
        sky: dict[str, Any] = {
            "simulate": {"nside": 512, "noise_contrast": 5},
            "beam": {"fwhm_arcmin": 13.2},
            "noise": {"cl_uK2": 0.02},
            "spectrum": "wmap7",
        }
        if mask := os.environ.get("PYCORE_BENCH_MASK"):
            sky["mask"] = mask
        else:
            sky["simulate"] |= {"galactic_cut_deg": 13, "holes": 1500}
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder) / "config.yaml"
            config.write_text(json.dumps({"output": "out", "seed": 1, "sky": sky, "sources": {}}))
            command = [sys.executable, "-m", "pycore.run", str(config)]
            elapsed = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {"seconds": elapsed, "yardstick": yardstick_seconds(), "gigabytes": peak_bytes / 1e9}

    def track_seconds(self, measured: dict[str, float]) -> float:
        return measured["seconds"]

    def track_yardsticks(self, measured: dict[str, float]) -> float:
        return measured["seconds"] / measured["yardstick"]

    def track_peak_gigabytes(self, measured: dict[str, float]) -> float:
        return measured["gigabytes"]
