"""What the dipole analysis returns. Vectors are Galactic, and at the pivot."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pycore.arrays import Real
from pycore.contract import Result
from pycore.dipole.model.modulation import shape
from pycore.dipole.quadratic.estimator import QuadraticEstimate
from pycore.dipole.sampling.bridge import BayesFactors
from pycore.dipole.settings import DipoleSettings
from pycore.inference.convergence import Convergence
from pycore.runtime.storage import stored


@stored
@dataclass(frozen=True, repr=False)
class DipoleResult(Result):
    """Draws are indexed [chain, draw], and spectra run from ℓ = 0 to lmax + 1."""

    remedy = "A higher max_draws lets the chains go on."

    settings: DipoleSettings
    nside: int
    vector: Real = field(repr=False)
    alpha: Real = field(repr=False)
    spectrum: Real = field(repr=False)
    spectrum_peaks: Real | None = field(repr=False)
    fiducial_spectrum: Real = field(repr=False)
    masked_field: Real = field(repr=False)
    """The CMB at ℓ ≤ 10, at four places in the most masked parts of the sky."""
    acceptance: Real = field(repr=False)
    convergence: Convergence
    masked_field_convergence: Convergence
    bayes_factors: BayesFactors | None
    rung_draws: int
    forecast_sd: float | None
    quadratic: QuadraticEstimate | None = field(repr=False)
    shortfalls: tuple[str, ...]
    """The ways in which it did not converge."""

    @property
    def ln_bayes_factor(self) -> float | None:
        return self.bayes_factors.ln_values[0] if self.bayes_factors else None

    @property
    def ln_bayes_factor_error(self) -> float | None:
        return self.bayes_factors.errors[0] if self.bayes_factors else None

    @cached_property
    def spectrum_convergence(self) -> Convergence | None:
        """At the worst of the C_ℓ, where they are sampled."""
        return (
            Convergence.of(self.spectrum[..., 2:-1])
            if self.settings.spectrum == "sampled"
            else None
        )

    @property
    def amplitude(self) -> Real:
        """The length of each draw of v."""
        return np.linalg.norm(self.vector, axis=-1)

    @property
    def null_sd(self) -> float:
        """The scatter of a component of v between isotropic skies with this mask and noise."""
        return float(np.sqrt(np.mean(self.quadratic.null_vectors**2))) if self.quadratic else np.nan

    @property
    def shapes(self) -> Real:
        return shape(self.settings.lmax, self.settings.pivot, self.alpha)

    @property
    def amplitudes_by_multipole(self) -> Real:
        return self.amplitude[..., None] * self.shapes
