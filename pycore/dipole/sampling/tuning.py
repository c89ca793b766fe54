"""The step size and masses of HMC, which adapt during warm-up and are fixed afterwards."""

from dataclasses import dataclass, field

import numpy as np

from pycore.arrays import Real
from pycore.runtime.storage import stored

MAX_STEPS = 200


@stored
@dataclass
class Tuning:
    step: float
    mass: Real = field(default_factory=lambda: np.eye(4))
    angle: float = np.pi / 2
    adaptations: int = 0
    target_acceptance: float = 0.9
    least_mass: float = 0.05

    def trajectory(self, rng: np.random.Generator) -> tuple[float, int]:
        """A step and a count that turn through about the angle, varied so that no resonance lasts."""
        angle = self.angle * rng.uniform(0.85, 1.15)
        steps = np.ceil(angle / (self.step * rng.uniform(0.7, 1.3)))
        return float(angle / steps), int(min(steps, MAX_STEPS))

    def adapt_step(self, acceptance: float) -> None:
        self.adaptations += 1
        self.step = min(
            self.step
            * np.exp((acceptance - self.target_acceptance) * 2 / np.sqrt(self.adaptations)),
            1.0,
        )

    def adapt_mass(self, gradients: Real) -> None:
        """The gradient's covariance is the mean curvature at a fixed field, which is what a trajectory feels."""
        self.mass = gradients.T @ gradients / len(gradients) + self.least_mass * np.eye(4)
        self.adaptations = 0

    def adapt_angle(self, positions: Real) -> None:
        """Overshoot by as much as the field remembers, so that successive draws are uncorrelated.

        If a share f of the variance comes from the field, the correlation is f + (1 − f) cos(angle).
        """
        widening = np.mean(np.diag(np.cov(positions.T) @ self.mass)[:3])  # 1/(1 − f)
        self.angle = float(np.arccos(np.clip(1 - widening, -0.8, 0.0)))


def marginal_tuning() -> Tuning:
    """For the move with the field integrated out. Its steps are dear, and its posterior may be very wide.

    Its trajectories are long, to carry each C_ℓ along its shelf.
    """
    return Tuning(step=0.5, angle=4.0, target_acceptance=0.75, least_mass=1e-3)


def acceptance_probability(energy_change: float) -> float:
    return float(np.exp(-max(energy_change, 0.0))) if np.isfinite(energy_change) else 0.0
