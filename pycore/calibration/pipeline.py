"""The data and isotropic skies, through the very same statistics."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.compression import compress
from pycore.bianchi.high_l import HighL
from pycore.bianchi.pipeline import check_request as check_bianchi
from pycore.calibration.bianchi_probe import BianchiProbe
from pycore.calibration.dipole_probe import DipoleProbe
from pycore.calibration.injection import recover
from pycore.calibration.p_values import allowed_exceeding, joint_p_value, p_value
from pycore.calibration.probe import Probe
from pycore.calibration.results import CalibrationResult, Searched, Statistic
from pycore.calibration.source_probe import SourceProbe
from pycore.config.bianchi import BianchiSettings
from pycore.config.calibration import CalibrationSettings, InjectionSettings
from pycore.config.dipole import DipoleSettings
from pycore.config.sources import SearchSettings
from pycore.dipole.field import require_resolved
from pycore.dipole.pipeline import analysis_nside
from pycore.errors import ConvergenceError, InputError
from pycore.runtime import checkpoint, ranks
from pycore.runtime.progress import log
from pycore.runtime.streams import stream
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.floor import with_low_floor
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.null_skies import filter_null_sky
from pycore.sky.observation import Observation
from pycore.sky.screening import screened
from pycore.sky.simulate import draw_sky
from pycore.sources.grid import build_grids, require_one_profile
from pycore.sources.models import SourceModel
from pycore.sources.resolutions import DETECTION_NSIDE

SKIES_PER_TASK = 4


class Searches(NamedTuple):
    """The ways of looking."""

    sources: Sequence[SourceModel] = ()
    dipole: DipoleSettings | None = None
    bianchi: BianchiSettings | None = None
    source_settings: SearchSettings | None = None
    high_l: HighL | None = None


class Battery:
    """Every probe that the searches need, for a screened observation. Under MPI every rank makes one."""

    def __init__(self, observation: Observation, searches: Searches, seed: int) -> None:
        self.observation, self.probes = degrade(observation, FINEST_NSIDE), list[Probe]()
        at_nside = functools.cache(functools.partial(degrade, self.observation))
        inverse_of = functools.cache(InverseCovariance)

        # The analyses' own checkpoints hold F and P, if they have run.
        if searches.sources:
            inverse = inverse_of(at_nside(DETECTION_NSIDE))
            skies = (searches.source_settings or SearchSettings()).information_skies
            with checkpoint.within("sources"):
                grids = build_grids(inverse, searches.sources, skies=skies, seed=seed)
            self.probes += [SourceProbe(inverse, grid) for grid in grids]
        if searches.dipole and searches.dipole.dimensions:
            averaged = at_nside(analysis_nside(observation, searches.dipole))
            inverse = inverse_of(with_low_floor(averaged, searches.dipole.lmax + 1))
            with checkpoint.within("calibration"):
                self.probes.append(DipoleProbe(inverse, searches.dipole, seed))
        if bianchi := searches.bianchi:
            inverse = inverse_of(with_low_floor(at_nside(bianchi.nside), bianchi.lmax))
            with checkpoint.within("bianchi"):
                likelihood = compress(
                    inverse.observation, bianchi.model_copy(update={"mask_method": "exact"}), seed, inverse
                )
            for coupled in sorted({family == "open_coupled" for family in bianchi.model}):
                self.probes += [
                    BianchiProbe(
                        inverse, likelihood, bianchi, h, coupled=coupled, has_high_l=searches.high_l is not None
                    )
                    for h in bianchi.handedness
                ]
        self.descriptions = [description for probe in self.probes for description in probe.descriptions]

    def measure(self, pixels: Real) -> Real:
        """A value for each description. Probes at one resolution share one solve."""
        sky = self.observation.with_data(pixels)
        filtered = functools.cache(
            lambda inverse: filter_null_sky(inverse, degrade(sky, inverse.observation.nside).data)
        )
        values = np.concatenate([probe.measure(filtered(probe.inverse)) for probe in self.probes])
        if not np.all(np.isfinite(values)):
            raise ConvergenceError("a statistic of the calibration is not finite")
        return values

    def null_values(self, skies: int, seed: int) -> Real:
        """[sky, description]. Each sky has its own stream, so a longer list starts with the shorter one."""
        names = hashlib.sha256(" ".join(each.name for each in self.descriptions).encode()).hexdigest()[:12]

        def batch(indices: range) -> Real:
            maps = (draw_sky(self.observation, stream(seed, "calibration", index))[0] for index in indices)
            return np.array([self.measure(pixels) for pixels in maps])

        batches = ranks.map_tasks(
            lambda each: checkpoint.remembered(f"null-{names}-{each.start}-{each.stop}", lambda: batch(each)),
            [range(first, min(first + SKIES_PER_TASK, skies)) for first in range(0, skies, SKIES_PER_TASK)],
            label="Calibration: batches of null skies",
        )
        return np.concatenate(batches)


def calibrate(
    observation: Observation,
    settings: CalibrationSettings | None = None,
    *,
    sources: Sequence[SourceModel] = (),
    dipole: DipoleSettings | None = None,
    bianchi: BianchiSettings | None = None,
    source_settings: SearchSettings | None = None,
    high_l: HighL | None = None,
    seed: int = 0,
) -> CalibrationResult:
    """p-values for the searches named, and one for them all. Under MPI every rank calls it, and gets the result."""
    settings, searches = settings or CalibrationSettings(), Searches(sources, dipole, bianchi, source_settings, high_l)
    ranks.require_alike(observation=observation, settings=settings, **searches._asdict(), seed=seed)
    check_request(observation, settings, searches)
    log.info("Calibration: the work that all skies share")
    battery = Battery(screened(observation), searches, seed)
    values = ranks.on_root(lambda: battery.measure(battery.observation.data))
    with checkpoint.within("calibration"):
        nulls = battery.null_values(settings.skies, seed)
        statistics = {
            description.name: Statistic(description, float(value), null, p_value(value, null))
            for description, value, null in zip(battery.descriptions, values, nulls.T, strict=True)
        }
        recoveries = {}
        for probe in battery.probes:
            if settings.inject is not None:
                name = probe.descriptions[0].name
                recoveries[name] = recover(probe, statistics[name].null_values, settings.inject, seed)
    searched = Searched(observation.data_sha256, tuple(sources), dipole, bianchi)
    return CalibrationResult(settings, statistics, joint_p_value(values, nulls), recoveries, searched)


def check_request(observation: Observation, settings: CalibrationSettings, searches: Searches) -> None:
    if not (searches.sources or searches.bianchi or (searches.dipole and searches.dipole.dimensions)):
        raise InputError("there is nothing to calibrate: ask for sources, a modulation or a Bianchi pattern")
    screened(observation)
    if len({model.name for model in searches.sources}) < len(searches.sources):
        raise InputError("each source model needs a name of its own")
    require_one_profile(searches.sources, "calibrate")
    if searches.dipole:
        require_resolved(observation, searches.dipole.lmax)
    if searches.bianchi:
        fixed = {"vary_amplitude": False, "mask_method": "exact", "integrator": "quadrature"}
        check_bianchi(observation, searches.bianchi.model_copy(update=fixed), None)
    if inject := settings.inject:
        if allowed_exceeding(settings.skies, inject.false_alarm) < 0:
            raise InputError(f"a false_alarm of {inject.false_alarm:g} needs more null skies than {settings.skies}")
        _check_planted(inject, searches)


def _check_planted(inject: InjectionSettings, searches: Searches) -> None:
    lmax = searches.dipole.lmax if searches.dipole else np.inf
    ranges = {
        "sources.amplitudes": (inject.sources.amplitudes, 0, 0.01),
        "sources.sizes": (inject.sources.sizes, 0.1, 180),
        "dipole.amplitudes": (inject.dipole.amplitudes, 0, 1),
        "dipole.sizes": (inject.dipole.sizes, 2, lmax),
        "bianchi.amplitudes": (inject.bianchi.amplitudes, 0, 1e-6),
        "bianchi.sizes": (inject.bianchi.sizes, 0.003, 10),
    }
    for key, (values, low, high) in ranges.items():
        if values and not low <= min(values) <= max(values) <= high:
            raise InputError(f"calibrate.inject.{key} must lie within {low:g} to {high:g}")
