"""One model's posterior and best fit, on one rank."""

from dataclasses import dataclass

import numpy as np

from pycore.inference.peak import find_peak
from pycore.bianchi.cosmology.whole_prior import AcousticBox, Columns
from pycore.bianchi.cosmology.families import Prepared
from pycore.bianchi.evidence.integrators import Sampled, by_multinest, by_quadrature, nested
from pycore.bianchi.evidence.model import PATTERN_NAMES, PatternModel
from pycore.bianchi.results import PatternResult, Posterior
from pycore.bianchi.settings import BianchiSettings, Family, Hand, Pattern
from pycore.bianchi.evidence.retraining import WithoutPattern
from pycore.errors import ConvergenceError
from pycore.inference.importance import Integral
from pycore.runtime.streams import stream

ALLOWED_EDGE_SHARE = 0.01
# In standard deviations of the posterior that the emulator was checked on.
ALLOWED_SHIFT = 2.0
CHECKED_DRAWS = 4


@dataclass(frozen=True)
class Task:
    """One family with the pattern of one hand."""

    family: Family
    hand: Hand
    prepared: Prepared
    without: Posterior
    settings: BianchiSettings
    seed: int

    def fit(self) -> PatternResult:
        return _described(self, *self._sample())

    def fit_unless_strayed(self) -> PatternResult | None:
        """None if the pattern takes the cosmology to the emulator's edge, or far from where it was checked."""
        if self.prepared.emulator_error is None:
            return self.fit()
        try:
            model, sampled, rng = self._sample()
        except (
            ConvergenceError
        ):  # a posterior that is pressed into a corner of the box can be too thin to trace
            return None
        return (
            None
            if _has_strayed(self.prepared, sampled.integral)
            else _described(self, model, sampled, rng)
        )

    def _sample(self) -> tuple[PatternModel, Sampled, np.random.Generator]:
        rng = stream(self.seed, f"{self.family} {self.hand}")
        model = PatternModel(self.prepared.background, self.settings, self.hand)
        if self.settings.integrator == "multinest":
            return *by_multinest(model, self.prepared.posterior, rng), rng
        return *by_quadrature(model, self.prepared.posterior, self.settings.tolerance, rng), rng


def without_pattern(
    prepared: Prepared, settings: BianchiSettings, rng: np.random.Generator
) -> Posterior:
    background, sampled = prepared.background, Sampled(prepared.posterior)
    if settings.integrator == "multinest" and background.space.dimensions:
        sampled = nested(background.integrand, prepared.posterior, settings.live_points, rng)
    peak = find_peak(
        lambda cube: WithoutPattern().ln_likelihood(background, cube), sampled.integral
    )
    samples, at_peak = (
        background.space.place(cube).parameters for cube in (sampled.integral.cube, peak[None])
    )
    return _posterior(sampled, samples, at_peak, 0.0)


def _described(
    task: Task, model: PatternModel, sampled: Sampled, rng: np.random.Generator
) -> PatternResult:
    background, without, integral = model.background, task.without, sampled.integral
    periodic = model.alpha_axis, model.gamma_axis
    peak = find_peak(lambda cube: model.ln_likelihood(cube)[0], integral, periodic)[None]
    posterior = _posterior(
        sampled, model.parameters(integral.cube), model.parameters(peak), model.ln_prior_mass
    )
    best_fit = {name: posterior.peak[name] for name in PATTERN_NAMES}
    # A relative error in P moves ln L by that share of b·P·b/2, which near the peak is the pattern's gain.
    gain = max(float(model.ln_likelihood(peak)[1][0]), 0.0)
    errors = [
        posterior.ln_evidence_error,
        without.ln_evidence_error,
        background.low_l.relative_error * gain,
    ]
    draws = rng.choice(
        integral.cube[:, : model.cosmic_dimensions], CHECKED_DRAWS, p=integral.weights
    )
    if (spectra := background.at(draws).spectra) is not None:
        errors.append(background.low_l.miss(spectra))
    assert sampled.vorticity_limit is not None
    return PatternResult(
        ln_bayes_factor=posterior.ln_evidence - without.ln_evidence,
        ln_bayes_factor_error=float(np.linalg.norm(errors)),
        best_fit=Pattern(
            handedness=task.hand, emission_redshift=task.settings.emission_redshift, **best_fit
        ),
        delta_chi_squared=2 * gain,
        vorticity_upper95=sampled.vorticity_limit[0],
        vorticity_upper95_error=sampled.vorticity_limit[1],
        posterior=posterior,
    )


def _has_strayed(prepared: Prepared, integral: Integral) -> bool:
    space, checked = prepared.background.space, prepared.posterior
    if (
        isinstance(space, AcousticBox)
        and space.edge_share(integral.cube, integral.weights) > ALLOWED_EDGE_SHARE
    ):
        return True
    before, after = checked.cube[:, : space.dimensions], integral.cube[:, : space.dimensions]
    shift = integral.weights @ after - checked.weights @ before
    return bool(
        shift @ np.linalg.solve(np.cov(before.T, aweights=checked.weights), shift)
        > ALLOWED_SHIFT**2
    )


def _posterior(
    sampled: Sampled, samples: Columns, at_peak: Columns, ln_prior_mass: float
) -> Posterior:
    integral, run = sampled.integral, sampled.nested
    return Posterior(
        ln_evidence=integral.ln_value + ln_prior_mass,
        ln_evidence_error=integral.error,
        samples=samples,
        weights=integral.weights,
        ln_likelihood=integral.rows[:, 0],
        peak={name: float(values[0]) for name, values in at_peak.items()},
        contours=None if run is None else run.scaled(ln_prior_mass).contours,
    )
