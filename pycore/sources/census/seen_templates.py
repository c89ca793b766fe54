"""One model's templates, as one instrument sees them at its own resolution."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.evidence_grid import EvidenceGrid
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.resolutions import Resolutions


class Place(NamedTuple):
    direction: Real
    """In the observation's frame."""
    size_deg: float


class Metric(NamedTuple):
    """The distance between unit templates. A peak of significance ν is 1/ν wide in it."""

    per_radian: float
    per_ln_size: float


@dataclass(frozen=True, eq=False)
class SeenTemplates:
    """Nothing here allows for a noise floor but `gains`."""

    sky: Resolutions
    grid: EvidenceGrid
    _windows: dict[float, Real] = field(default_factory=dict)

    @property
    def model(self) -> SourceModel:
        return self.grid.model

    @property
    def observation(self) -> Observation:
        return self.sky.observation

    @property
    def inverse(self) -> InverseCovariance:
        return self.sky.inverse

    def windows(self, sizes_deg: Iterable[float], lmax: int) -> Real:
        """[size, ℓ], in µK at unit amplitude."""
        return np.array([self._window(float(size))[: lmax + 1] for size in sizes_deg])

    def whitened(self, windows: Real) -> Real:
        """Scaled so that with no mask, two templates at an angle γ overlap by the sum of their product and P_ℓ(γ)."""
        lmax = windows.shape[-1] - 1
        return windows * np.sqrt(
            harmonics.mode_density(lmax) * self.observation.isotropic_weights()[: lmax + 1]
        )

    def gains(self, size_deg: float, directions: Real) -> Real:
        """From any noise floor, for each direction."""
        full_sky = floor.gains(self.observation, self.windows([size_deg], self.sky.lmax))
        if self.grid.shares.gain_maps is None or not directions.size:
            return np.full(len(directions), full_sky[0])
        return full_sky * self.grid.shares.mask_gains(np.array([size_deg]), directions)[0]

    def rough_information(self, sizes_deg: Real, directions: Real, lmax: int) -> Real:
        """F [size, direction], from the maps of its share."""
        isotropic = isotropic_information(
            self.windows(sizes_deg, lmax)[:, None], self.observation.isotropic_weights()
        )
        return isotropic[:, 0] * self.grid.shares.at(sizes_deg, directions)

    def alm(self, place: Place, lmax: int) -> Complex:
        return harmonics.radial_alm(self.windows([place.size_deg], lmax)[0], place.direction)

    def pixels(self, alm: Complex) -> Real:
        """Through the beam and the pixel window."""
        return harmonics.synthesise(
            harmonics.scale(alm, self.observation.transfer), self.observation.nside
        )

    def filter(self, alm: Complex, *, accuracy: float) -> Complex:
        """As InverseCovariance.filter, for a sky that holds these coefficients alone."""
        return harmonics.truncate(
            self.inverse.filter(self.pixels(alm), accuracy=accuracy), harmonics.band_limit(alm)
        )

    def metric(self, size_deg: float) -> Metric:
        step, ell = 0.002, np.arange(self.grid.lmax + 1)
        units = self.whitened(self.windows(size_deg * np.exp([0, -step]), self.grid.lmax))
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        per_radian = np.sqrt(units[0] ** 2 @ (ell * (ell + 1) / 2))
        return Metric(float(per_radian), float(np.linalg.norm(units[1] - units[0]) / step))

    def _window(self, size_deg: float) -> Real:
        if size_deg not in self._windows:
            self._windows[size_deg] = template_windows(self.model, [size_deg], self.sky.lmax)[0, 0]
        return self._windows[size_deg]


def product(first: Complex, second: Complex) -> float:
    """Of two fields. For a template and a filtered sky it is q."""
    return float(np.einsum("i,i", harmonics.to_real(first), harmonics.to_real(second)))
