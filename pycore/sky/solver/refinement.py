"""Solves in single precision, whose accuracy is checked in double.

Conjugate gradients keep a residual of their own, which rounding parts from the true one. So each
solve ends by working out the true residual in double precision, and bounds its error from that. A
map that falls short is solved again, for that residual.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Flags, Real
from pycore.runtime.threads import thread_count
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import LOW_MODES, independent_templates, marginalised_modes
from pycore.sky.solver.conjugate_gradients import ConjugateGradients, Task, no_convergence
from pycore.sky.solver.covariance import Covariance
from pycore.sky.solver.preconditioner import preconditioner
from pycore_kernels import descent

# Rounding grows as the root of the ratio of the largest C_ℓ to the noise's. Above this ratio,
# single precision would slow the iterations more than it speeds them.
MOST_CONTRAST_FOR_SINGLE = 3e9
# The rounds that a map may have in single precision, and then in double.
SINGLE_ROUNDS = 4
DOUBLE_ROUNDS = 3
# A map whose length is further than this factor from 1 µK is scaled, or its squares could leave
# the range of single precision.
WIDEST_RANGE = 2.0**24


class Checked(NamedTuple):
    """Solutions x and their true residuals [map, kept pixel], and Yᵀx [map, coefficient]."""

    solutions: Real
    residuals: Real
    alm: Complex


class Refinement:
    """Solves Cx = d for one instrument, with the monopole, dipole and templates marginalised.

    Attributes
    ----------
    pixels : ndarray
        The RING numbers of the kept pixels, in the order of all vectors here.
    directions : ndarray
        [kept pixel, axis]: their centres.
    """

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self._approximate = preconditioner(instrument)
        self.pixels = self._approximate.pixels
        self.directions = self._approximate.directions
        self._exact = Covariance(instrument, self.pixels, single=False)

        orthonormal, self._triangle = np.linalg.qr(self._marginalised().T)
        self._modes = np.ascontiguousarray(orthonormal.T)
        # einsum stands in for BLAS, whose sums depend on the thread count.
        weighted = self._approximate(self._modes)
        overlaps = np.einsum("ip,jp", self._modes, weighted)
        self._duals = np.einsum("ij,jp", np.linalg.inv(overlaps), weighted, order="C")

        least_noise = instrument.white_variance.min() * instrument.pixel_area
        contrast = instrument.smooth_spectrum.max() / least_noise
        self._single_rounds = SINGLE_ROUNDS if contrast < MOST_CONTRAST_FOR_SINGLE else 0

    def solve(self, targets: Real, tasks: Sequence[Task], guesses: Real | None = None) -> Checked:
        """Meet each task's goal for its target [map, kept pixel]. The arrays given are spoilt."""
        self._remove(self._duals, targets)
        scales = _bring_into_range(targets)
        if guesses is not None:
            self._remove(self._modes, guesses)
            _bring_into_range(guesses)
        for row, scale in scales.items():
            if not tasks[row].relative:
                tasks[row].accuracy /= scale

        found = self._solve_in_range(targets, tasks, guesses)
        for row, scale in scales.items():
            tasks[row].norm *= scale**2
            for whole in found:
                whole[row] *= scale
        return found

    def rough_fit_weights(self) -> Real:
        """[template, kept pixel]: an unbiased estimator of each amplitude, and nearly the best."""
        return np.einsum("ij,jp", np.linalg.inv(self._triangle)[LOW_MODES:], self._duals)

    def _marginalised(self) -> Real:
        """[mode, kept pixel]. Averaging may have left nothing new of a template."""
        low = marginalised_modes(self.directions)
        if not self._instrument.template_names:
            return low
        modes = np.vstack([low, self._instrument.templates[:, self.pixels]])
        return modes[independent_templates(modes)]

    def _solve_in_range(
        self, targets: Real, tasks: Sequence[Task], guesses: Real | None
    ) -> Checked:
        solutions = np.zeros(targets.shape)
        self._iterations(0).improve(solutions, targets, tasks, guesses)
        found, is_met = self._checked(solutions, targets, tasks)

        rows = np.flatnonzero(~is_met)
        for number in range(1, self._single_rounds + DOUBLE_ROUNDS):
            if not rows.size:
                break
            own_tasks = [tasks[row] for row in rows.tolist()]
            solutions = found.solutions[rows]
            self._iterations(number).improve(solutions, found.residuals[rows], own_tasks)
            better, is_met = self._checked(solutions, targets[rows], own_tasks)
            for whole, part in zip(found, better, strict=True):
                whole[rows] = part
            rows = rows[~is_met]
        if rows.size:
            raise no_convergence()
        return found

    def _checked(
        self, solutions: Real, targets: Real, tasks: Sequence[Task]
    ) -> tuple[Checked, Flags]:
        """The solutions with their true residuals, and which of them meet their goals."""
        self._remove(self._modes, solutions)
        alm = self._exact.transform.adjoint(solutions)
        images = self._exact.times(solutions, [task.signal for task in tasks], alm)
        residuals = np.subtract(targets, images, out=images)
        self._remove(self._duals, residuals)

        # 2dᵀx − xᵀCx falls short of dᵀC⁻¹d by the error squared.
        norms = descent.dot(solutions, targets, thread_count())
        norms += descent.dot(solutions, residuals, thread_count())
        residual_norms = self._iterations(0).residual_norms(residuals, tasks)
        for task, norm, residual_norm in zip(tasks, norms.tolist(), residual_norms, strict=True):
            task.norm = norm
            task.error.residual_norm = residual_norm
        is_met = np.array([task.error.is_within(task.allowed) for task in tasks])
        return Checked(solutions, residuals, alm), is_met

    def _iterations(self, round_number: int) -> ConjugateGradients:
        return self._in_single if round_number < self._single_rounds else self._in_double

    def _remove(self, duals: Real, vectors: Real) -> None:
        descent.project(self._modes, duals, vectors, thread_count())

    @cached_property
    def _in_single(self) -> ConjugateGradients:
        covariance = Covariance(self._instrument, self.pixels, single=True)
        return ConjugateGradients(covariance, self._approximate, self._modes, self._duals)

    @cached_property
    def _in_double(self) -> ConjugateGradients:
        return ConjugateGradients(self._exact, self._approximate, self._modes, self._duals)


def _bring_into_range(vectors: Real) -> dict[int, float]:
    """Divide any extreme row by its length, in place. Returns those lengths by row."""
    lengths = np.sqrt(descent.dot(vectors, vectors, thread_count())).tolist()
    scales = {}
    for row, length in enumerate(lengths):
        if 0 < length < 1 / WIDEST_RANGE or length > WIDEST_RANGE:
            vectors[row] /= length
            scales[row] = length
    return scales
