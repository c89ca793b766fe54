"""One model's templates, as one instrument sees them at its own resolution.

For a template t of unit amplitude, q = tᵀC⁻¹d is the matched filter, F = tᵀC⁻¹t the Fisher
information, and G = tᵀC⁻¹t′ its overlap with another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.observation import Observation
from pycore.sources.grid.evidence_grid import EvidenceGrid
from pycore.sources.model import floor
from pycore.sources.model.metric import Metric, profile_metrics
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, summed_alm, template_windows
from pycore.sources.resolutions import Resolutions


class Place(NamedTuple):
    """A source's centre, as a unit vector in the observation's frame, and its size."""

    direction: Real
    size_deg: float


@dataclass(frozen=True, eq=False)
class SeenTemplates:
    """The templates of the grid's model. Nothing here allows for a noise floor but `gains`."""

    sky: Resolutions
    grid: EvidenceGrid
    _windows: dict[float, Real] = field(default_factory=dict)

    @property
    def model(self) -> SourceModel:
        """The profile and its priors."""
        return self.grid.model

    @property
    def observation(self) -> Observation:
        """At the finest resolution that the search uses."""
        return self.sky.observation

    def windows(self, sizes_deg: Iterable[float], lmax: int) -> Real:
        """The profile's Legendre coefficients [size, ℓ], in µK at unit amplitude."""
        return np.array([self._window(float(size))[: lmax + 1] for size in sizes_deg])

    def whitened(self, sizes_deg: Iterable[float], lmax: int) -> Real:
        """Windows w [size, ℓ] with which, on the full sky, G = Σ w_ℓ w′_ℓ P_ℓ(cos separation)."""
        weights = harmonics.mode_density(lmax) * self.observation.isotropic_weights()[: lmax + 1]
        return self.windows(sizes_deg, lmax) * np.sqrt(weights)

    def gains(self, size_deg: float, directions: Real) -> Real:
        """The factor by which any noise floor raises √F, for each of the unit vectors."""
        shares = self.grid.shares
        full_sky = floor.gains(self.observation, self.windows([size_deg], self.sky.lmax))
        if shares.gain_maps is None or not directions.size:
            return np.full(len(directions), full_sky[0])
        return full_sky * shares.mask_gains(np.array([size_deg]), directions)[0]

    def rough_information(self, sizes_deg: Real, directions: Real, lmax: int) -> Real:
        """F [size, direction], from the maps of its share."""
        windows = self.windows(sizes_deg, lmax)
        isotropic = isotropic_information(windows[:, None], self.observation.isotropic_weights())
        return isotropic[:, 0] * self.grid.shares.at(sizes_deg, directions)

    def rough_information_at(self, place: Place, lmax: int) -> float:
        """As `rough_information`, for one template."""
        sizes_deg = np.array([place.size_deg])
        return float(self.rough_information(sizes_deg, place.direction[None], lmax)[0, 0])

    def alm(self, place: Place, lmax: int) -> Complex:
        """A template's coefficients, in µK at unit amplitude and with no beam."""
        return harmonics.radial_alm(self.windows([place.size_deg], lmax)[0], place.direction)

    def summed(self, places: Sequence[Place], amplitudes: Real) -> Complex:
        """The same for a sum of templates, to the full band limit."""
        windows = self.windows([place.size_deg for place in places], self.sky.lmax)
        directions = np.array([place.direction for place in places])
        return summed_alm(windows, np.diag(amplitudes), directions)

    def metric(self, size_deg: float) -> Metric:
        """On the full sky, about a template of this size."""
        weights = self.observation.isotropic_weights()[: self.grid.lmax + 1]
        return profile_metrics(self.model, size_deg, weights)[0]

    def _window(self, size_deg: float) -> Real:
        if size_deg not in self._windows:
            self._windows[size_deg] = template_windows(self.model, [size_deg], self.sky.lmax)[0, 0]
        return self._windows[size_deg]


def inner_product(first: Complex, second: Complex) -> float:
    """Σ a*_ℓm b_ℓm of two real fields. For a template and a filtered sky it is q."""
    order_zero = harmonics.band_limit(first) + 1  # these come first, and count once
    twice = 2 * np.einsum("i,i", first.view(float), second.view(float))
    return float(twice - np.einsum("i,i", first[:order_zero].real, second[:order_zero].real))
