"""The modes that every analysis marginalises: the monopole and the dipole."""

import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import pixel_directions

FIRST_MULTIPOLE = 2
"""The lowest multipole that is not marginalised."""


def marginalised_modes(directions: Real) -> Real:
    """[mode, pixel]: the values of 1, x, y and z at these unit vectors [pixel, axis]."""
    return np.vstack([np.ones(len(directions)), directions.T])


class DipoleFit:
    """The weighted least-squares fit of those modes. `weights` is a map, and zero where masked."""

    def __init__(self, nside: int, weights: Real) -> None:
        self._modes = marginalised_modes(pixel_directions(nside, np.arange(weights.size)))
        weighted = self._modes * weights
        self._fit = np.linalg.pinv(weighted @ self._modes.T) @ weighted

    def removed(self, pixels: Real) -> Real:
        """The map less its fit, under the mask too."""
        amounts = np.einsum("ki,i", self._fit, pixels)
        return pixels - np.einsum("k,ki", amounts, self._modes)
