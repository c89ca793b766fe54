"""What the measurement in bands returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from pycore.arrays import Flags, Indices, Real
from pycore.dipole.scan import figure, report
from pycore.runtime.storage import stored
from pycore.sky.geometry import separation

# With a larger error on a component, the estimate is past the reach of its expansion in v.
LARGEST_USEFUL_SD = 0.5


@stored
@dataclass(frozen=True, repr=False)
class Bands:
    """The modulation's vector v in each band of ℓ, in Galactic x, y and z.

    What leaks from one band into another has been taken out.

    Attributes
    ----------
    limits : ndarray of int
        Each band's lowest and highest multipole, indexed [band, end].
    vectors : ndarray
        The map's estimates, indexed [band, axis].
    null_vectors : ndarray
        The same for isotropic skies, indexed [sky, band, axis]. Their mean has been taken from
        them and from the map's, and their scatter gives the errors.
    motion_shifts : ndarray
        What our own motion adds to the real sky's `vectors`. Zero if it was included.
    nside : int
        The resolution at which the map was analysed.
    """

    limits: Indices
    vectors: Real
    null_vectors: Real
    motion_shifts: Real
    nside: int

    @cached_property
    def covariances(self) -> Real:
        """That of each band's vector, indexed [band, axis, axis]."""
        return np.array([_covariance(nulls) for nulls in self.null_vectors.swapaxes(0, 1)])

    @property
    def sd(self) -> Real:
        """The error of each component, indexed [band, axis]."""
        return np.sqrt(np.einsum("bii->bi", self.covariances))

    @property
    def is_measured(self) -> Flags:
        """For each band, whether the map holds enough of it to say anything of v."""
        return self.sd.max(axis=1) < LARGEST_USEFUL_SD

    @property
    def amplitudes(self) -> Real:
        """Each band's A. Noise adds the components' variances to |v|², so those are taken off."""
        squares = np.sum(self.vectors**2 - self.sd**2, axis=1)
        return np.sqrt(np.maximum(squares, 0))

    @property
    def amplitude_errors(self) -> Real:
        """The rms distance from each A of the lengths that its errors allow."""
        lengths = np.linalg.norm(self.vectors + self.null_vectors, axis=-1)
        return np.sqrt(np.mean((lengths - self.amplitudes) ** 2, axis=0))

    @property
    def direction_radii_deg(self) -> Real:
        """The angle from each vector that holds 68% of the directions that its errors allow."""
        angles = separation(self.vectors + self.null_vectors, self.vectors)
        return np.degrees(np.quantile(angles, 0.68, axis=0))

    @property
    def p_values(self) -> Real:
        """How often an isotropic sky's vector is as far from zero, in each band taken alone."""
        by_band = zip(self.vectors, self.null_vectors.swapaxes(0, 1), strict=True)
        return np.array([_p_value(vector, nulls) for vector, nulls in by_band])

    @property
    def common_vector(self) -> Real:
        """The mean of the bands' vectors, each weighted by its inverse covariance."""
        return self._weighted_mean(self.vectors)

    @property
    def common_sd(self) -> Real:
        """The error of its components."""
        return np.sqrt(_covariance(self._weighted_mean(self.null_vectors)).diagonal())

    @property
    def agreement_chi_squared(self) -> float | None:
        """Of the bands about one vector. It has three degrees of freedom for each band but one."""
        if len(self.limits) == 1:
            return None
        differences = _differences(self.vectors)
        nulls = _differences(self.null_vectors)
        skies, size = nulls.shape
        # A sample covariance's inverse is too large (Hartlap et al. 2007).
        correction = (skies - size - 2) / (skies - 1)
        return float(correction * differences @ np.linalg.solve(_covariance(nulls), differences))

    @property
    def agreement_p_value(self) -> float | None:
        """How often bands that share one vector differ as much. None if there is one band."""
        if len(self.limits) == 1:
            return None
        return _p_value(_differences(self.vectors), _differences(self.null_vectors))

    def summary(self) -> dict[str, Any]:
        """Its part of summary.json."""
        return report.summarise(self)

    def table(self) -> Table:
        """A row for each band."""
        return report.table(self)

    def figure(self) -> Figure:
        """The components, the amplitude and the direction in each band."""
        return figure.bands_figure(self)

    def __repr__(self) -> str:
        return report.describe(self)

    def _weighted_mean(self, vectors: Real) -> Real:
        weights = np.linalg.inv(self.covariances)
        return np.einsum("bij,...bj->...i", weights, vectors) @ np.linalg.inv(weights.sum(axis=0))


def _covariance(nulls: Real) -> Real:
    """Of the map's estimate, which also has the error of the mean of `nulls` [sky, number]."""
    return np.cov(nulls.T) * (1 + 1 / len(nulls))


def _differences(vectors: Real) -> Real:
    """Between neighbouring bands, along one last axis. A vector that they share drops out."""
    return np.diff(vectors, axis=-2).reshape(*vectors.shape[:-2], -1)


def _p_value(values: Real, nulls: Real) -> float:
    """By the map's rank in distance from the centre of all skies, which treats them all alike."""
    pool = np.vstack([values, nulls])
    # A row of an orthonormal basis has the sky's Mahalanobis distance as its length.
    basis, _ = np.linalg.qr(pool - pool.mean(axis=0))
    distances = np.linalg.norm(basis, axis=1)
    return float(np.mean(distances >= distances[0]))
