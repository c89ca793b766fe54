"""q and F over one band of a candidate's sizes, in polar coordinates about its centre.

q is a convolution, and is exact at every point. F is an isotropic F times a share that varies
slowly, so the share is computed at a few hundred nodes and interpolated. What marginalised
foregrounds take from F is a convolution too.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_cap
from pycore.sky.geometry import offset
from pycore.sky.instrument import Instrument
from pycore.sources.foregrounds import less_loss
from pycore.sources.model import floor
from pycore.sources.model.limits import Limits
from pycore.sources.model.matrices import products
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows

# It keeps F positive under the mask.
SMALLEST_SHARE = 1e-8
# The share's nodes lie about the size over this apart, within the counts below.
NODES_PER_SIZE = 4
RING_COUNTS = (4, 8)
AZIMUTH_COUNTS = (8, 24)
AZIMUTHS_PER_STEP = 5
# A cubic spline needs so many sizes. A band wider than the ratio gets one more.
FEWEST_SIZES = 4
WIDE_BAND_RATIO = 1.5


class PolarPoint(NamedTuple):
    """A source's size, and its centre in radians about the middle of the limits."""

    size_deg: float
    radius: float
    azimuth: float


class PolarGrid(NamedTuple):
    """Every combination of these, indexed [size, radius, azimuth]. Angles are in radians."""

    sizes_deg: Real
    radii: Real
    azimuths: Real

    def centres(self, pole: Real) -> Real:
        """Unit vectors [radius × azimuth, axis] about the pole."""
        return offset(pole, self.radii[:, None], self.azimuths).reshape(-1, 3)

    def points(self) -> Real:
        """[size, radius, azimuth, 3], as in `PolarPoint`."""
        return np.stack(np.meshgrid(*self, indexing="ij"), axis=-1)


def share_nodes(band: Limits) -> PolarGrid:
    """Where the share is computed."""
    is_wide = band.size_max_deg > WIDE_BAND_RATIO * band.size_min_deg
    sizes = FEWEST_SIZES + 1 if is_wide else FEWEST_SIZES
    steps = band.radius_deg / (band.size_min_deg / NODES_PER_SIZE)
    rings = int(np.clip(steps + 2, *RING_COUNTS))
    azimuths = int(np.clip(AZIMUTHS_PER_STEP * steps, *AZIMUTH_COUNTS))
    return PolarGrid(
        np.geomspace(band.size_min_deg, band.size_max_deg, sizes),
        np.linspace(0, np.radians(band.radius_deg), rings),
        np.linspace(0, 2 * np.pi, azimuths, endpoint=False),
    )


class ShareSpline:
    """The matrix G in F = (R G)(R G)ᵀ, where R Rᵀ is the isotropic F.

    Interpolating G keeps F positive.

    Parameters
    ----------
    information, reference : ndarray
        F [size, centre, profile, profile] at the nodes: with the mask and the noise, and without.
    """

    def __init__(self, nodes: PolarGrid, information: Real, reference: Real) -> None:
        root = np.linalg.cholesky(information + SMALLEST_SHARE * reference)
        ratio = np.linalg.solve(np.linalg.cholesky(reference), root)
        self._values = ratio.reshape(*(axis.size for axis in nodes), *ratio.shape[-2:])

        self._nodes = nodes
        self._size_basis = make_interp_spline(nodes.sizes_deg, np.eye(nodes.sizes_deg.size))

    def __call__(self, grid: PolarGrid) -> Real:
        """G [size, radius, azimuth, profile, profile]."""
        _, radii, azimuths = self._nodes
        along_radius = _radial_basis(radii.size)(grid.radii / radii[-1])
        around = np.ascontiguousarray(_periodic_basis(azimuths.size)(grid.azimuths).T)

        # The long axes go last, where the loops over them are fastest.
        values = np.einsum("sk,kmnij->ijsmn", self._size_basis(grid.sizes_deg), self._values)
        values = np.einsum("rm,ijsmn->ijsrn", along_radius, values, order="C")
        values = np.einsum("ijsrn,na->ijsra", values, around, order="C")
        return np.moveaxis(values, (0, 1), (-2, -1))


