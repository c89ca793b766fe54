"""The posteriors that an emulator can be trained for: that without a pattern, and that with one."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.cosmology.isotropic import Background
from pycore.bianchi.evidence.integrators import by_quadrature
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.settings import BianchiSettings, Hand
from pycore.inference.importance import Integral

ROUGH_TOLERANCE = 0.03


class Target(Protocol):
    def posterior(self, background: Background, rng: np.random.Generator) -> Integral:
        """A rough one. The first axes of its cube are the cosmology's."""

    def ln_likelihood(self, background: Background, cube: Real) -> Real:
        """At points of that posterior."""


class WithoutPattern:
    def posterior(self, background: Background, rng: np.random.Generator) -> Integral:
        return background.integrate(ROUGH_TOLERANCE, rng)

    def ln_likelihood(self, background: Background, cube: Real) -> Real:
        found = background.at(cube)
        return found.spread(found.ln_likelihood, -np.inf)


@dataclass(frozen=True)
class WithPattern:
    settings: BianchiSettings
    hand: Hand

    def posterior(self, background: Background, rng: np.random.Generator) -> Integral:
        without = WithoutPattern().posterior(background, rng)
        model = PatternModel(background, self.settings, self.hand)
        model, sampled = by_quadrature(model, without, ROUGH_TOLERANCE, rng)
        cube = sampled.integral.cube.copy()
        cube[:, model.alpha_axis] = (cube[:, model.alpha_axis] + model.alpha_start) % 1
        return replace(sampled.integral, cube=cube)

    def ln_likelihood(self, background: Background, cube: Real) -> Real:
        return PatternModel(background, self.settings, self.hand).ln_likelihood(cube)[0]
