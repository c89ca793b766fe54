"""One observation at every resolution, and its exact inverse covariance."""

import functools

import numpy as np

from pycore.arrays import Real
from pycore.sky.convolution import MAX_L
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation
from pycore.sources import floor
from pycore.sources.correction import Information
from pycore.sources.models import SourceModel
from pycore.sources.templates import isotropic_information, template_map, template_windows

DETECTION_NSIDE = 128


class Resolutions:
    """What all candidates share. Each part is made when it is first needed."""

    def __init__(self, observation: Observation) -> None:
        self.f_sky = observation.f_sky
        self.observation = degrade(observation, FINEST_NSIDE)
        self.lmax = min(self.observation.lmax, MAX_L)
        self.at_nside = functools.cache(functools.partial(degrade, self.observation))

    @functools.cached_property
    def coarse_inverse(self) -> InverseCovariance:
        return InverseCovariance(self.at_nside(DETECTION_NSIDE))

    @functools.cached_property
    def inverse(self) -> InverseCovariance:
        if self.observation.nside <= DETECTION_NSIDE:
            return self.coarse_inverse
        return InverseCovariance(self.observation, self.coarse_inverse)

    def information_levels(self, model: SourceModel) -> list[Information]:
        """Ways to F, cheapest first. The last is exact."""
        inverses = dict.fromkeys([self.coarse_inverse, self.inverse])
        return [functools.partial(self._information, inverse, model) for inverse in inverses]

    def _information(
        self, inverse: InverseCovariance, model: SourceModel, size_deg: float, direction: Real, accuracy: float
    ) -> Real:
        """The isotropic F at full resolution, times the exact share of it at the resolution of `inverse`."""
        windows, seen = template_windows(model, [size_deg], self.lmax)[0], inverse.observation
        root = np.linalg.cholesky(isotropic_information(windows, self.observation.isotropic_weights()))
        root = floor.gain_matrices(self.observation, windows) @ root
        windows = windows[:, : seen.lmax + 1]
        # In a basis that would be orthonormal on the full sky, no digits cancel in the cross term.
        basis = np.linalg.solve(np.linalg.cholesky(isotropic_information(windows, seen.isotropic_weights())), windows)

        def norm(window: Real) -> float:
            return inverse.norm(template_map(seen, window, direction), accuracy=accuracy)

        share = np.diag([norm(window) for window in basis])
        if len(basis) == 2:
            share[0, 1] = share[1, 0] = (norm(basis.sum(axis=0)) - share.trace()) / 2
            values, vectors = np.linalg.eigh(share)  # under the mask, the solves' errors can leave it indefinite
            share = vectors * np.maximum(values, 1e-4 * values[-1]) @ vectors.T
        return root @ share @ root.T
