"""Coordinates in which the posterior of the modulation and the spectrum together is round."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from pycore.arrays import Real
from pycore.dipole.model.modulation import POSITION_SIZE, Parameters
from pycore.dipole.sampling.chain import Chain, Problem

# The mean curvature of a uniform prior, in logistic coordinates.
PRIOR_CURVATURE = 1 / 3
# A unit of a coordinate spans at most this much of ln C_ℓ, or its bend is too sharp to integrate.
WIDEST_LN_STEP = 1.4
# The fraction of the masked sky's power that hides a weak multipole among its neighbours.
LEAKAGE = 0.5
NEWTON_STEPS = 50
NEWTON_TOLERANCE = 1e-10
# A C_ℓ on its bound would have an infinite logit.
NEAREST_TO_BOUND = 1e-15


class Place(NamedTuple):
    """All that follows from a point. `ln_prior` is a density in the position and the logits."""

    position: Real
    parameters: Parameters
    spectrum: Real
    seen_logits: Real
    logits: Real
    ln_prior: float


class Coordinates:
    """A point holds the free part of the position, and then one number for each sampled C_ℓ.

    That number is reached in three steps.

    1. The logit of where ln C_ℓ lies between its bounds has no bounds of its own.
    2. The *seen* logit is shifted by the modulation's gain on the kept sky. That straightens the
       valley along which v trades against the spectrum's level, and keeps volumes.
    3. It is stretched by the root of the data's information. Once C_ℓ sinks under the noise or its
       neighbours there is none, and the posterior has a long shelf, which a few steps then cross.
    """

    def __init__(self, problem: Problem, fixed: Parameters | None = None) -> None:
        self.dimensions = problem.settings.dimensions if fixed is None else 0
        self._problem = problem
        self._fixed = fixed
        self._prior = problem.spectrum_prior
        self._is_sampled = problem.settings.spectrum == "sampled"

        # The slope of ln C_ℓ against its logit, midway between the bounds.
        self._slope = self._prior.ln_range / 4
        counts = problem.mode_counts
        self._shear = counts.measured_fraction / self._slope

        # The stretch rises from its least at the knee, where C_ℓ equals what hides it.
        leaked = LEAKAGE * (1 - counts.f_sky) * problem.model.fiducial[problem.sampled]
        self._knee = np.log((counts.noise + leaked) / np.sqrt(self._prior.low * self._prior.high))
        self._least_stretch = np.sqrt(PRIOR_CURVATURE + (self._slope / WIDEST_LN_STEP) ** 2)
        most_stretch = self._slope * np.sqrt(counts.f_sky * counts.modes)
        self._more_stretch = np.maximum(most_stretch - self._least_stretch, 0.0)

    def point(self, chain: Chain) -> Real:
        """Where the chain stands."""
        free = chain.position[: self.dimensions]
        if not self._is_sampled:
            return free.copy()

        ln_ratios = np.log(chain.spectrum[self._problem.sampled] / self._prior.low)
        fractions = ln_ratios / self._prior.ln_range
        logits = logit(np.clip(fractions, NEAREST_TO_BOUND, 1 - NEAREST_TO_BOUND))
        parameters = self._locate(chain.position)[0]
        return np.concatenate([free, self._stretched(logits + self._shift(parameters))])

    def place(self, point: Real) -> Place:
        """The inverse of `point`."""
        free, stretched = np.split(point, [self.dimensions])
        seen_logits = self._unstretched(stretched) if self._is_sampled else stretched
        return self.place_at(free, seen_logits)

    def place_at(self, free: Real, seen_logits: Real) -> Place:
        """From the free part of the position, and the seen logits."""
        position = np.zeros(POSITION_SIZE)
        position[: self.dimensions] = free
        parameters, ln_prior = self._locate(position)
        return self.place_with(position, parameters, ln_prior, seen_logits)

    def place_with(
        self, position: Real, parameters: Parameters, ln_prior: float, seen_logits: Real
    ) -> Place:
        """The same for any modulation, whose own prior density is exp(ln_prior)."""
        spectrum = self._problem.model.fiducial.copy()
        logits = seen_logits
        if self._is_sampled:
            prior = self._prior
            logits = seen_logits - self._shift(parameters)
            ln_ratios = prior.ln_range * expit(logits)
            spectrum[self._problem.sampled] = prior.low * np.exp(ln_ratios)
            ln_prior += np.sum(prior.exponent * ln_ratios + log_expit(logits) + log_expit(-logits))
        return Place(
            position=position,
            parameters=parameters,
            spectrum=spectrum,
            seen_logits=seen_logits,
            logits=logits,
            ln_prior=ln_prior,
        )

    def spectrum_terms(self, place: Place, by_ln_spectrum: Real) -> tuple[float, Real]:
        """What the stretch adds to the energy, and the whole gradient by the spectrum's numbers.

        `by_ln_spectrum` is the gradient of −ln L by each ln C_ℓ.
        """
        if not self._is_sampled:
            return 0.0, np.empty(0)
        fractions = expit(place.logits)
        slopes = self._prior.ln_range * fractions * (1 - fractions)
        by_logit = (by_ln_spectrum - self._prior.exponent) * slopes + 2 * fractions - 1

        stretch = self._stretch(place.seen_logits)
        risen = self._risen(place.seen_logits)
        bend = self._more_stretch * self._slope * risen * (1 - risen) / stretch
        return float(np.log(stretch).sum()), (by_logit + bend) / stretch

    def _locate(self, position: Real) -> tuple[Parameters, float]:
        if self._fixed is not None:
            return self._fixed, 0.0
        if self.dimensions:
            return self._problem.modulation.locate(position)
        return self._problem.parameters(position), 0.0

    def _shift(self, parameters: Parameters) -> Real:
        weights = self._problem.modulation.shape(parameters.alpha)[self._problem.sampled]
        return self._shear * self._problem.mode_counts.ln_gain(parameters.vector, weights)

    def _risen(self, seen_logits: Real) -> Real:
        """About C_ℓ over the sum of itself and what hides it."""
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
