"""One observation at every resolution, and its exact inverse covariance."""

import functools

import numpy as np

from pycore.arrays import Real
from pycore.sky.convolution import MAX_L
from pycore.sky.degrade import degrade
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation
from pycore.sources.templates import isotropic_information, template_map

FINEST_NSIDE = 512
DETECTION_NSIDE = 128


class WholeSky:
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

    def information(self, windows: Real, direction: Real, *, accuracy: float) -> Real:
        """The exact F of one template, [profile, profile], to a relative accuracy."""

        def norm(window: Real) -> float:
            return self.inverse.norm(template_map(self.observation, window, direction), accuracy=accuracy)

        # In a basis that would be orthonormal on the full sky, no digits cancel in the cross term.
        root = np.linalg.cholesky(isotropic_information(windows, self.observation.isotropic_weights()))
        basis = np.linalg.solve(root, windows)
        share = np.diag([norm(window) for window in basis])
        if len(basis) == 2:
            share[0, 1] = share[1, 0] = (norm(basis.sum(axis=0)) - share.trace()) / 2
        return root @ share @ root.T
