"""A pattern's fit, followed wherever the data take it: out of the emulator's box, and past the priors' ends."""

from dataclasses import replace

import numpy as np

from pycore.bianchi import constraints
from pycore.bianchi.cosmology import families
from pycore.bianchi.evidence.fitting import Task
from pycore.bianchi.results import PatternResult, Widened
from pycore.bianchi.settings import HIGHEST_VORTICITY, SPIRAL_LIMITS, Priors
from pycore.bianchi.evidence.retraining import ROUGH_TOLERANCE, WithPattern
from pycore.errors import ConvergenceError
from pycore.runtime import ranks
from pycore.runtime.progress import log

# The factors by which the top of a prior's range grows in one step, and the ranges that a config allows.
GROWTH = {"vorticity": 10.0, "x": 3.0}
LIMITS = {"vorticity": (0.0, HIGHEST_VORTICITY), "x": SPIRAL_LIMITS}


def follow(task: Task, first: PatternResult | None) -> PatternResult:
    """The task's final result, from that of `fit_unless_strayed`. Every rank calls it."""
    found = first or _with_own_emulator(task)
    found = replace(found, widened=_widened(task, found, strayed=first is None))
    if constraints.vorticity_is_outside(found, task.settings.priors):
        return replace(found, vorticity_upper95=None, vorticity_upper95_error=None)
    return found


def _with_own_emulator(task: Task) -> PatternResult:
    """The fit with an emulator, and a box, that are made for the pattern's posterior."""
    log.info(
        "Bianchi: the %s-handed pattern moves the cosmology, so the emulator follows it", task.hand
    )
    moved = families.retrained(task.prepared, WithPattern(task.settings, task.hand), task.seed)
    found = ranks.on_root(replace(task, prepared=moved).fit)
    # The two evidences no longer share an emulator, so its errors no longer cancel.
    errors = [
        found.ln_bayes_factor_error,
        task.prepared.emulator_error or 0.0,
        moved.emulator_error or 0.0,
    ]
    return replace(found, ln_bayes_factor_error=float(np.linalg.norm(errors)))


def _widened(task: Task, found: PatternResult, *, strayed: bool) -> Widened | None:
    """The fit under priors on w and x that are widened until they no longer cut its posterior off."""
    widened, priors = None, task.settings.priors
    while (wider := _wider_priors(found, priors)) != priors:
        priors = wider
        log.info(
            "Bianchi: the %s-handed pattern reaches an end of its prior, so a wider one is tried",
            task.hand,
        )
        options = {"priors": priors, "integrator": "quadrature", "tolerance": ROUGH_TOLERANCE}
        attempt = replace(task, settings=task.settings.model_copy(update=options))
        try:
            first = None if strayed else ranks.on_root(attempt.fit_unless_strayed)
            found = first or _with_own_emulator(attempt)
        except ConvergenceError as error:  # the result that was asked for still stands
            log.warning("Bianchi: the wider prior gave no result: %s", error)
            break
        widened = Widened(priors, found)
    return widened


def _wider_priors(found: PatternResult, priors: Priors) -> Priors:
    posterior, detected = found.posterior, constraints.is_detected(found)
    vorticity = constraints.constraint(posterior, priors, "vorticity")
    if detected and constraints.reaches_highest_vorticity(posterior, priors):
        vorticity = "piled_high"
    ranges = {"vorticity": _wider_range(priors, "vorticity", vorticity)}
    # With no pattern in the map, x piles up where a pattern is faintest, and that means nothing.
    if detected:
        ranges["x"] = _wider_range(priors, "x", constraints.constraint(posterior, priors, "x"))
    return priors.model_copy(update=ranges)


def _wider_range(
    priors: Priors, name: str, constraint: constraints.Constraint
) -> tuple[float, float]:
    (low, high), (lowest, highest) = getattr(priors, name), LIMITS[name]
    if constraint == "piled_high":
        return low, min(GROWTH[name] * high, highest)
    return (lowest, high) if constraint == "piled_low" else (low, high)
