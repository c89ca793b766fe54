"""Importance sampling from the posterior under an approximate F to that under the exact one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.sky.geometry import offset
from pycore.sources.coarse_loss import refine
from pycore.sources.evidence.band_likelihood import SMALLEST_SHARE, PolarPoint, at_point
from pycore.sources.evidence.exact_information import InformationLevel, PointInformation
from pycore.sources.evidence.likelihood import CandidateLikelihood
from pycore.sources.evidence.posterior import CandidatePosterior
from pycore.sources.model import amplitude

# Points are solved for in multiples of this, and the first is the peak.
POINTS_AT_ONCE = 4
MOST_DRAWS = 64
FEWEST_FOR_TREND = 11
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
    points, ln_weights : ndarray
        The draws that were solved for, with rows as in `PolarPoint`, and ln of each one's exact
        likelihood over its approximate one.
    """

    shift: float
    error: float
    information_scale: float
    q_scale: float
    peak_q: Real
    peak_information: Real
    points: Real
    ln_weights: Real

    def trend(self, at_points: Real, elsewhere: Real) -> Real:
        """The linear fit of `ln_weights`, from coordinates [point, axis] to others [row, axis].

        It is zero if there are few points, since these then agreed.
        """
        if self.ln_weights.size < FEWEST_FOR_TREND:
            return np.zeros(len(elsewhere))
        middle = at_points.mean(axis=0)
        slopes = np.linalg.lstsq(at_points - middle, self.ln_weights, rcond=None)[0]
        return (elsewhere - middle) @ slopes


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
    """The solves, their sampling and their resolution each err by at most half the tolerance."""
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

    levels = likelihood.information_levels
    sampled, doubt = reweighter.sample(levels.first)
    steps = [sampled]
    if levels.fine is not None:
        steps.append(reweighter.refine(levels.fine, sampled.values, doubt))

    latest = first
    information_scale = 1.0
    for values, _, _ in steps:
        before = latest.information[: len(values.q), 0, 0].sum()
        information_scale *= values.information[:, 0, 0].sum() / before
        latest = values

    first_q_sum = np.abs(first.q[: len(latest.q), 0]).sum()
    q_scale = np.abs(latest.q[:, 0]).sum() / first_q_sum if first_q_sum else 1.0
    solved = slice(1, len(sampled.values.q))
    return Correction(
        shift=float(sum(step.shift for step in steps)),
        error=float(np.linalg.norm([target_error, *(step.error for step in steps)])),
        information_scale=float(information_scale),
        q_scale=float(q_scale),
        peak_q=latest.q[0],
        peak_information=latest.information[0],
        points=points[solved],
        ln_weights=sampled.values.ln_ratio[solved] - first.ln_ratio[solved],
    )


@dataclass(frozen=True)
class _Reweighter:
    """The peak and the draws, with the values under which they were drawn."""

    likelihood: CandidateLikelihood
    points: Real
    first: _Values
    accuracy: float
    target_error: float

    def sample(self, level: InformationLevel) -> tuple[_Step, Real]:
        """Take points until the shift is known well enough. Also gives the doubt in each F."""
        solved = self._solve(level, slice(POINTS_AT_ONCE))
        while True:
            values = self._values(solved)
            count = len(values.q)
            before = self.first.ln_ratio[:count]
            shift = self._shift(values.ln_ratio, before)
            # Draws can agree by chance, so the first few are taken to scatter by half of the shift.
            least_spread = abs(shift) / 2 * np.sqrt((POINTS_AT_ONCE - 1) / (count - 1))
            spread = max(np.std(values.ln_ratio - before, ddof=1), least_spread)
            error = spread / np.sqrt(count - 1)
            if error <= self.target_error or count == len(self.points):
                return _Step(values, shift, error), solved.doubt

            wanted = count * min(error / self.target_error, 2)
            end = POINTS_AT_ONCE * int(np.ceil(wanted / POINTS_AT_ONCE))
            solved = PointInformation.joined([solved, self._solve(level, slice(count, end))])

    def refine(self, level: InformationLevel, coarse: _Values, doubt: Real) -> _Step:
        """Solve again for as many of the same points as their doubt demands, which may be none."""
        model = self.likelihood.model
        doubts = coarse.ln_ratio - amplitude.ln_mean_ratio(
            model, coarse.q, coarse.information + doubt
        )
        parts = []

        def changes(points: slice) -> Real:
            parts.append(self._solve(level, points))
            return (
                self._values(PointInformation.joined(parts)).ln_ratio[points]
                - coarse.ln_ratio[points]
            )

        refined = refine(np.abs(doubts), changes, self.target_error, doubts.size)
        shift = self._shift(coarse.ln_ratio + refined.changes, coarse.ln_ratio)
        return _Step(
            self._values(PointInformation.joined(parts)) if parts else coarse, shift, refined.error
        )

    def _solve(self, level: InformationLevel, points: slice) -> PointInformation:
        sizes, radii, azimuths = self.points[points].T
        return level(sizes, offset(self.likelihood.centre, radii, azimuths), self.accuracy)

    def _values(self, solved: PointInformation) -> _Values:
        """At the first points."""
        count = len(solved.information)
        q = np.einsum("pij,pj->pi", solved.q_correction, self.first.q[:count])
        information = solved.information + SMALLEST_SHARE * self.first.information[:count]
        ln_ratio = amplitude.ln_mean_ratio(self.likelihood.model, q, information)
        return _Values(q, information, ln_ratio)

    def _shift(self, after: Real, before: Real) -> float:
        """In ln ρ, from ln of the ratios at the first points. The peak is no fair draw."""
        drawn = self.first.ln_ratio[1 : after.size]
        return float(logsumexp(after[1:] - drawn) - logsumexp(before[1:] - drawn))
