"""What the analysis returns."""

from dataclasses import dataclass, field

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.settings import BianchiSettings, Family, Hand, Pattern, Priors
from pycore.contract import Result
from pycore.runtime.storage import stored

PERIODIC = ("alpha_deg", "gamma_deg")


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
        """For α and γ it is the circular mean, from 0° to 360°."""
        if name in PERIODIC:
            return float(
                np.angle(self.weights @ np.exp(1j * np.radians(self.samples[name])), deg=True) % 360
            )
        return float(np.average(self.samples[name], weights=self.weights))

    def sd(self, name: str) -> float:
        """For α and γ, each sample's distance from the mean is taken the shorter way round."""
        mean = self.mean(name)
        return float(
            np.sqrt(np.average((self.samples_around(name, mean) - mean) ** 2, weights=self.weights))
        )

    def quantile(self, name: str, share: float) -> float:
        """For α and γ it lies within 180° of the mean, and so may be under 0° or over 360°."""
        values = self.samples_around(name, self.mean(name))
        return float(np.quantile(values, share, weights=self.weights, method="inverted_cdf"))

    def interval95(self, name: str) -> tuple[float, float]:
        """It leaves 2.5% on either side."""
        return self.quantile(name, 0.025), self.quantile(name, 0.975)

    def samples_around(self, name: str, centre: float) -> Real:
        """The samples, with α and γ moved by whole turns to within 180° of `centre`."""
        if name in PERIODIC:
            return centre + (self.samples[name] - centre + 180) % 360 - 180
        return self.samples[name]


@stored
@dataclass(frozen=True)
class PatternResult:
    ln_bayes_factor: float
    ln_bayes_factor_error: float
    best_fit: Pattern
    delta_chi_squared: float
    """How far subtracting the best fit lowers χ², at its own cosmology."""
    vorticity_upper95: float | None
    """The posterior's 95% point, or None if the data put the vorticity outside its prior."""
    vorticity_upper95_error: float | None
    posterior: Posterior
    widened: "Widened | None" = None
    """Present if the prior on the vorticity or on x cuts the posterior off."""


@stored
@dataclass(frozen=True)
class Widened:
    """The same fit, under priors that leave it room."""

    priors: Priors
    result: PatternResult


@stored
@dataclass(frozen=True)
class FamilyResult:
    without_pattern: Posterior
    patterns: dict[Hand, PatternResult]
    emulator_error: float | None
    """The rms miss in ln L against CAMB, on fresh draws from the posterior."""


@stored
@dataclass(frozen=True, repr=False)
class BianchiResult(Result):
    settings: BianchiSettings
    nside: int
    models: dict[Family, FamilyResult]
    has_high_l: bool | None = None
    """None in results of format 1."""

    @property
    def prior_vorticity_upper95(self) -> float:
        return self.settings.priors.vorticity_upper95
