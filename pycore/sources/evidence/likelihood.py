"""q = tᵀC⁻¹d and F = tᵀC⁻¹t over one band of a candidate's limits, in polar coordinates about its centre.

q is a convolution, and is exact at every point. F is an isotropic F times a share that varies slowly, so the share is
computed at a few hundred nodes and interpolated.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_cap
from pycore.sky.geometry import offset
from pycore.sky.observation import Observation
from pycore.sources.model import floor
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows

SMALLEST_SHARE = 1e-8


class Grid(NamedTuple):
    """Every combination of these, indexed [size, radius, azimuth]."""

    sizes_deg: Real
    radii: Real
    azimuths: Real

    def centres(self, pole: Real) -> Real:
        return offset(pole, self.radii[:, None], self.azimuths).reshape(-1, 3)


def share_nodes(band: Limits) -> Grid:
    """About a quarter of the size apart in position."""
    steps = band.radius_deg / (band.size_min_deg / 4)
    return Grid(
        np.geomspace(
            band.size_min_deg, band.size_max_deg, 4 + (band.size_max_deg > 1.5 * band.size_min_deg)
        ),
        np.linspace(0, np.radians(band.radius_deg), int(np.clip(steps + 2, 4, 8))),
        np.linspace(0, 2 * np.pi, int(np.clip(5 * steps, 8, 24)), endpoint=False),
    )


class Share:
    """The matrix G in F = (R G)(R G)ᵀ, where R Rᵀ is the isotropic F. Interpolating G keeps F positive."""

    def __init__(self, nodes: Grid, information: Real, reference: Real) -> None:
        """Both arrays are indexed [size, centre, profile, profile]: with the mask and noise, and without."""
        ratio = np.linalg.solve(
            np.linalg.cholesky(reference),
            np.linalg.cholesky(information + SMALLEST_SHARE * reference),
        )
        self._values = ratio.reshape(*(axis.size for axis in nodes), *ratio.shape[-2:])
        turn = np.eye(nodes.azimuths.size)
        self._bases = (
            make_interp_spline(nodes.sizes_deg, np.eye(nodes.sizes_deg.size)),
            make_interp_spline(nodes.radii, np.eye(nodes.radii.size)),
            make_interp_spline([*nodes.azimuths, 2 * np.pi], [*turn, turn[0]], bc_type="periodic"),
        )

    def __call__(self, grid: Grid) -> Real:
        values = self._values
        for axis, (basis, points) in enumerate(zip(self._bases, grid, strict=True)):
            values = np.moveaxis(
                np.einsum("pn,n...->p...", basis(points), np.moveaxis(values, axis, 0)), 0, axis
            )
        return values


@dataclass(frozen=True)
class BandLikelihood:
    model: SourceModel
    limits: Limits
    centred_alm: Complex
    """transfer × Yᵀ C⁻¹d, with the limits' centre at the pole."""
    isotropic_weights: Real
    share: Share | None
    observation: Observation
    """For its noise floor."""

    def __call__(self, grid: Grid) -> tuple[Real, Real]:
        """q [size, radius, azimuth, profile] and F [size, radius, azimuth, profile, profile]."""
        windows = template_windows(
            self.model, grid.sizes_deg, harmonics.band_limit(self.centred_alm)
        )
        q, information = self._statistics(grid, windows)
        if self.observation.noise.floor is None:
            return q, information
        gain = floor.gain_matrices(self.observation, windows)[:, None, None]
        return floor.raised_q(gain, q), floor.raised_information(gain, information)

    def _statistics(self, grid: Grid, windows: Real) -> tuple[Real, Real]:
        q = convolve_to_cap(
            self.centred_alm, windows.reshape(-1, windows.shape[-1]), grid.radii, grid.azimuths
        )
        q = np.moveaxis(q.reshape(*windows.shape[:2], *q.shape[1:]), 1, -1)
        isotropic = isotropic_information(windows, self.isotropic_weights)
        if self.share is None:
            return q, np.broadcast_to(isotropic[:, None, None], (*q.shape, q.shape[-1]))
        root = np.einsum("sij,srajk->sraik", np.linalg.cholesky(isotropic), self.share(grid))
        return q, np.einsum("...ik,...jk->...ij", root, root) + SMALLEST_SHARE * isotropic[
            :, None, None
        ]

    def at(self, size_deg: float, radius: float, azimuth: float) -> tuple[Real, Real]:
        q, information = self(Grid(np.array([size_deg]), np.array([radius]), np.array([azimuth])))
        return q[0, 0, 0], information[0, 0, 0]
