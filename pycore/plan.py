"""What a run has read, what it will do, and roughly what that costs."""

from collections.abc import Iterator

import healpy
import numpy as np

from pycore.analyses import ANALYSES
from pycore.calibration.cost import calibration_cost
from pycore.contract import Cost
from pycore.job import Job
from pycore.runtime import ranks
from pycore.runtime.threads import thread_count
from pycore.sky.checks.plausibility import Band, compare_power
from pycore.sky.checks.screening import screen

START_SECONDS = 5.0
START_GIGABYTES = 0.42
SECONDS_PER_MAP_PIXEL = 5e-7
BYTES_PER_MAP_PIXEL = 32
USEFUL_CORES_PER_STEP = 4
LONGEST_IN_SECONDS = 100


def describe(job: Job) -> str:
    """The plan, as `--check` prints it."""
    costs = list(_costs(job))
    lines = [
        *_sky_lines(job),
        *(cost.text for cost in costs),
        f"Ranks: {ranks.size()}, threads each: {thread_count()}",
        _expectation(costs, job.observation.data.size),
    ]
    return "\n".join(lines)


def _costs(job: Job) -> Iterator[Cost]:
    for name, request in job.requests.items():
        analysis = ANALYSES[name]
        if analysis.cost is None:
            yield Cost(f"{analysis.title}: its time is not in the estimate", 0.0)
        else:
            yield analysis.cost(job.observation, request)
    if job.config.calibrate is not None:
        yield calibration_cost(job.observation, job.config.calibrate, job.requests)


def _expectation(costs: list[Cost], map_pixels: int) -> str:
    cores = min(ranks.size() * thread_count(), USEFUL_CORES_PER_STEP * len(costs))
    work_seconds = sum(cost.core_seconds for cost in costs) / cores
    seconds = START_SECONDS + map_pixels * SECONDS_PER_MAP_PIXEL + work_seconds
    duration = f"{seconds:.0f} s" if seconds < LONGEST_IN_SECONDS else f"{seconds / 60:.0f} min"

    map_gigabytes = map_pixels * BYTES_PER_MAP_PIXEL / 1e9
    gigabytes = START_GIGABYTES + map_gigabytes + max(cost.gigabytes for cost in costs)
    return (
        f"Expect about {duration}, within a factor 3 on a recent processor, "
        f"and {gigabytes:.1f} GB for each rank"
    )


def _sky_lines(job: Job) -> list[str]:
    sky = job.observation
    screening = screen(sky)
    pixel_arcmin = healpy.nside2resol(sky.nside, arcmin=True)
    half_power = np.flatnonzero(sky.transfer**2 < 0.5).min(initial=sky.lmax)
    bands = ", ".join(map(_band_text, compare_power(sky)))
    return [
        f"Map: {job.origin}",
        f"Sky: Nside {sky.nside} ({pixel_arcmin:.1f}' pixels), {sky.frame}, f_sky {sky.f_sky:.3f}; "
        f"beam at half power at l = {half_power}; multipoles to {sky.lmax}",
        f"Power over the model's, by l (bracketed: not judged): {bands}",
        *screening.corrections,
        *screening.caveats,
    ]


def _band_text(band: Band) -> str:
    ratio = f"{band.ratio:.2f}" if band.allowed else f"({band.ratio:.2f})"
    return f"{band.first}-{band.last} {ratio}"
