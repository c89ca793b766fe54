"""What a run has read, what it will do, and roughly what that costs."""

from typing import NamedTuple

import healpy

from pycore.calibration.pipeline import Searches
from pycore.config.bianchi import BianchiSection
from pycore.config.calibration import CalibrationSettings
from pycore.config.dipole import DipoleSettings
from pycore.dipole import marginal
from pycore.dipole.pipeline import analysis_nside
from pycore.dipole.view import View
from pycore.job import Job, SourcesJob
from pycore.runtime import ranks
from pycore.runtime.threads import thread_count
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import Observation
from pycore.sky.plausibility import compare_power
from pycore.sky.screening import screen

START_GIGABYTES, BYTES_PER_MAP_PIXEL, BYTES_PER_SOLVED_PIXEL = 0.42, 32, 350
# A dipole run that needs the marginal move takes about this many times as long.
MARGINAL_MOVE_COST = 8


class Step(NamedTuple):
    text: str
    core_seconds: float
    gigabytes: float


def describe(job: Job) -> str:
    sky, config = job.observation, job.config
    steps = [
        *([_sources(sky, job.source_inputs)] if job.source_inputs else []),
        *([_dipole(sky, config.dipole)] if config.dipole else []),
        *([_bianchi(sky, config.bianchi, job.high_l.lmax if job.high_l else 0)] if config.bianchi else []),
        *([_calibration(sky, config.calibrate, job.searches)] if config.calibrate else []),
    ]
    cores = ranks.size() * thread_count()
    seconds = 5 + sky.data.size * 5e-7 + sum(step.core_seconds for step in steps) / min(cores, 4 * len(steps))
    gigabytes = START_GIGABYTES + sky.data.size * BYTES_PER_MAP_PIXEL / 1e9 + max(step.gigabytes for step in steps)
    duration = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
    return "\n".join(
        [
            *_sky(job),
            *(step.text for step in steps),
            f"Ranks: {ranks.size()}, threads each: {thread_count()}",
            f"Expect about {duration}, within a factor 3 on a recent processor, and {gigabytes:.1f} GB for each rank",
        ]
    )


def _sky(job: Job) -> list[str]:
    sky = job.observation
    screening = screen(sky)
    half_power = next((ell for ell, value in enumerate(sky.transfer) if value**2 < 0.5), sky.lmax)
    bands = [
        f"{band.first}-{band.last} " + (f"{band.ratio:.2f}" if band.allowed else f"({band.ratio:.2f})")
        for band in compare_power(sky)
    ]
    return [
        f"Map: {job.origin}",
        f"Sky: Nside {sky.nside} ({healpy.nside2resol(sky.nside, arcmin=True):.1f}' pixels), {sky.frame}, "
        f"f_sky {sky.f_sky:.3f}; beam at half power at l = {half_power}; multipoles to {sky.lmax}",
        f"Power over the model's, by l (bracketed: not judged): {', '.join(bands)}",
        *screening.corrections,
        *screening.caveats,
    ]


def _iteration_seconds(nside: int) -> float:
    return 3e-4 + 0.03 * (nside / 128) ** 2


def _sources(sky: Observation, inputs: SourcesJob) -> Step:
    section, listed, nside = inputs.section, inputs.candidates, min(sky.nside, FINEST_NSIDE)
    count = 15 * len(section.models) if listed is None else sum(map(len, listed.values()))
    work = "a blind search" if listed is None else f"{count} listed candidates"
    null_skies = 0 if listed else section.variance_skies + (section.recalibrate.skies if section.recalibrate else 0)
    null_skies = section.information_skies if section.method == "whole_sky" else null_skies
    null_skies = min(null_skies, 8) if sky.is_isotropic and not section.recalibrate else null_skies
    each = (
        (0.4 if sky.is_isotropic else 1.5)
        + 15 * _iteration_seconds(nside)
        + 5 * (section.method == "paper")
        + 10 * (section.integrator == "multinest")
    )
    census = 0 if listed else len(section.models) * (3 + 400 * _iteration_seconds(min(nside, 128)))
    return Step(
        f"Sources: {' and '.join(section.models)}; {work}; {section.method} method, {section.integrator}",
        count * each + census + 15 * null_skies * _iteration_seconds(min(nside, 128)) + 150 * _iteration_seconds(nside),
        (12 * nside**2 * BYTES_PER_SOLVED_PIXEL + 2 * section.patch_bytes) / 1e9,
    )


def _dipole(sky: Observation, settings: DipoleSettings) -> Step:
    nside = analysis_nside(sky, settings)
    draws = min(max(2 * settings.target_ess, 800), settings.max_draws)
    sweeps = settings.chains * settings.warmup + draws + 400 + settings.null_skies
    if settings.sampler == "gibbs" and marginal.is_needed(View(degrade(sky, nside), settings), settings):
        sweeps *= MARGINAL_MOVE_COST
    trajectories = 4e-6 * settings.lmax**2 * (settings.model == "power_law")
    return Step(
        f"Dipole: model {settings.model} to l = {settings.lmax}, spectrum {settings.spectrum}; "
        f"{settings.chains} chains at Nside {nside}",
        sweeps * (18 * _iteration_seconds(nside) + trajectories),
        12 * nside**2 * BYTES_PER_SOLVED_PIXEL / 1e9,
    )


def _bianchi(sky: Observation, section: BianchiSection, high_lmax: int) -> Step:
    nside, modes = min(sky.nside, section.nside), (section.lmax + 1) ** 2
    above = f"a high-l likelihood to l = {high_lmax}" if high_lmax else "no high-l likelihood"
    camb = sum({"open_coupled": 130, "flat_decoupled": 60}.get(name, 0) for name in section.model) * (
        1 + high_lmax / 2000
    )
    evidence = 1.5 + 8 * (modes / 1089) ** 2 * (not sky.is_isotropic)
    if section.integrator == "multinest":
        evidence *= 3
    solves = 0 if sky.is_isotropic or section.mask_method == "noisy" else 5 * modes * _iteration_seconds(nside)
    return Step(
        f"Bianchi: {', '.join(section.model)}; {' and '.join(section.handedness)}; to l = {section.lmax} at "
        f"Nside {nside}; {above}; {section.integrator}",
        camb + solves + evidence * len(section.model) * len(section.handedness),
        0.15 + (12 * nside**2 * BYTES_PER_SOLVED_PIXEL + 60 * modes**2) / 1e9,
    )


def _calibration(sky: Observation, settings: CalibrationSettings, searches: Searches) -> Step:
    nside, bianchi = min(sky.nside, 128), searches.bianchi
    solve = 15 * _iteration_seconds(nside)
    grids = [solve / 4] * len(searches.sources) + [0.15] * (len(bianchi.handedness) if bianchi else 0)
    simulation = 2 * _iteration_seconds(min(sky.nside, FINEST_NSIDE))
    shared = 300 * solve * bool(searches.sources) + 50 * solve * bool(searches.dipole)
    seconds, planted = shared + settings.skies * (simulation + solve + sum(grids)), ""
    if inject := settings.inject:
        seconds += sum(
            inject.skies * (4 * solve + 12 * grid) + inject.coverage_skies * 2 * (solve + grid) for grid in grids
        )
        planted = f"; signals planted in {inject.skies}, and in {inject.coverage_skies} for coverage"
    return Step(f"Calibration: {settings.skies} isotropic skies{planted}", seconds, 0.25 + 0.5 * (nside / 128) ** 2)
