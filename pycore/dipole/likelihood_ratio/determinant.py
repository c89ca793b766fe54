"""How a modulation changes ln det C, from the low multipoles' P = TᵀC⁻¹T.

In units of their rms, the modes up to lmax + 1 have the covariance (I + M)(I + M)ᵀ = I + Δ. So the
modulation adds ln det(I + PΔ) to ln det C. Vectors are Galactic, as those modes are.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import DTypeLike

from pycore.arrays import Real
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.settings import DipoleSettings
from pycore.sky import modes
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.workspace import Workspace

# The relative accuracy of the solves for P. ln det sums the errors of all of its columns.
SOLVE_ACCURACY = 1e-5


class SecondOrder(NamedTuple):
    """The terms of ln det(I + PΔ) up to v², as factors of w[axis, ℓ] = v f(ℓ).

    Attributes
    ----------
    linear : ndarray
        [axis, ℓ].
    from_power : ndarray
        [axis, axis, ℓ]: tr(P M Mᵀ), which is added.
    fisher : ndarray
        [axis, ℓ, axis, ℓ]: the Fisher information on w, which is subtracted.
    """

    linear: Real
    from_power: Real
    fisher: Real

    def squared_significance(self, weights: Real) -> float:
        """The mean of 2 ln L/L₀ over skies with this modulation, were it weak."""
        return float(np.sum(np.einsum("iajb,jb->ia", self.fisher, weights) * weights))

    def value(self, weights: Real) -> float:
        """Their sum."""
        power = np.einsum("ija,ia,ja", self.from_power, weights, weights)
        return float(np.sum(self.linear * weights) + power - self.squared_significance(weights))


class ExactDeterminant:
    """Each value takes a factorisation, in the precision `dtype`. Every MPI rank makes it."""

    def __init__(self, workspace: Workspace, settings: DipoleSettings, dtype: DTypeLike) -> None:
        self.instrument = workspace.instrument
        self.settings = settings
        basis = LowMultipoles(workspace.instrument, settings.lmax + 1)
        self._precision = basis.precision(workspace.inverse, SOLVE_ACCURACY).astype(dtype)
        self._degrees = modes.degrees(basis.lmax)

        rms = np.sqrt(basis.spectrum)[self._degrees]
        self._directions = [
            (matrix * rms / rms[:, None]).tocsr().astype(dtype)
            for matrix in _direction_matrices(settings.lmax)
        ]

    def __call__(self, vector: Real, alpha: float) -> float:
        """ln det C, less that with no modulation."""
        along = sum(part * matrix for part, matrix in zip(vector, self._directions, strict=True))
        shaped = along * self.settings.shape(alpha)[self._degrees]
        modulation = scipy.sparse.csr_array(shaped, dtype=self._precision.dtype)

        matrix = modulation.T @ self._precision
        matrix += modulation @ (self._precision + matrix)
        matrix[np.diag_indices_from(matrix)] += 1
        factors, _ = scipy.linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)
        return float(np.log(np.abs(factors.diagonal()), dtype=float).sum())

    def seen_modes(self) -> Real:
        """The trace of P in each multipole."""
        return modes.sum_by_degree(self._precision.diagonal().astype(float))

    def second_order(self) -> SecondOrder:
        """Its Taylor series, for any f(ℓ)."""
        size = self.settings.lmax + 2
        turned = [matrix.T @ self._precision for matrix in self._directions]
        linear = np.array([2 * modes.sum_by_degree(each.diagonal()) for each in turned], float)
        from_power = np.empty((3, 3, size))
        fisher = np.empty((3, size, 3, size))
        for i, j in np.ndindex(3, 3):
            twice_turned = self._directions[i].T @ turned[j].T
            from_power[i, j] = modes.sum_by_degree(twice_turned.diagonal())
            products = twice_turned * self._precision + turned[i] * turned[j].T
            fisher[i, :, j] = modes.sum_by_degree(modes.sum_by_degree(products), axis=0)
        return SecondOrder(linear, from_power, fisher)


def _direction_matrices(lmax: int) -> list[scipy.sparse.csr_array]:
    """Multiplication by x, y and z, from the modes of ℓ = 2 to lmax, to those up to lmax + 1."""
    step = Modulation(DipoleSettings(lmax=lmax))
    size = (lmax + 2) ** 2
    blocks: list[list[scipy.sparse.csr_array]] = [[], [], []]
    for ell in range(lmax + 2):
        units = modes.to_alm(np.eye(2 * ell + 1, size, ell**2) * (ell >= FIRST_MULTIPOLE))
        for axis, own in zip(np.eye(3), blocks, strict=True):
            images = np.array([step.apply(unit, Parameters(axis, 0.0)) - unit for unit in units])
            own.append(scipy.sparse.csr_array(modes.from_alm(images)))
    return [scipy.sparse.vstack(own).T for own in blocks]
