"""Coordinates in which the posterior of the modulation and the spectrum, with the field integrated out, is round."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from pycore.arrays import Real
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Chain, Problem

# The mean curvature of a uniform prior, in logistic coordinates.
PRIOR_CURVATURE = 1 / 3
# A unit of the coordinate spans at most this much of ln C_ℓ. More would make its bend too sharp to integrate.
WIDEST_LN_STEP = 1.4
# The share of the hidden sky's power that hides a weak multipole among its neighbours.
LEAKAGE = 0.5
NEWTON_STEPS, NEWTON_TOLERANCE = 50, 1e-10
NEAREST_TO_BOUND = 1e-15


class Place(NamedTuple):
    position: Real
    parameters: Parameters
    spectrum: Real
    seen_logits: Real
    logits: Real
    ln_prior: float
    """In the position and the logits."""


class Coordinates:
    """A point holds the free part of the modulation's position, and then one number for each sampled C_ℓ.

    That number is reached in three steps.

    1. The logit of ln C_ℓ's place between its bounds has no bounds of its own.
    2. The *seen* logit is shifted by the modulation's gain on the kept sky. That straightens the valley along which v
       trades against the spectrum's level, and keeps volumes.
    3. It is stretched by the root of the data's information. Once C_ℓ sinks under the noise or its neighbours there is
       none, and the posterior has a long shelf, which a few steps then cross.
    """

    def __init__(self, problem: Problem, fixed: Parameters | None = None) -> None:
        self._problem, self._fixed, self._prior = problem, fixed, problem.spectrum_prior
        self.dimensions = problem.settings.dimensions if fixed is None else 0
        self._is_sampled = problem.settings.spectrum == "sampled"
        view = problem.view
        self._slope = self._prior.ln_range / 4  # of ln C_ℓ against its logit, at the middle
        self._shear = view.measured_share / self._slope
        hiding = view.noise + LEAKAGE * (1 - view.f_sky) * problem.model.fiducial[problem.sampled]
        self._knee = np.log(hiding / np.sqrt(self._prior.low * self._prior.high))
        self._least_stretch = np.sqrt(PRIOR_CURVATURE + (self._slope / WIDEST_LN_STEP) ** 2)
        self._more_stretch = np.maximum(
            self._slope * np.sqrt(view.f_sky * view.modes) - self._least_stretch, 0.0
        )

    def point(self, chain: Chain) -> Real:
        free = chain.position[: self.dimensions]
        if not self._is_sampled:
            return free.copy()
        shares = (
            np.log(chain.spectrum[self._problem.sampled] / self._prior.low) / self._prior.ln_range
        )
        logits = logit(np.clip(shares, NEAREST_TO_BOUND, 1 - NEAREST_TO_BOUND))
        return np.concatenate(
            [free, self._stretched(logits + self._shift(self._modulation(chain.position)[0]))]
        )

    def place(self, point: Real) -> Place:
        free, stretched = np.split(point, [self.dimensions])
        return self.place_at(free, self._unstretched(stretched) if self._is_sampled else stretched)

    def place_at(self, free: Real, seen_logits: Real) -> Place:
        position = np.zeros(4)
        position[: self.dimensions] = free
        return self.place_with(position, *self._modulation(position), seen_logits)

    def place_with(
        self, position: Real, parameters: Parameters, ln_prior: float, seen_logits: Real
    ) -> Place:
        """`ln_prior` is the modulation's own."""
        spectrum, logits = self._problem.model.fiducial.copy(), seen_logits
        if self._is_sampled:
            logits = seen_logits - self._shift(parameters)
            ln_ratios = self._prior.ln_range * expit(logits)
            spectrum[self._problem.sampled] = self._prior.low * np.exp(ln_ratios)
            ln_prior += np.sum(
                self._prior.exponent * ln_ratios + log_expit(logits) + log_expit(-logits)
            )
        return Place(position, parameters, spectrum, seen_logits, logits, ln_prior)

    def spectrum_terms(self, place: Place, by_ln_spectrum: Real) -> tuple[float, Real]:
        """What the stretch adds to the energy; and the energy's whole gradient, given the likelihood's by ln C_ℓ."""
        if not self._is_sampled:
            return 0.0, np.empty(0)
        shares, stretch = expit(place.logits), self._stretch(place.seen_logits)
        slopes = self._prior.ln_range * shares * (1 - shares)
        by_logit = (by_ln_spectrum - self._prior.exponent) * slopes + 2 * shares - 1
        risen = self._risen(place.seen_logits)
        bend = self._more_stretch * self._slope * risen * (1 - risen) / stretch
        return float(np.log(stretch).sum()), (by_logit + bend) / stretch

    def _modulation(self, position: Real) -> tuple[Parameters, float]:
        if self.dimensions:
            return self._problem.modulated.locate(position)
        return self._fixed or self._problem.parameters(position), 0.0

    def _shift(self, parameters: Parameters) -> Real:
        shape = self._problem.modulated.shape(parameters.alpha)[self._problem.sampled]
        return self._shear * self._problem.view.ln_gain(parameters.vector, shape)

    def _risen(self, seen_logits: Real) -> Real:
        """About C_ℓ's share in the sum of itself and what hides it."""
        return expit(self._slope * seen_logits - self._knee)

    def _stretch(self, seen_logits: Real) -> Real:
        return self._least_stretch + self._more_stretch * self._risen(seen_logits)

    def _stretched(self, seen_logits: Real) -> Real:
        """The integral of the stretch."""
        above_knee = np.logaddexp(0.0, self._slope * seen_logits - self._knee) / self._slope
        return self._least_stretch * seen_logits + self._more_stretch * above_knee

    def _unstretched(self, stretched: Real) -> Real:
        """By Newton's method, which cannot fail on a rising convex function."""
        seen_logits = stretched / self._least_stretch
        for _ in range(NEWTON_STEPS):
            step = (self._stretched(seen_logits) - stretched) / self._stretch(seen_logits)
            seen_logits -= step
            if np.abs(step).max() < NEWTON_TOLERANCE:
                break
        return seen_logits
