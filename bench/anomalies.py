"""Whole runs of the classic anomalies, in yardsticks and against a plain healpy loop."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import ClassVar

import pycore
from pycore.anomalies.settings import CLASSIC

from . import healpy_loop
from .launch import Sections, measure_run
from .skies import SEED, SMOOTHED, smica
from .timing import Figures, yardstick_seconds

CORES = 2
LOOP_SKIES_PER_CORE = 48

RUNS: dict[str, Sections] = {
    "all_seven": {"skies": 100_000},
    "no_local_variance": {
        "skies": 1_000_000,
        "statistics": [name for name in CLASSIC if name != "local_variance_dipole"],
    },
}


def _loop_skies_per_second() -> float:
    """With a loop on each core, which is faster than healpy's own threads."""
    sky = pycore.read_sky(**smica(), seed=SEED)
    arguments = (sky.mask, sky.signal_spectrum, SMOOTHED["noise"]["rms_uK"], LOOP_SKIES_PER_CORE)
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        loops = [pool.submit(healpy_loop.seconds_per_sky, *arguments) for _ in range(CORES)]
        return sum(1 / loop.result() for loop in loops)


def _measure(settings: Sections) -> Figures:
    figures = measure_run({"sky": smica(), "anomalies": settings}, rank_count=CORES)
    figures["yardstick"] = yardstick_seconds()
    figures["loop"] = settings["skies"] / _loop_skies_per_second()
    return figures


class Anomalies:
    """From start-up to the last figure, with the scans, on two ranks of one thread each.

    The loop's time is scaled from a few dozen skies, and always covers all seven statistics.
    """

    timeout = 3600
    params: ClassVar = list(RUNS)
    param_names: ClassVar = ["work"]

    def setup_cache(self) -> dict[str, Figures]:
        return {work: _measure(settings) for work, settings in RUNS.items()}

    def track_seconds(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["seconds"]

    def track_yardsticks(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["seconds"] / measured[work]["yardstick"]

    def track_speed_up_from_healpy(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["loop"] / measured[work]["seconds"]

    def track_peak_gigabytes(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["gigabytes"]

    def track_megabytes_left(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["megabytes"]
