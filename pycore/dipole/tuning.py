"""The step size and masses of HMC, which adapt during warm-up and are fixed afterwards."""

from dataclasses import dataclass, field

import numpy as np

from pycore.arrays import Real

TARGET_ACCEPTANCE = 0.8
MAX_STEPS = 200


@dataclass
class Tuning:
    step: float
    mass: Real = field(default_factory=lambda: np.eye(4))
    adaptations: int = 0

    def trajectory(self, rng: np.random.Generator) -> tuple[float, int]:
        """A step and a count that cover about a quarter of an orbit, varied so that no resonance lasts."""
        step = self.step * rng.uniform(0.6, 1.2)
        return step, int(np.clip(np.ceil(rng.uniform(1.0, 2.0) / step), 1, MAX_STEPS))

    def adapt_step(self, acceptance: float) -> None:
        self.adaptations += 1
        self.step = min(self.step * np.exp((acceptance - TARGET_ACCEPTANCE) * 2 / np.sqrt(self.adaptations)), 1.0)

    def adapt_mass(self, gradients: Real) -> None:
        """The gradient's covariance is the mean curvature at a fixed field, which is what a trajectory feels."""
        self.mass = gradients.T @ gradients / len(gradients) + 0.05 * np.eye(4)
        self.adaptations = 0


def acceptance_probability(energy_change: float) -> float:
    return float(np.exp(-max(energy_change, 0.0))) if np.isfinite(energy_change) else 0.0
