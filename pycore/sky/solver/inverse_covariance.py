"""C⁻¹ over all kept pixels, by preconditioned conjugate gradients, with the monopole and dipole marginalised."""

import copy
from collections.abc import Callable

import healpy
import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.errors import ConvergenceError
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import marginalised_modes
from pycore.sky.solver.preconditioner import preconditioner
from pycore.sky.solver.solve_error import SolveError

MAX_ITERATIONS = 2000
Signal = Callable[[Complex], Complex]
Goal = Callable[[float, SolveError], bool]
"""From an iterate's norm and its error, to whether to stop."""


class InverseCovariance:
    """C⁻¹ for an instrument. Take it from `observation.workspace.inverse`, which makes it once."""

    _parents: Indices
    _siblings: Indices

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self._approximate = preconditioner(instrument)
        self._pixels = self._approximate.pixels
        self._noise = instrument.effective_noise.operator(self._pixels)
        self._signal = instrument.signal_spectrum[harmonics.degrees_and_orders(instrument.lmax)[0]]
        modes = marginalised_modes(self._approximate.directions)
        self._modes = np.ascontiguousarray(np.linalg.qr(modes.T)[0].T)
        weighted = np.array([self._approximate(mode) for mode in self._modes])
        self._weighted_modes = np.linalg.solve(self._modes @ weighted.T, weighted)
        self._coarse: InverseCovariance | None = None

    def with_head_start(self, coarse: "InverseCovariance") -> "InverseCovariance":
        """The same operator, whose `norm` starts from the solution of a degraded instrument."""
        helped = copy.copy(self)
        helped._coarse = coarse
        helped._parents = healpy.vec2pix(coarse.instrument.nside, *self._approximate.directions.T)
        children = np.bincount(helped._parents, minlength=coarse.instrument.mask.size)
        helped._siblings = np.maximum(children, 1)
        return helped

    def solve(self, pixels: Real, *, accuracy: float = 0.01, signal: Signal | None = None) -> Real:
        """C⁻¹ pixels, and zero where masked.

        `accuracy` is the largest error in tᵀC⁻¹d/√(tᵀC⁻¹t) for any t.
        `signal` multiplies coefficients by another CMB covariance than the instrument's, beam included.
        """
        solution = self._iterate(
            pixels[self._pixels], lambda _, error: error.is_within(accuracy**2), signal=signal
        )[0]
        return self._whole_sky(solution)

    def filter(
        self, pixels: Real, *, accuracy: float = 0.01, signal: Signal | None = None
    ) -> Complex:
        """transfer × Yᵀ C⁻¹ pixels, whose product with a template's coefficients is q = tᵀC⁻¹d."""
        alm = harmonics.synthesise_adjoint(
            self.solve(pixels, accuracy=accuracy, signal=signal), self.instrument.lmax
        )
        return harmonics.scale(alm, self.instrument.transfer)

    def norm(self, pixels: Real, *, accuracy: float) -> float:
        """pixelsᵀ C⁻¹ pixels, to a relative accuracy. It converges twice as fast as the solution does."""
        return self.solve_for_norm(pixels, accuracy=accuracy)[1]

    def solve_for_norm(self, pixels: Real, *, accuracy: float) -> tuple[Real, float]:
        """C⁻¹ pixels as far as `norm` needs it, and the norm."""
        kept, guess = pixels[self._pixels], None
        if self._coarse is not None:
            means = np.bincount(self._parents, kept, self._siblings.size) / self._siblings
            rough = self._coarse._iterate(
                means[self._coarse._pixels], _within_share(0.1 * accuracy)
            )[0]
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
        alm = harmonics.synthesise_adjoint(self._whole_sky(vector), self.instrument.lmax)
        alm = self._signal * alm if signal is None else signal(alm)
        return harmonics.synthesise(alm, self.instrument.nside)[self._pixels] + self._noise(vector)

    def _whole_sky(self, vector: Real) -> Real:
        pixels = np.zeros(self.instrument.mask.size)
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
