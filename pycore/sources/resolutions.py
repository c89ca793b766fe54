"""One observation at every resolution, and its exact inverse covariance."""

import functools

import numpy as np

from pycore.arrays import Real
from pycore.sky.convolution import MAX_L
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.evidence.correction import Information
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_map, template_windows

DETECTION_NSIDE = 128
# The variance of q errs at first order in a solve's error, and F at second. The error's bound is this much too safe.
VARIANCE_MARGIN = 3.0


class Resolutions:
    """What all candidates share. Each part is made when it is first needed."""

    def __init__(self, observation: Observation) -> None:
        self.f_sky = observation.f_sky
        self.observation = degrade(observation, FINEST_NSIDE)
        self.lmax = min(self.observation.lmax, MAX_L)
        self.at_nside = functools.cache(functools.partial(degrade, self.observation))

    @property
    def coarse(self) -> Observation:
        return self.at_nside(DETECTION_NSIDE)

    @property
    def coarse_inverse(self) -> InverseCovariance:
        return self.coarse.workspace.inverse

    @functools.cached_property
    def inverse(self) -> InverseCovariance:
        if self.observation.nside <= DETECTION_NSIDE:
            return self.coarse_inverse
        return self.observation.workspace.inverse.with_head_start(self.coarse_inverse)

    def information_levels(self, model: SourceModel) -> list[Information]:
        """Ways to F, cheapest first. The last is exact."""
        inverses = dict.fromkeys([self.coarse_inverse, self.inverse])
        return [functools.partial(self._information, inverse, model) for inverse in inverses]

    def _information(
        self,
        inverse: InverseCovariance,
        model: SourceModel,
        size_deg: float,
        direction: Real,
        accuracy: float,
    ) -> tuple[Real, Real]:
        """The isotropic F at full resolution, times the exact share of it at the resolution of `inverse`."""
        whole, seen = template_windows(model, [size_deg], self.lmax)[0], inverse.instrument
        root = np.linalg.cholesky(
            isotropic_information(whole, self.observation.isotropic_weights())
        )
        windows = whole[:, : seen.lmax + 1]
        # In a basis that would be orthonormal on the full sky, no digits cancel in the cross term.
        basis = np.linalg.solve(
            np.linalg.cholesky(isotropic_information(windows, seen.isotropic_weights())), windows
        )
        maps = np.array([template_map(seen, window, direction) for window in basis])
        if seen.noise.floor is not None:
            accuracy = min(accuracy, (VARIANCE_MARGIN * accuracy) ** 2)
        solutions, norms = zip(
            *(inverse.solve_for_norm(each, accuracy=accuracy) for each in maps), strict=True
        )
        share = np.diag(norms)
        if len(basis) == 2:
            share[0, 1] = share[1, 0] = (
                inverse.norm(maps.sum(axis=0), accuracy=accuracy) - share.trace()
            ) / 2
            share = _positive(share)
        if seen.noise.floor is None:
            return root @ share @ root.T, np.eye(len(basis))

        kept = np.array(solutions)[:, seen.mask]
        variance = _positive(share - np.einsum("ip,p,jp", kept, seen.noise.floor[seen.mask], kept))
        ratio = root @ share @ np.linalg.inv(root @ variance)  # F/V
        gain = floor.gain_matrices(self.observation, whole)
        return ratio @ root @ share @ root.T, ratio @ np.linalg.inv(gain @ gain)


def _positive(matrix: Real) -> Real:
    """Under the mask, the solves' errors can leave it indefinite."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-4 * np.abs(values).max()) @ vectors.T
