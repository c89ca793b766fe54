"""What the analysis returns."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.settings import BianchiSettings, Family, Hand, Pattern, Priors
from pycore.contract import Result
from pycore.output.text import signed
from pycore.runtime.storage import stored

PERIODIC = ("alpha_deg", "gamma_deg")


@stored
@dataclass(frozen=True, repr=False)
class Posterior:
    """Weighted samples of one model, with a pattern or without.

    The parameters have the names of `Priors`, and the angles are ``alpha_deg``, ``beta_deg`` and
    ``gamma_deg``. The likelihood and the evidence are divided by the likelihood of the
    observation's own spectrum with no pattern, so those of all models can be compared.

    Attributes
    ----------
    ln_evidence, ln_evidence_error : float
        The evidence's logarithm, and its standard error.
    samples : dict of ndarray
        Each parameter's values.
    weights : ndarray
        Each sample's weight. They sum to 1.
    ln_likelihood : ndarray
        Each sample's ln L.
    peak : dict of float
        Each parameter at the likelihood's peak within the priors.
    contours : ndarray or None
        For MultiNest, [sample, 2]: the integrand's level at each sample, and that which it was
        drawn above.
    """

    ln_evidence: float
    ln_evidence_error: float
    samples: dict[str, Real]
    weights: Real
    ln_likelihood: Real
    peak: dict[str, float]
    contours: Real | None

    @property
    def effective_samples(self) -> float:
        """The number of independent samples of equal weight that would say as much."""
        return float(1 / (self.weights**2).sum())

    def mean(self, name: str) -> float:
        """A parameter's posterior mean.

        Parameters
        ----------
        name : str
            A key of `samples`.

        Returns
        -------
        float
            For α and γ it is the circular mean, from 0° to 360°.
        """
        if name in PERIODIC:
            direction = self.weights @ np.exp(1j * np.radians(self.samples[name]))
            return float(np.angle(direction, deg=True) % 360)
        return float(np.average(self.samples[name], weights=self.weights))

    def sd(self, name: str) -> float:
        """A parameter's posterior standard deviation.

        Parameters
        ----------
        name : str
            A key of `samples`.

        Returns
        -------
        float
            For α and γ, each sample's distance from the mean is taken the shorter way round.
        """
        mean = self.mean(name)
        offsets = self.samples_around(name, mean) - mean
        return float(np.sqrt(np.average(offsets**2, weights=self.weights)))

    def quantile(self, name: str, share: float) -> float:
        """The value that a parameter lies below with a given posterior probability.

        Parameters
        ----------
        name : str
            A key of `samples`.
        share : float
            That probability, from 0 to 1.

        Returns
        -------
        float
            For α and γ it lies within 180° of the mean, and so may be under 0° or over 360°.
        """
        values = self.samples_around(name, self.mean(name))
        return float(np.quantile(values, share, weights=self.weights, method="inverted_cdf"))

    def interval95(self, name: str) -> tuple[float, float]:
        """A parameter's central 95% interval.

        Parameters
        ----------
        name : str
            A key of `samples`.

        Returns
        -------
        (float, float)
            The quantiles that leave 2.5% on either side.
        """
        return self.quantile(name, 0.025), self.quantile(name, 0.975)

    def samples_around(self, name: str, centre: float) -> Real:
        """A parameter's samples, with no seam near a given value.

        Parameters
        ----------
        name : str
            A key of `samples`.
        centre : float
            In degrees. It matters only for α and γ.

        Returns
        -------
        ndarray
            The samples, with α and γ moved by whole turns to within 180° of `centre`.
        """
        if name in PERIODIC:
            return centre + (self.samples[name] - centre + 180) % 360 - 180
        return self.samples[name]

    def __repr__(self) -> str:
        evidence = f"ln evidence = {signed(self.ln_evidence, self.ln_evidence_error)}"
        if not self.samples:
            return f"<Posterior: {evidence}; no free parameter>"
        samples = f"{self.effective_samples:.0f} effective samples of {', '.join(self.samples)}"
        return f"<Posterior: {evidence}; {samples}>"


@stored
@dataclass(frozen=True, repr=False)
class PatternResult:
    """The fit of a pattern of one handedness, in one family of models.

    Attributes
    ----------
    ln_bayes_factor, ln_bayes_factor_error : float
        ln B, with the pattern over without, and its standard error.
    best_fit : Pattern
        The one at the likelihood's peak within the priors.
    delta_chi_squared : float
        How far subtracting the best fit lowers χ², at its own cosmology.
    vorticity_upper95, vorticity_upper95_error : float or None
        The posterior's 95% point of (ω/H)₀, and its sampling error. It may come from the prior
        alone: see ``vorticity_kind`` in the result's summary. None if the data put the vorticity
        outside its prior.
    posterior : Posterior
        The samples of the pattern and the cosmology.
    widened : Widened or None
        A second fit, if the prior on the vorticity or on x cuts the posterior off.
    """

    ln_bayes_factor: float
    ln_bayes_factor_error: float
    best_fit: Pattern
    delta_chi_squared: float
    vorticity_upper95: float | None
    vorticity_upper95_error: float | None
    posterior: Posterior
    widened: "Widened | None" = None

    def __repr__(self) -> str:
        best = self.best_fit
        fit = f"best fit x = {best.x:.2f}, vorticity = {best.vorticity:.1e}"
        return f"<PatternResult: {_outcome(self)}; {fit}>"


@stored
@dataclass(frozen=True, repr=False)
class Widened:
    """The same fit, under priors that leave the posterior room.

    Attributes
    ----------
    priors : Priors
        They were chosen after seeing the data, so this fit's ln B is no test of the model.
    result : PatternResult
        The fit under them.
    """

    priors: Priors
    result: PatternResult

    def __repr__(self) -> str:
        ranges = f"vorticity in {self.priors.vorticity}, x in {self.priors.x}"
        return f"<Widened: {_outcome(self.result)}; {ranges}>"


@stored
@dataclass(frozen=True, repr=False)
class FamilyResult:
    """One family of models, with each pattern and with none.

    Attributes
    ----------
    without_pattern : Posterior
        That of the cosmology alone.
    patterns : dict of PatternResult
        By handedness.
    emulator_error : float or None
        The emulator's rms error in ln L against CAMB, on fresh draws from the posterior. None if
        the family needs no emulator.
    """

    without_pattern: Posterior
    patterns: dict[Hand, PatternResult]
    emulator_error: float | None

    def __repr__(self) -> str:
        return f"<FamilyResult: {'; '.join(map(_outcome, self.patterns.values()))}>"


@stored
@dataclass(frozen=True, repr=False)
class BianchiResult(Result):
    """The Bayes factors and posteriors of all the models that were asked for.

    Attributes
    ----------
    settings : BianchiSettings
        Those of the analysis.
    nside : int
        The resolution at which the map was analysed.
    models : dict of FamilyResult
        By the family's name.
    has_high_l : bool or None
        Whether a high-ℓ likelihood was given. None in results of format 1.
    data_sha256 : str or None
        Of the analysed map. None in results of format 1.
    """

    settings: BianchiSettings
    nside: int
    models: dict[Family, FamilyResult]
    has_high_l: bool | None = None
    data_sha256: str | None = None

    @property
    def left(self) -> PatternResult:
        """The first family's left-handed fit. If there is none, it raises AttributeError."""
        return self._of_first_family("left")

    @property
    def right(self) -> PatternResult:
        """The first family's right-handed fit. If there is none, it raises AttributeError."""
        return self._of_first_family("right")

    @property
    def prior_vorticity_upper95(self) -> float:
        """The 95% upper limit on (ω/H)₀ that the prior alone gives."""
        return self.settings.priors.vorticity_upper95

    def _of_first_family(self, hand: Hand) -> PatternResult:
        patterns = self.models[self.settings.model[0]].patterns
        if hand not in patterns:
            raise AttributeError(f"no {hand}-handed pattern was fitted: add it to `handedness`")
        return patterns[hand]


def _outcome(found: PatternResult) -> str:
    value = signed(found.ln_bayes_factor, found.ln_bayes_factor_error)
    return f"{found.best_fit.handedness}-handed ln B = {value}"
