"""What a run has read, what it will do, and roughly what that costs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import healpy
import numpy as np

from pycore.job import Job
from pycore.runtime import memory, ranks
from pycore.runtime.progress import duration
from pycore.runtime.threads import thread_count
from pycore.sky.checks.plausibility import Band, compare_power
from pycore.sky.checks.screening import screen
from pycore.sky.preparation import fitted_templates

# To start, and to read and check the map, which every rank does.
START_SECONDS = 2.0
SECONDS_PER_MAP_PIXEL = 2e-7
# In core-seconds, for each step's figures and files.
OUTPUT_SECONDS = 1.0
USEFUL_CORES_PER_STEP = 4
# A longer run is flagged.
LONG_SECONDS = 3600


class Estimate(NamedTuple):
    """What a job is expected to take, on the ranks at hand."""

    seconds: float
    gigabytes: float
    """For each rank."""
    core_seconds: dict[str, float]
    """By step."""


def describe(job: Job) -> str:
    """The plan, as `--check` prints it."""
    steps = [cost.text for cost in job.costs]
    return "\n".join([*sky_lines(job), *steps, *cost_lines([estimate(job)])])


def estimate(job: Job) -> Estimate:
    """From its steps' own costs."""
    cores = min(ranks.size() * thread_count(), USEFUL_CORES_PER_STEP * len(job.costs))
    work_seconds = sum(cost.core_seconds + OUTPUT_SECONDS for cost in job.costs) / cores
    seconds = START_SECONDS + job.observation.data.size * SECONDS_PER_MAP_PIXEL + work_seconds
    by_step = {step: cost.core_seconds for step, cost in zip(job.steps, job.costs, strict=True)}
    return Estimate(seconds, job.gigabytes, by_step)


def cost_lines(estimates: Sequence[Estimate]) -> list[str]:
    """The end of the plan, for jobs that run one after another."""
    by_step: dict[str, float] = defaultdict(float)
    for each in estimates:
        for step, core_seconds in each.core_seconds.items():
            by_step[step] += core_seconds
    seconds = sum(each.seconds for each in estimates)
    gigabytes = max(each.gigabytes for each in estimates)
    return [
        f"Ranks: {ranks.size()}, threads each: {thread_count()}",
        f"Expect about {duration(seconds)}, within a factor 3 on a recent processor, "
        f"and {gigabytes:.1f} GB for each rank",
        *_warnings(Estimate(seconds, gigabytes, by_step)),
    ]


def _warnings(whole: Estimate) -> Iterator[str]:
    if whole.seconds > LONG_SECONDS:
        slowest = max(whole.core_seconds, key=whole.core_seconds.__getitem__)
        fraction = whole.core_seconds[slowest] / sum(whole.core_seconds.values())
        yield (
            f"Warning: this run may take hours, {fraction:.0%} of them for {slowest}. "
            "If it is stopped, --resume continues it."
        )

    available = memory.node_gigabytes()
    needed = whole.gigabytes * ranks.size_on_node()
    if needed > available:
        fitting = int(available / whole.gigabytes)
        remedy = f"run at most {fitting} on a node" if fitting else "even one rank is too many"
        yield (
            f"Warning: the ranks on this node may need {needed:.1f} GB, and it has "
            f"{available:.1f} GB: {remedy}."
        )


def sky_lines(job: Job) -> list[str]:
    """What was read, and what the checks made of it."""
    sky = job.observation
    screening = screen(sky)
    pixel_arcmin = healpy.nside2resol(sky.nside, arcmin=True)
    half_power = np.flatnonzero(sky.transfer**2 < 0.5).min(initial=sky.lmax)
    bands = ", ".join(map(_band_text, screening.bands or compare_power(sky)))
    has_fit = sky.template_names and not screening.refusal
    return [
        f"Map: {job.origin}",
        f"Sky: Nside {sky.nside} ({pixel_arcmin:.1f}' pixels), {sky.frame}, f_sky {sky.f_sky:.3f}; "
        f"beam at half power at l = {half_power}; multipoles to {sky.lmax}",
        f"Power over the model's, by l (bracketed: not judged): {bands}",
        *(repr(fitted_templates(sky)).splitlines() if has_fit else ()),
        *screening.corrections,
        *screening.caveats,
    ]


def _band_text(band: Band) -> str:
    ratio = f"{band.ratio:.2f}" if band.allowed else f"({band.ratio:.2f})"
    return f"{band.first}-{band.last} {ratio}"
