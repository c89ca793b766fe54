"""Matched filters, and significance maps of unit variance (Feeney et al. 2013, section IV)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import legendre_p_all

from pycore.arrays import Complex, Indices, Real, Single
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation
from pycore.sources.grid.shares import ShareMaps, finest_nside
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows

DETECTION_LMAX = 256


@dataclass(frozen=True, eq=False)
class Filters:
    model: SourceModel
    observation: Observation
    sizes_deg: Real
    windows: Real
    """[size, ℓ], scaled to F = 1 with no mask and typical noise."""

    @property
    def lmax(self) -> int:
        return self.windows.shape[1] - 1

    @cached_property
    def gains(self) -> Real:
        """[size]: what a noise floor multiplies each significance by, with no mask."""
        return floor.gains(self.observation, self.windows)

    @cached_property
    def unmasked_variance(self) -> Real:
        """[size]: F with no mask, at the 90th percentile of the noise. The mask's toll is judged against it."""
        noisy = np.quantile(self.observation.white_variance[self.observation.mask], 0.9)
        return isotropic_information(
            self.windows[:, None], self.observation.isotropic_weights(noisy)
        )[:, 0, 0]

    @cached_property
    def _weighted(self) -> Real:
        return (
            self.windows
            * harmonics.mode_density(self.lmax)
            * self.observation.isotropic_weights()[: self.lmax + 1]
        )

    def correlation(self, first: int | Indices, second: int, angles: float | Real) -> Real:
        """Between filters' significances at angles, with no mask."""
        legendre = legendre_p_all(self.lmax, np.cos(angles))[0]
        return np.einsum("...l,l...", self._weighted[first] * self.windows[second], legendre)


@dataclass(frozen=True, eq=False)
class FilterBank(Filters):
    nside: int
    """Of the significance maps."""
    variance: Single
    """[size, pixel]: F, which is the variance of the filtered sky but for any noise floor."""
    mask_gains: Single
    """[size, pixel], as in `ShareMaps`."""

    def significance(self, filtered: Complex) -> Real:
        """[size, pixel], from InverseCovariance.filter, in the observation's frame."""
        maps = convolve_to_maps(
            harmonics.truncate(filtered, self.lmax), self.gains[:, None] * self.windows, self.nside
        )
        maps *= self.mask_gains / np.sqrt(self.variance)
        return maps


def unit_windows(
    observation: Observation, model: SourceModel, sizes_deg: Real, lmax: int
) -> tuple[Real, Real]:
    """The windows of `Filters`, and their signal-to-noise at unit amplitude."""
    windows = template_windows(model, sizes_deg, lmax)[:, :1]
    roots = np.sqrt(isotropic_information(windows, observation.isotropic_weights()))
    return (windows / roots)[:, 0], roots[:, 0, 0] * floor.gains(observation, windows[:, 0])


def filter_bank(observation: Observation, model: SourceModel, shares: ShareMaps) -> FilterBank:
    lmax = min(observation.lmax, DETECTION_LMAX)
    nside, sizes = max(finest_nside(lmax), 32), np.array(sorted(model.thresholds), float)
    windows, centres = (
        unit_windows(observation, model, sizes, lmax)[0],
        pixel_directions(nside, np.arange(12 * nside**2)),
    )
    return FilterBank(
        model,
        observation,
        sizes,
        windows,
        nside,
        shares.at(sizes, centres),
        shares.mask_gains(sizes, centres),
    )
