"""A patch of pixels, with its covariance's Cholesky factor (Feeney et al. 2013, section V)."""

import copy
from typing import Self

import numpy as np
from scipy.linalg import blas, qr

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.marginalised import marginalised_modes
from pycore.sky.radial_table import radial_table
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore_kernels import patch as kernels

# Fewer leave too little once the monopole and dipole are marginalised.
MIN_PIXELS = 12
SMALLEST_RADIUS_IN_PIXELS = 3


def covariance_bytes(pixel_count: float) -> float:
    """The memory that a patch holds."""
    return 8.0 * pixel_count**2


def covering_radius_deg(model: SourceModel, limits: Limits) -> float:
    """That of a patch which reaches half of the largest size beyond the furthest template."""
    return limits.radius_deg + model.footprint_deg(limits.size_max_deg) + limits.size_max_deg / 2


def smallest_radius_deg(instrument: Instrument) -> float:
    """That of a patch which is sure to hold enough pixels."""
    return np.degrees(SMALLEST_RADIUS_IN_PIXELS * np.sqrt(instrument.pixel_area))


class Patch:
    """C = S + diag(variance) + scale_i scale_j N(γ) (Feeney et al. 2013, eqs. 39 to 45).

    The last term is noise that smoothing has correlated. The monopole and dipole are marginalised
    exactly, by projection.

    Parameters
    ----------
    directions : ndarray
        The pixels' unit vectors, indexed [pixel, axis].
    transfer, noise_spectrum : ndarray
        From ℓ = 0: all that smooths the sky, and the spectrum of N.
    signal_table : ndarray
        The `radial_table` of S in µK²: the CMB through the transfer, and any isotropic noise.
    variance, noise_scale : ndarray
        [pixel], in µK² and µK.
    """

    def __init__(
        self,
        directions: Real,
        *,
        transfer: Real,
        signal_table: Real,
        variance: Real,
        noise_spectrum: Real | None = None,
        noise_scale: Real | None = None,
    ) -> None:
        self.directions = directions
        self.transfer = transfer
        self._coordinates = np.ascontiguousarray(directions.T)

        count = len(directions)
        self._factor = np.empty((count, count))
        kernels.fill_covariance(
            signal_table,
            None if noise_spectrum is None else radial_table(noise_spectrum),
            np.ones(count) if noise_scale is None else noise_scale,
            variance,
            self._coordinates,
            self._factor,
            thread_count(),
        )
        if not kernels.factorise(self._factor):
            rms = np.sqrt(variance.min())
            raise InputError(f"a noise rms of {rms:.1g} uK is too low to keep a patch regular")

        modes = np.ascontiguousarray(marginalised_modes(directions))
        kernels.solve(self._factor, modes)
        self._modes = qr(modes.T, mode="economic")[0]

    @classmethod
    def of(cls, instrument: Instrument, pixels: Indices, variance: Real) -> Self:
        """Pixels at the instrument's own resolution, with this white noise in µK²."""
        return cls(
            pixel_directions(instrument.nside, pixels),
            transfer=instrument.transfer,
            signal_table=_signal_table(instrument),
            variance=variance,
        )

    def marginalising(self, maps: Real) -> tuple[Self, Real]:
        """A twin that marginalises maps [map, pixel] too, and W, whose WᵀW it takes from C⁻¹."""
        rows = np.array(maps, float, order="C")
        kernels.solve(self._factor, rows)
        twin = copy.copy(self)
        twin._modes = qr(np.hstack([self._modes, rows.T]), mode="economic")[0]

        weights = np.array(twin._modes[:, self._modes.shape[1] :].T, order="C")
        kernels.solve(self._factor, weights, True)
        return twin, weights

    def whiten(self, rows: Real) -> Real:
        """[row, pixel] in place, so that the product of two becomes their product through C⁻¹."""
        kernels.solve(self._factor, rows)
        # SciPy's BLAS throughout: NumPy has its own, whose threads would fight for the cores.
        amounts = blas.dgemm(1.0, self._modes, rows.T, trans_a=True)
        return blas.dgemm(-1.0, self._modes, amounts, 1.0, rows.T, overwrite_c=True).T

    def solve(self, data: Real) -> Real:
        """C⁻¹ data, for data [pixel] in µK."""
        rows = self.whiten(np.array([data]))
        kernels.solve(self._factor, rows, True)
        return rows[0]

    def fill_templates(self, table: Real, centres: Real, rows: Real) -> None:
        """Write a `radial_table` about each centre into rows [centre, pixel]."""
        kernels.fill_templates(table, centres, self._coordinates, rows, thread_count())

    def information(self, windows: Real, centres: Real) -> Real:
        """F [size, centre, profile, profile] of windows [size, profile, ℓ] about each centre."""
        return self.information_of(self.templates(windows, centres))

    def templates(self, windows: Real, centres: Real) -> Real:
        """[size, profile, centre, pixel] in µK, of windows [size, profile, ℓ] about each centre."""
        lmax = min(windows.shape[-1], self.transfer.size) - 1
        templates = np.empty((*windows.shape[:2], len(centres), len(self.directions)))
        for index in np.ndindex(windows.shape[:2]):
            table = radial_table(windows[index][: lmax + 1] * self.transfer[: lmax + 1])
            self.fill_templates(table, centres, templates[index])
        return templates

    def information_of(self, templates: Real) -> Real:
        """F [size, centre, profile, profile] of `templates`, which it overwrites."""
        self.whiten(templates.reshape(-1, len(self.directions)))
        return np.einsum("sicp,sjcp->scij", templates, templates)


@once_per_instrument
def _signal_table(instrument: Instrument) -> Real:
    return radial_table(instrument.smooth_spectrum)
