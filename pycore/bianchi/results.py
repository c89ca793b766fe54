"""What the analysis returns."""

from dataclasses import dataclass, field

import numpy as np

from pycore.arrays import Real
from pycore.config.bianchi import BianchiSettings, Family, Hand, Pattern
from pycore.runtime.storage import stored


@stored
@dataclass(frozen=True)
class Posterior:
    """Of one of the nine models. Likelihoods and the evidence are over the likelihood of `sky.spectrum` alone."""

    ln_evidence: float
    ln_evidence_error: float
    samples: dict[str, Real] = field(repr=False)
    weights: Real = field(repr=False)
    ln_likelihood: Real = field(repr=False)
    peak: dict[str, float]
    contours: Real | None = field(repr=False)
    """For a nested run, [sample, 2]: the integrand's level at each sample, and that which it was drawn above."""

    def mean(self, name: str) -> float:
        return float(np.average(self.samples[name], weights=self.weights))

    def sd(self, name: str) -> float:
        return float(np.sqrt(np.average((self.samples[name] - self.mean(name)) ** 2, weights=self.weights)))

    def quantile(self, name: str, share: float) -> float:
        return float(np.quantile(self.samples[name], share, weights=self.weights, method="inverted_cdf"))


@stored
@dataclass(frozen=True)
class PatternResult:
    ln_bayes_factor: float
    ln_bayes_factor_error: float
    best_fit: Pattern
    delta_chi_squared: float
    """How far subtracting the best fit lowers χ², at its own cosmology."""
    vorticity_upper95: float
    vorticity_upper95_error: float
    posterior: Posterior


@stored
@dataclass(frozen=True)
class FamilyResult:
    without_pattern: Posterior
    patterns: dict[Hand, PatternResult]
    emulator_error: float | None
    """The rms miss in ln L against CAMB, on fresh draws from the posterior."""


@stored
@dataclass(frozen=True)
class BianchiResult:
    settings: BianchiSettings
    nside: int
    models: dict[Family, FamilyResult]

    @property
    def prior_vorticity_upper95(self) -> float:
        low, high = self.settings.priors.vorticity
        return low + 0.95 * (high - low)
