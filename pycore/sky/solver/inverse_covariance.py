"""C⁻¹ over all kept pixels, with the monopole, the dipole and any templates marginalised."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import healpy
import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.solver.conjugate_gradients import Task
from pycore.sky.solver.covariance import SignalCovariance
from pycore.sky.solver.refinement import Refinement

# A head start is solved to this fraction of the relative error that the solve itself may have.
HEAD_START_ERROR = 0.1
# A longer block gains nothing. One of more pixels than this would take over a gigabyte.
LONGEST_BLOCK = 16
MOST_PIXELS_IN_BLOCK = 4 * 12 * 512**2

Accuracies = float | Sequence[float] | Real
Signals = SignalCovariance | Sequence[SignalCovariance] | None


class Solution(NamedTuple):
    """All that a solve finds. Each field has the leading shape of the maps d."""

    weighted: Real
    """x = C⁻¹d, as a map in 1/µK that is zero where masked."""
    alm: Complex
    """Yᵀx, to the instrument's lmax and with no transfer."""
    residual: Real
    """d − Cx less the marginalised modes, as a map in µK that is zero where masked."""
    norm: Real
    """dᵀC⁻¹d, too low by the square of the solve's error."""
    iterations: Indices
    """The number that it took."""


class _HeadStart(NamedTuple):
    """A coarser instrument's C⁻¹, and how its pixels hold ours."""

    inverse: "InverseCovariance"
    parents: Indices
    """The coarse pixel of each kept one."""
    children: Indices
    """The number of kept pixels in each coarse one, and at least 1."""