@functools.cache
def _radial_basis(count: int) -> BSpline:
    """The cubic splines through so many even nodes from 0 to 1, each 1 at its own and else 0."""
    return make_interp_spline(np.linspace(0, 1, count), np.eye(count))


@functools.cache
def _periodic_basis(count: int) -> BSpline:
    """The same for a whole turn in radians."""
    turn = np.eye(count)
    nodes = np.linspace(0, 2 * np.pi, count + 1)
    return make_interp_spline(nodes, [*turn, turn[0]], bc_type="periodic")


@dataclass(frozen=True, kw_only=True)
class BandLikelihood:
    """q and F within one band's limits.

    Attributes
    ----------
    centred_alm : ndarray
        transfer × Yᵀ C⁻¹d, with the limits' centre at the pole.
    isotropic_weights : ndarray
        [ℓ]: they give the isotropic F.
    share : callable or None
        As `ShareSpline`, before the foregrounds' loss. None if that F is the isotropic one.
    instrument : Instrument
        For its noise floor.
    centred_foregrounds : sequence of ndarray
        `Foregrounds.filtered`, turned likewise. There are none if their loss is slight.
    """

    model: SourceModel
    limits: Limits
    centred_alm: Complex
    isotropic_weights: Real
    share: Callable[[PolarGrid], Real] | None
    instrument: Instrument
    centred_foregrounds: Sequence[Complex] = ()

    def __call__(self, grid: PolarGrid) -> tuple[Real, Real]:
        """q [size, radius, azimuth, profile] and F [size, radius, azimuth, profile, profile]."""
        windows = self.windows(grid.sizes_deg)
        q = _convolved(self.centred_alm, grid, windows)
        information = self.plain_information(grid, windows)
        if self.centred_foregrounds:
            least = SMALLEST_SHARE * isotropic_information(windows, self.isotropic_weights)
            information = less_loss(information, self.loss(grid, windows)) + least[:, None, None]
        if self.instrument.noise.floor is None:
            return q, information

        gain = floor.gain_matrices(self.instrument, windows)[:, None, None]
        return floor.raised_q(gain, q), floor.raised_information(gain, information)

    def windows(self, sizes_deg: Real) -> Real:
        """The model's [size, profile, ℓ], to the sky's band limit."""
        return template_windows(self.model, sizes_deg, harmonics.band_limit(self.centred_alm))

    def loss(self, grid: PolarGrid, windows: Real) -> Real:
        """What the foregrounds take from F, in its shape."""
        overlaps = (_convolved(alm, grid, windows) for alm in self.centred_foregrounds)
        return functools.reduce(np.add, (u[..., :, None] * u[..., None, :] for u in overlaps))

    def plain_information(self, grid: PolarGrid, windows: Real) -> Real:
        """F₀, which allows for neither the foregrounds nor a noise floor."""
        isotropic = isotropic_information(windows, self.isotropic_weights)
        if self.share is None:
            shape = (*(axis.size for axis in grid), *isotropic.shape[1:])
            return np.broadcast_to(isotropic[:, None, None], shape)

        isotropic_root = np.linalg.cholesky(isotropic).astype(float)
        root = products(isotropic_root[:, None, None], self.share(grid))
        return products(root, root.mT) + SMALLEST_SHARE * isotropic[:, None, None]


def _convolved(centred_alm: Complex, grid: PolarGrid, windows: Real) -> Real:
    """[size, radius, azimuth, profile]."""
    lmax = harmonics.band_limit(centred_alm)
    rows = np.ascontiguousarray(windows[..., : lmax + 1]).reshape(-1, lmax + 1)
    values = convolve_to_cap(centred_alm, rows, grid.radii, grid.azimuths)
    return np.moveaxis(values.reshape(*windows.shape[:2], *values.shape[1:]), 1, -1)


def at_point(bands: Sequence[BandLikelihood], point: PolarPoint) -> tuple[Real, Real]:
    """q [profile] and F [profile, profile], from the band that holds the point's size."""
    band = next((each for each in bands if point.size_deg <= each.limits.size_max_deg), bands[-1])
    q, information = band(PolarGrid(*(np.array([value]) for value in point)))
    return q[0, 0, 0], information[0, 0, 0]
