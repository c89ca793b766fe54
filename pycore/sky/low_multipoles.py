"""All that a masked map says about its low multipoles: y = TᵀC⁻¹d and P = TᵀC⁻¹T.

T makes a map of the modes up to lmax, in units of their rms and through the beam. For a fixed
pattern b in those units, ln L = y·b − b·P·b/2. The likelihood of another covariance of the modes
needs only y and P too.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from pycore.arrays import Real, product
from pycore.runtime import ranks
from pycore.sky import harmonics, modes
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.workspace import shared_pieces

# The modes before it are the monopole and dipole, which are marginalised.
FIRST_MODE = FIRST_MULTIPOLE**2
COLUMNS_IN_TASK = 32
# Solves below this multipole are tighter: their errors are larger, and signals are strongest there.
EASY_MULTIPOLE = 32
# They tighten as this power of the multipole.
TIGHTENING_POWER = 3
# In σ, along any pattern.
DATA_ACCURACY = 1e-3


class LowMultipoles:
    """T, y and P for one instrument, in the real Galactic basis of `sky.modes`.

    Attributes
    ----------
    instrument : Instrument
        What sees the modes. Every C⁻¹ that a method is given must be its own.
    lmax : int
        The highest multipole, at most the instrument's.
    size : int
        The number of modes, (lmax + 1)².
    spectrum : ndarray
        The reference C_ℓ in µK² to lmax, with ones for the monopole and dipole.
    window : ndarray
        [mode]: each one's rms through the beam, in µK.
    """

    def __init__(self, instrument: Instrument, lmax: int) -> None:
        self.instrument = instrument
        self.lmax = lmax
        self.size = (lmax + 1) ** 2

        self.spectrum = instrument.spectrum[: lmax + 1].copy()
        self.spectrum[:FIRST_MULTIPOLE] = 1.0
        rms = np.sqrt(self.spectrum) * instrument.transfer[: lmax + 1]
        self.window = rms[modes.degrees(lmax)]

    def map(self, values: Real) -> Real:
        """T times `values` [mode]: a map in µK, under the mask too."""
        alm = modes.to_alm(self.window * values, self.instrument.frame)
        return harmonics.synthesise(alm, self.instrument.nside)

    def unit_map(self, index: int) -> Real:
        """A column of T."""
        return self.map(np.eye(1, self.size, index)[0])

    def adjoint(self, pixels: Real) -> Real:
        """Tᵀ times a map: one number for each mode."""
        alm = harmonics.synthesise_adjoint(pixels, self.lmax)
        return self.window * modes.from_alm(alm, self.instrument.frame)

    def filtered(self, inverse: InverseCovariance, pixels: Real) -> Real:
        """y [mode], for a map in µK."""
        return self.adjoint(inverse.solve(pixels, accuracy=DATA_ACCURACY))

    def precision(self, inverse: InverseCovariance, accuracy: float) -> Real:
        """P [mode, mode], from solves of this relative accuracy. Every MPI rank calls it."""

        def column(index: int) -> Real:
            degree = modes.degrees(self.lmax)[index]
            tightening = min(degree / EASY_MULTIPOLE, 1) ** TIGHTENING_POWER
            pixels = self.unit_map(index)
            solution, _ = inverse.solve_for_norm(pixels, accuracy=accuracy * tightening)
            return self.adjoint(solution)

        rough = self.matrix(f"precision-{accuracy:g}", column)
        # The solves' errors can push an eigenvalue just outside 0 to 1.
        values, vectors = scipy.linalg.eigh(rough, driver="evd")
        return product(vectors * np.clip(values, 0, 1), vectors.T)

    def matrix(self, name: str, column: Callable[[int], Real]) -> Real:
        """A symmetric matrix that depends on the instrument and lmax alone, from its columns.

        It is zero for the monopole and dipole. Each element comes from its earlier mode's column.
        It is made once for each `name`, and every MPI rank calls it.
        """
        blocks = shared_pieces(
            self.instrument,
            lambda batch: np.array([column(index) for index in batch]),
            ranks.batches(range(FIRST_MODE, self.size), COLUMNS_IN_TASK),
            name=name,
            depends_on={"lmax": self.lmax},
            label="Batches of low multipoles to see through the mask",
        )

        matrix = np.zeros((self.size, self.size))
        matrix[FIRST_MODE:, FIRST_MODE:] = np.vstack(blocks)[:, FIRST_MODE:]
        return np.triu(matrix) + np.triu(matrix, 1).T