def block_length(nside: int) -> int:
    """The number of maps that are solved together."""
    return max(1, min(MOST_PIXELS_IN_BLOCK // (12 * nside**2), LONGEST_BLOCK))


class InverseCovariance:
    """C⁻¹ for an instrument. Take it from `observation.workspace.inverse`, which makes it once.

    Each method takes one map [pixel] or a block [map, pixel], which is several times faster for
    each map. A map's result is the same in any block, to the last bit.

    Attributes
    ----------
    instrument : Instrument
        Whose covariance it is.
    block_length : int
        The number of maps that are solved together. A longer block is taken in parts.
    """

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.block_length = block_length(instrument.nside)
        self._solver = Refinement(instrument)
        self._signal = SignalCovariance(instrument.signal_spectrum)
        self._head_start: _HeadStart | None = None

    def __reduce__(self) -> tuple[type, tuple[Instrument], dict[str, Any]]:
        """A copy builds its tables again."""
        return InverseCovariance, (self.instrument,), {"_head_start": self._head_start}

    def with_head_start(self, coarse: "InverseCovariance") -> "InverseCovariance":
        """The same operator, whose `norm` starts from the solution of a degraded instrument."""
        parents = healpy.vec2pix(coarse.instrument.nside, *self._solver.directions.T)
        children = np.bincount(parents, minlength=coarse.instrument.mask.size)
        helped = object.__new__(InverseCovariance)  # unlike a copy, it shares the tables
        vars(helped).update(vars(self))
        helped._head_start = _HeadStart(coarse, parents, np.maximum(children, 1))
        return helped

    def solve(self, pixels: Real, *, accuracy: Accuracies = 0.01, signal: Signals = None) -> Real:
        """C⁻¹d, as a map in 1/µK that is zero where masked.

        Parameters
        ----------
        pixels : ndarray
            The map d in µK, or a block of them. What lies under the mask is ignored.
        accuracy : float, or one for each map
            In σ: the largest error in tᵀC⁻¹d/√(tᵀC⁻¹t) for any template t.
        signal : SignalCovariance, or one for each map, optional
            Another covariance of the CMB than the instrument's. The noise is added to it.

        Raises
        ------
        ConvergenceError
            If that accuracy is not reached.
        """
        return self._found(["weighted"], pixels, accuracy, signal=signal)[0]

    def filter(
        self, pixels: Real, *, accuracy: Accuracies = 0.01, signal: Signals = None
    ) -> Complex:
        """transfer × Yᵀ C⁻¹ d, whose product with a template's coefficients is q = tᵀC⁻¹d.

        The arguments are those of `solve`.
        """
        (alm,) = self._found(["alm"], pixels, accuracy, signal=signal)
        return harmonics.scale(alm, self.instrument.transfer)

    def norm(self, pixels: Real, *, accuracy: Accuracies) -> Any:
        """dᵀC⁻¹d for each map in µK, to a relative accuracy. It converges twice as fast as C⁻¹d."""
        return self._found(["norm"], pixels, accuracy, relative=True)[0]

    def solve_for_norm(self, pixels: Real, *, accuracy: Accuracies) -> tuple[Real, Any]:
        """C⁻¹d as far as `norm` needs it, and the norm."""
        weighted, norm = self._found(["weighted", "norm"], pixels, accuracy, relative=True)
        return weighted, norm

    def solution(
        self,
        pixels: Real,
        *,
        accuracy: Accuracies = 0.01,
        relative: bool = False,
        signal: Signals = None,
        guess: Real | None = None,
    ) -> Solution:
        """All that `solve` finds on its way.

        With `relative`, the accuracy is that of `norm`. `guess` is like the result of `solve`, and
        the solve starts from its best multiple.
        """
        found = self._found(
            Solution._fields, pixels, accuracy, relative=relative, signal=signal, guess=guess
        )
        return Solution(*found)

    def rough_fit_weights(self) -> Real:
        """[template, pixel]: maps whose products with d are unbiased estimates of the amplitudes.

        They come from the preconditioner, with no solve. The templates must be independent.
        """
        return self._whole_sky(self._solver.rough_fit_weights())

    def _found(
        self,
        names: Sequence[str],
        pixels: Real,
        accuracy: Accuracies,
        *,
        relative: bool = False,
        signal: Signals = None,
        guess: Real | None = None,
    ) -> list[Any]:
        """These fields of the `Solution`. The others are not kept, as they may be large."""
        maps = np.atleast_2d(pixels)
        if maps.shape[1:] != self.instrument.mask.shape or not len(maps):
            raise ValueError(f"C⁻¹ takes one or more maps of {self.instrument.mask.size} pixels")
        if signal is None or isinstance(signal, SignalCovariance):
            signal = [signal or self._signal] * len(maps)
        accuracies = np.broadcast_to(accuracy, len(maps)).tolist()
        tasks = [Task(*each, relative) for each in zip(signal, accuracies, strict=True)]

        fields: list[np.ndarray] = []
        for first in range(0, len(maps), self.block_length):
            rows = slice(first, first + self.block_length)
            guesses = None if guess is None else np.atleast_2d(guess)[rows]
            parts = self._solve_block(names, maps[rows], tasks[rows], guesses)
            if len(maps) <= self.block_length:
                fields = parts
                break
            fields = fields or [np.empty((len(maps), *p.shape[1:]), p.dtype) for p in parts]
            for whole, part in zip(fields, parts, strict=True):
                whole[rows] = part
        return fields if np.ndim(pixels) > 1 else [whole[0] for whole in fields]

    def _solve_block(
        self, names: Sequence[str], maps: Real, tasks: list[Task], guesses: Real | None
    ) -> list[np.ndarray]:
        targets = self._kept(maps)
        if guesses is not None:
            guesses = self._kept(guesses)
        elif self._head_start is not None and tasks[0].relative:
            accuracies = [HEAD_START_ERROR * task.accuracy for task in tasks]
            guesses = _coarse_guesses(self._head_start, targets, accuracies)

        found = self._solver.solve(targets, tasks, guesses)
        makers: dict[str, Callable[[], np.ndarray]] = {
            "weighted": lambda: self._whole_sky(found.solutions),
            "alm": lambda: found.alm,
            "residual": lambda: self._whole_sky(found.residuals),
            "norm": lambda: np.array([task.norm for task in tasks]),
            "iterations": lambda: np.array([task.iterations for task in tasks]),
        }
        return [makers[name]() for name in names]

    def _kept(self, maps: Real) -> Real:
        return maps.take(self._solver.pixels, axis=1).astype(float, copy=False)

    def _whole_sky(self, vectors: Real) -> Real:
        maps = np.zeros((len(vectors), self.instrument.mask.size))
        for pixels, vector in zip(maps, vectors, strict=True):
            pixels[self._solver.pixels] = vector
        return maps


def _coarse_guesses(head_start: _HeadStart, targets: Real, accuracies: list[float]) -> Real:
    """The coarse instrument's solutions, spread evenly over each coarse pixel's children."""
    coarse, parents, children = head_start
    sums = np.array([np.bincount(parents, target, children.size) for target in targets])
    solutions, _ = coarse.solve_for_norm(sums / children, accuracy=accuracies)
    return (solutions / children).take(parents, axis=1)
