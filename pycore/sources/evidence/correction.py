"""Importance sampling from the posterior under an approximate F to that under the exact one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.sky.geometry import offset
from pycore.sources.evidence.band_likelihood import SMALLEST_SHARE, PolarPoint, at_point
from pycore.sources.evidence.exact_information import InformationLevel
from pycore.sources.evidence.likelihood import CandidateLikelihood
from pycore.sources.evidence.posterior import CandidatePosterior
from pycore.sources.model import amplitude

FEWEST_DRAWS = 2
MOST_DRAWS = 64
# F is solved for as if the peak's ln likelihood ratio were at least this, which is 2σ.
SMALLEST_LN_RATIO = 2.0


@dataclass(frozen=True, kw_only=True)
class Correction:
    """What the exact F changes.

    Attributes
    ----------
    shift, error : float
        In ln ρ.
    information_scale, q_scale : float
        The exact F and q over the approximate ones, on average.
    peak_q, peak_information : ndarray
        The exact q [profile] and F [profile, profile] at the peak.
    """

    shift: float
    error: float
    information_scale: float
    q_scale: float
    peak_q: Real
    peak_information: Real


class _Values(NamedTuple):
    """q, F and ln of the mean likelihood ratio, at the peak and then at draws."""

    q: Real
    information: Real
    ln_ratio: Real


class _Step(NamedTuple):
    """One level's values at as many points as it needed, and its shift in ln ρ."""

    values: _Values
    shift: float
    error: float


def correct(
    likelihood: CandidateLikelihood,
    posterior: CandidatePosterior,
    peak: PolarPoint,
    *,
    tolerance: float,
) -> Correction:
    """Each of the likelihood's levels corrects the last, with an error of half the tolerance."""
    model = likelihood.model
    chosen = posterior.draws(MOST_DRAWS)
    points = np.vstack([peak, posterior.points[chosen]])
    peak_q, peak_information = at_point(likelihood.bands, peak)
    q = np.vstack([peak_q, posterior.q[chosen]])
    information = np.concatenate([[peak_information], posterior.information[chosen]])
    first = _Values(q, information, amplitude.ln_mean_ratio(model, q, information))

    # An error δF moves ln ρ by a·δF·a/2.
    best = amplitude.best_amplitudes(model, q[0], information[0])
    target_error = tolerance / 2
    accuracy = target_error / max(best @ information[0] @ best / 2, SMALLEST_LN_RATIO)
    reweighter = _Reweighter(likelihood, points, first, accuracy, target_error)

    latest = first
    shift = 0.0
    variance = target_error**2  # the solves' own
    information_scale = 1.0
    for level in likelihood.information_levels:
        step = reweighter.step(level, latest)
        shift += step.shift
        variance += step.error**2
        before = latest.information[: len(step.values.q), 0, 0].sum()
        information_scale *= step.values.information.sum(axis=0)[0, 0] / before
        latest = step.values

    first_q_sum = np.abs(first.q[: len(latest.q), 0]).sum()
    q_scale = np.abs(latest.q[:, 0]).sum() / first_q_sum if first_q_sum else 1.0
    return Correction(
        shift=float(shift),
        error=float(np.sqrt(variance)),
        information_scale=float(information_scale),
        q_scale=float(q_scale),
        peak_q=latest.q[0],
        peak_information=latest.information[0],
    )


@dataclass(frozen=True)
class _Reweighter:
    """The peak and the draws, with the values under which they were drawn."""

    likelihood: CandidateLikelihood
    points: Real
    first: _Values
    accuracy: float
    target_error: float

    def step(self, level: InformationLevel, before: _Values) -> _Step:
        """Take points until the shift is known well enough, or the last level's are used up."""
        q = []
        information = []
        ln_ratios = []
        for index, rough in enumerate(before.information):
            size, radius, azimuth = self.points[index]
            better = level(size, offset(self.likelihood.centre, radius, azimuth), self.accuracy)
            q.append(better.q_correction @ self.first.q[index])
            information.append(better.information + SMALLEST_SHARE * rough)
            ln_ratios.append(amplitude.ln_mean_ratio(self.likelihood.model, q[-1], information[-1]))
            if index < FEWEST_DRAWS:
                continue

            shift, error = self._shift(np.array(ln_ratios), before.ln_ratio[: index + 1])
            if error <= self.target_error:
                break

        values = _Values(np.array(q), np.array(information), np.array(ln_ratios))
        return _Step(values, shift, error)

    def _shift(self, after: Real, before: Real) -> tuple[float, float]:
        """In ln ρ, and its error, from ln of the ratios at the first few points."""
        # The peak is no fair draw: it counts towards the spread, but not the mean.
        drawn = self.first.ln_ratio[1 : after.size]
        shift = logsumexp(after[1:] - drawn) - logsumexp(before[1:] - drawn)
        # A few draws can agree by chance, so the spread is taken as at least half of the shift.
        spread = max(np.std(after - before, ddof=1), abs(shift) / 2)
        return shift, spread / np.sqrt(drawn.size)
