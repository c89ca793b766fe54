"""The fit of a pattern that takes the cosmology away from where the emulator was trained."""

from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.cosmology import families
from pycore.bianchi.cosmology.isotropic import ROUGH_TOLERANCE, IsotropicModel
from pycore.bianchi.evidence.fitting import Task
from pycore.bianchi.evidence.integrators import by_importance_sampling
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.results import PatternResult
from pycore.bianchi.settings import BianchiSettings, Hand
from pycore.inference.importance import Integral
from pycore.runtime import ranks
from pycore.runtime.progress import log


@dataclass(frozen=True)
class WithPattern:
    """The emulator's `TrainingFit` for a pattern of one hand."""

    settings: BianchiSettings
    hand: Hand

    def posterior(self, isotropic: IsotropicModel, rng: np.random.Generator) -> Integral:
        without = isotropic.integrate(ROUGH_TOLERANCE, rng)
        model = PatternModel(isotropic, self.settings, self.hand)
        samples = by_importance_sampling(model, without, ROUGH_TOLERANCE, rng)
        # The integrator has moved α's seam, and `ln_likelihood` has it at zero.
        cube = samples.integral.cube.copy()
        cube[:, model.alpha_axis] = (cube[:, model.alpha_axis] + samples.model.alpha_start) % 1
        return replace(samples.integral, cube=cube)

    def ln_likelihood(self, isotropic: IsotropicModel, cube: Real) -> Real:
        return PatternModel(isotropic, self.settings, self.hand).ln_likelihood(cube)


def fit_with_own_emulator(task: Task) -> PatternResult:
    """With an emulator and a box made for the pattern's posterior. Every MPI rank calls it."""
    log.info(
        "Bianchi: the %s-handed pattern moves the cosmology, so the emulator follows it", task.hand
    )
    moved = families.retrained(task.isotropic, WithPattern(task.settings, task.hand), task.seed)
    found = ranks.on_root(replace(task, isotropic=moved).fit)
    # The two evidences come from different emulators, whose errors do not cancel.
    errors = [
        found.ln_bayes_factor_error,
        task.isotropic.emulator_error or 0.0,
        moved.emulator_error or 0.0,
    ]
    return replace(found, ln_bayes_factor_error=float(np.linalg.norm(errors)))
