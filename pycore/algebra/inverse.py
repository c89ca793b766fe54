"""C⁻¹ for a user's own maps."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from pycore.algebra.settings import seen_by_algebra
from pycore.arrays import Real
from pycore.errors import InputError
from pycore.runtime import ranks
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.observation import Observation
from pycore.sky.pixels import MARKER_SIZE, as_numbers

# Rounding stops a solve not far below the first.
ACCURACY_LIMITS = (1e-9, 0.1)


class MapInverse:
    """C⁻¹ of one observation, from `inverse_covariance`. Call it on a map d, or on a block.

    ``inverse(d)`` takes a RING map [pixel] in µK, or a block [map, pixel], which is several times
    faster for each map. It returns C⁻¹d in 1/µK with the same shape, and zero where masked. What d
    holds under the mask is ignored, NaN too. So are its monopole and dipole, and any amount of the
    marginalised templates. A map's result is the same in any block, and needs no other MPI rank.

    Attributes
    ----------
    sky : Observation
        The sky whose covariance it is: as the checks corrected it, and averaged to `nside`.
    nside : int
        That of the maps that it takes.
    accuracy : float
        The error of tᵀC⁻¹d for any map t, over √(tᵀC⁻¹t · dᵀC⁻¹d).
    """

    def __init__(self, sky: Observation, accuracy: float) -> None:
        self.sky = sky
        self.nside = sky.nside
        self.accuracy = accuracy

    def __repr__(self) -> str:
        return f"<C⁻¹: Nside {self.nside}, {self.sky.frame}, f_sky {self.sky.f_sky:.3f}>"

    def __call__(self, maps_uK: ArrayLike) -> Real:
        maps = self._checked(maps_uK)
        if not maps.size:
            return maps
        weighted, _ = self.sky.workspace.inverse.solve_for_norm(maps, accuracy=self.accuracy**2)
        return weighted

    @property
    def operator(self) -> LinearOperator:
        """The same as SciPy's symmetric operator, whose maps are the columns of a block."""

        def times(columns: Real) -> Real:
            return self(np.transpose(columns)).T

        shape = (self.sky.mask.size,) * 2
        return LinearOperator(
            shape, matvec=times, rmatvec=times, matmat=times, rmatmat=times, dtype=float
        )

    def _checked(self, maps_uK: ArrayLike) -> Real:
        mask = self.sky.mask
        maps = as_numbers(maps_uK, "the map")
        if maps.ndim not in (1, 2) or maps.shape[-1] != mask.size:
            raise InputError(
                f"this inverse covariance works at Nside {self.nside}, so it takes a map of "
                f"{mask.size} pixels or a block [map, pixel] of them, not the shape {maps.shape}"
            )
        maps[..., ~mask] = 0.0
        # NaN fails the comparison.
        if missing := np.count_nonzero(~(np.abs(maps) < MARKER_SIZE)):
            raise InputError(f"the map has no value in {missing} of the pixels that the mask keeps")
        return maps


def inverse_covariance(
    observation: Observation, *, nside: int = FINEST_NSIDE, accuracy: float = 1e-6
) -> MapInverse:
    """C⁻¹: the inverse of the covariance between the pixels that the mask keeps.

    C holds the CMB through the beam, and all the noise. The monopole, the dipole and any templates
    have infinite variance. Each MPI rank that calls it works alone.

    Parameters
    ----------
    observation : Observation
        The sky. It is checked as for an analysis, which may correct its noise or its mask.
    nside : int, default 512
        A finer observation is averaged to this. It is a power of 2, from 8 to 512.
    accuracy : float, default 1e-6
        The error allowed in tᵀC⁻¹d for any maps t and d, over √(tᵀC⁻¹t · dᵀC⁻¹d). From 1e-9 to 0.1.

    Returns
    -------
    MapInverse
        The function from d to C⁻¹d.

    Raises
    ------
    InputError
        If the map is far from its description, or an argument is out of range.

    Examples
    --------
    >>> inverse = pycore.algebra.inverse_covariance(sky)
    >>> chi_squared = inverse.sky.data @ inverse(inverse.sky.data)
    """
    low, high = ACCURACY_LIMITS
    if not low <= accuracy <= high:
        raise InputError(f"the accuracy must be from {low:g} to {high:g}, not {accuracy!r}")
    with ranks.each_rank_alone():
        return MapInverse(seen_by_algebra(observation, nside), accuracy)
