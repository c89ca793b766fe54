"""The whole analysis: each family of models, with either pattern and with none."""

import functools

import numpy as np

from pycore.bianchi.cosmology import families
from pycore.bianchi.evidence import fitting
from pycore.bianchi.low_l import compress
from pycore.bianchi.evidence.fitting import Task
from pycore.bianchi.evidence.widening import follow
from pycore.bianchi.cosmology.high_l import HighL
from pycore.bianchi.results import BianchiResult, FamilyResult, PatternResult, Posterior
from pycore.bianchi.settings import BianchiSettings, Family
from pycore.contract import public_call
from pycore.errors import InputError
from pycore.inference.multinest import require_multinest
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered, remembered_by_all
from pycore.runtime.progress import log
from pycore.runtime.streams import stream
from pycore.sky import preparation
from pycore.sky.observation import Observation


def seen_by_likelihood(observation: Observation, settings: BianchiSettings) -> Observation:
    """The user's observation, screened, averaged to the settings' Nside, and with a floor that biases nothing."""
    return preparation.prepared(observation, settings.nside, settings.lmax)


def check_request(
    observation: Observation, settings: BianchiSettings, high_l: HighL | None
) -> None:
    seen = seen_by_likelihood(observation, settings)
    nside = seen.nside
    if settings.lmax > (highest := min(seen.lmax, 3 * nside - 1)):
        raise InputError(
            f"the pattern's lmax is {settings.lmax}, but this map holds the CMB only to l = {highest}"
        )
    if np.any(observation.spectrum[2 : settings.lmax + 1] <= 0):
        raise InputError(f"the spectrum must be positive up to l = {settings.lmax}")
    if settings.mask_method == "noisy" and settings.lmax > 2 * nside:
        raise InputError(
            f"mask_method: noisy needs lmax to be at most 2 Nside, which is {2 * nside}"
        )
    if "fixed_decoupled" in settings.model and settings.vary_amplitude:
        families.spectrum_amplitude(observation.spectrum, settings)
    if high_l is not None:
        families.relative_likelihood(high_l, observation.spectrum, settings.lmax)
    if settings.integrator == "multinest":
        require_multinest()


def infer(
    observation: Observation,
    settings: BianchiSettings | None = None,
    *,
    high_l: HighL | None = None,
    seed: int = 0,
) -> BianchiResult:
    """Bayes factors and posteriors. Under MPI every rank calls it, and gets the result."""
    settings = settings or BianchiSettings()
    with public_call(
        "bianchi", observation=observation, settings=settings, high_l=high_l, seed=seed
    ):
        return _infer(observation, settings, high_l, seed)


def _infer(
    observation: Observation, settings: BianchiSettings, high_l: HighL | None, seed: int
) -> BianchiResult:
    check_request(observation, settings, high_l)
    seen = seen_by_likelihood(observation, settings)
    log.info("Bianchi: filtering the whole sky")
    low_l = compress(seen, settings, seed)
    prepared = {
        family: families.prepare(family, observation.spectrum, low_l, high_l, settings, seed)
        for family in settings.model
    }

    def alone(family: Family) -> Posterior:
        rng = stream(seed, f"{family} alone")
        key = f"{family}-none-{settings.effort}"
        return remembered(key, lambda: fitting.without_pattern(prepared[family], settings, rng))

    def first_fit(task: Task) -> PatternResult | None:
        return remembered(
            f"{task.family}-{task.hand}-first-{settings.effort}", task.fit_unless_strayed
        )

    bases = ranks.map_tasks(alone, settings.model, label="Bianchi: models without a pattern")
    models = {
        family: FamilyResult(without, {}, prepared[family].emulator_error)
        for family, without in zip(settings.model, bases, strict=True)
    }
    tasks = [
        Task(family, hand, prepared[family], models[family].without_pattern, settings, seed)
        for family in settings.model
        for hand in settings.handedness
    ]
    for task, first in zip(
        tasks,
        ranks.map_tasks(first_fit, tasks, label="Bianchi: models with a pattern"),
        strict=True,
    ):
        key = f"{task.family}-{task.hand}-followed-{settings.effort}"
        models[task.family].patterns[task.hand] = remembered_by_all(
            key, functools.partial(follow, task, first)
        )
    return BianchiResult(settings, seen.nside, models, has_high_l=high_l is not None)
