"""The likelihood of a patch of pixels, through its covariance's Cholesky factor (Feeney et al. 2013, section V)."""

import healpy
import numpy as np
from scipy.linalg import blas, qr

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation
from pycore.sky.radial_table import radial_table
from pycore_kernels import patch as kernels

MIN_PIXELS = 12


def disc_pixels(nside: int, centre: Real, radius_deg: float) -> Indices:
    return healpy.query_disc(nside, centre, np.radians(min(radius_deg, 180.0)))


def covariance_bytes(pixel_count: float) -> float:
    return 8.0 * pixel_count**2


class Patch:
    """C = S + diag(variance), plus noise that smoothing has correlated: scale_i scale_j N(γ) (eqs. 39 to 45).

    The monopole and dipole are marginalised exactly, by projection.
    """

    def __init__(
        self,
        directions: Real,
        *,
        transfer: Real,
        spectrum: Real,
        variance: Real,
        noise_spectrum: Real | None = None,
        noise_scale: Real | None = None,
    ) -> None:
        self.directions, self.transfer = directions, transfer
        self._coordinates = np.ascontiguousarray(directions.T)
        self._factor = np.empty((len(directions), len(directions)))
        kernels.fill_covariance(
            radial_table(spectrum[: transfer.size] * transfer**2),
            None if noise_spectrum is None else radial_table(noise_spectrum),
            np.ones(len(directions)) if noise_scale is None else noise_scale,
            variance,
            self._coordinates,
            self._factor,
            thread_count(),
        )
        if not kernels.factorise(self._factor):
            raise InputError(
                f"a noise rms of {np.sqrt(variance.min()):.1g} uK is too low to keep a patch regular"
            )
        modes = np.vstack([np.ones(len(directions)), self._coordinates])
        kernels.solve(self._factor, modes)
        self._modes = qr(modes.T, mode="economic")[0]

    @classmethod
    def of(cls, observation: Observation, pixels: Indices, variance: Real) -> "Patch":
        """Pixels at the observation's own resolution."""
        directions = pixel_directions(observation.nside, pixels)
        return cls(
            directions,
            transfer=observation.transfer,
            spectrum=observation.spectrum,
            variance=variance,
        )

    def whiten(self, rows: Real) -> Real:
        """In place, so that the product of two rows becomes their product through C⁻¹."""
        kernels.solve(self._factor, rows)
        # SciPy's BLAS throughout: NumPy has its own, and the two sets of threads would fight for the cores.
        amounts = blas.dgemm(1.0, self._modes, rows.T, trans_a=True)
        return blas.dgemm(-1.0, self._modes, amounts, 1.0, rows.T, overwrite_c=True).T

    def solve(self, data: Real) -> Real:
        """C⁻¹ data."""
        rows = self.whiten(np.array([data]))
        kernels.solve(self._factor, rows, True)
        return rows[0]

    def fill_templates(self, table: Real, centres: Real, rows: Real) -> None:
        kernels.fill_templates(table, centres, self._coordinates, rows, thread_count())

    def information(self, windows: Real, centres: Real) -> Real:
        """F for windows [size, profile, ℓ] about each centre, indexed [size, centre, profile, profile]."""
        lmax = min(windows.shape[-1], self.transfer.size) - 1
        rows = np.empty((*windows.shape[:2], len(centres), len(self.directions)))
        for index in np.ndindex(windows.shape[:2]):
            table = radial_table(windows[index][: lmax + 1] * self.transfer[: lmax + 1])
            self.fill_templates(table, centres, rows[index])
        self.whiten(rows.reshape(-1, len(self.directions)))
        return np.einsum("sicp,sjcp->scij", rows, rows)
