"""C⁻¹ over all kept pixels, by preconditioned conjugate gradients, with the monopole and dipole marginalised."""

from collections.abc import Callable

import healpy
import numpy as np

from pycore.arrays import Complex, Real
from pycore.errors import ConvergenceError
from pycore.sky import harmonics
from pycore.sky.observation import Observation
from pycore.sky.preconditioner import preconditioner
from pycore.sky.solve_error import SolveError

MAX_ITERATIONS = 2000
Signal = Callable[[Complex], Complex]
Goal = Callable[[float, SolveError], bool]
"""From an iterate's norm and its error, to whether to stop."""


class InverseCovariance:
    """It depends on the observation's mask, noise, beam and spectrum, and not on its data.

    `coarse`, if given, belongs to a degraded copy of the observation, and gives `norm` a head start.
    """

    def __init__(self, observation: Observation, coarse: "InverseCovariance | None" = None) -> None:
        self.observation = observation
        self._approximate = preconditioner(observation)
        self._pixels = self._approximate.pixels
        self._variance = observation.white_variance[self._pixels]
        self._signal = observation.signal_spectrum[harmonics.degrees_and_orders(observation.lmax)[0]]
        modes = np.vstack([np.ones(self._pixels.size), self._approximate.directions.T])
        self._modes = np.ascontiguousarray(np.linalg.qr(modes.T)[0].T)
        weighted = np.array([self._approximate(mode) for mode in self._modes])
        self._weighted_modes = np.linalg.solve(self._modes @ weighted.T, weighted)
        self._coarse = coarse
        if coarse is not None:
            self._parents = healpy.vec2pix(coarse.observation.nside, *self._approximate.directions.T)
            self._siblings = np.maximum(np.bincount(self._parents, minlength=coarse.observation.data.size), 1)

    def solve(self, pixels: Real, *, accuracy: float = 0.01, signal: Signal | None = None) -> Real:
        """C⁻¹ pixels, and zero where masked.

        `accuracy` is the largest error in tᵀC⁻¹d/√(tᵀC⁻¹t) for any t.
        `signal` multiplies coefficients by another CMB covariance than the observation's, beam included.
        """
        solution = self._iterate(pixels[self._pixels], lambda _, error: error.is_within(accuracy**2), signal=signal)[0]
        return self._whole_sky(solution)

    def filter(self, pixels: Real, *, accuracy: float = 0.01, signal: Signal | None = None) -> Complex:
        """transfer × Yᵀ C⁻¹ pixels, whose product with a template's coefficients is q = tᵀC⁻¹d."""
        alm = harmonics.synthesise_adjoint(self.solve(pixels, accuracy=accuracy, signal=signal), self.observation.lmax)
        return harmonics.scale(alm, self.observation.transfer)

    def norm(self, pixels: Real, *, accuracy: float) -> float:
        """pixelsᵀ C⁻¹ pixels, to a relative accuracy. It converges twice as fast as the solution does."""
        return self.solve_for_norm(pixels, accuracy=accuracy)[1]

    def solve_for_norm(self, pixels: Real, *, accuracy: float) -> tuple[Real, float]:
        """C⁻¹ pixels as far as `norm` needs it, and the norm."""
        kept, guess = pixels[self._pixels], None
        if self._coarse is not None:
            means = np.bincount(self._parents, kept, self._siblings.size) / self._siblings
            rough = self._coarse._iterate(means[self._coarse._pixels], _within_share(0.1 * accuracy))[0]
            guess = (self._coarse._whole_sky(rough) / self._siblings)[self._parents]
        solution, norm = self._iterate(kept, _within_share(accuracy), guess)
        return self._whole_sky(solution), norm

    def _iterate(
        self, target: Real, is_enough: Goal, guess: Real | None = None, signal: Signal | None = None
    ) -> tuple[Real, float]:
        """The first iterate that meets the goal, and its lower bound on targetᵀ C⁻¹ target."""
        residual = target - _combine(_project(self._modes, target), self._modes)
        solution, norm = np.zeros(target.size), 0.0

        def descend(direction: Real) -> float:
            nonlocal solution, residual, norm
            image, slope = self._multiply(direction, signal), _dot(direction, residual)
            step = slope / _dot(direction, image)
            solution += step * direction
            residual -= step * image
            norm += step * slope
            return step

        if guess is not None and guess.any():
            descend(self._remove_modes(guess))
        direction = self._remove_modes(self._approximate(residual))
        error = SolveError(_dot(residual, direction))
        # With no step taken, nothing is known of how good the preconditioner is.
        while error.residual_norm > 0 and not (norm > 0 and is_enough(norm, error)):
            if error.iterations == MAX_ITERATIONS:
                raise ConvergenceError(
                    f"the inverse covariance did not converge in {MAX_ITERATIONS} iterations: "
                    "the noise may be set too low"
                )
            step = descend(direction)
            preconditioned = self._remove_modes(self._approximate(residual))
            direction *= error.advance(step, _dot(residual, preconditioned))
            direction += preconditioned
        return solution, norm

    def _multiply(self, vector: Real, signal: Signal | None) -> Real:
        alm = harmonics.synthesise_adjoint(self._whole_sky(vector), self.observation.lmax)
        alm = self._signal * alm if signal is None else signal(alm)
        return harmonics.synthesise(alm, self.observation.nside)[self._pixels] + self._variance * vector

    def _whole_sky(self, vector: Real) -> Real:
        pixels = np.zeros(self.observation.data.size)
        pixels[self._pixels] = vector
        return pixels

    def _remove_modes(self, vector: Real) -> Real:
        """Searching only directions with no overlap with the monopole and dipole is what marginalises them."""
        vector -= _combine(_project(self._modes, vector), self._weighted_modes)
        return vector


def _within_share(accuracy: float) -> Goal:
    return lambda norm, error: error.has_settled(accuracy * norm)


# einsum in place of BLAS, whose threads would spin while ducc0's work, and whose sums depend on the thread count.
def _dot(first: Real, second: Real) -> float:
    return float(np.einsum("i,i", first, second))


def _project(modes: Real, vector: Real) -> Real:
    return np.einsum("ki,i", modes, vector)


def _combine(amounts: Real, modes: Real) -> Real:
    return np.einsum("k,ki", amounts, modes)
