"""Matched filters, and significance maps of unit variance (Feeney et al. 2013, section IV)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import legendre_p_all

from pycore.arrays import Complex, Indices, Real, Single
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sources.foregrounds import Foregrounds
from pycore.sources.grid.shares import COARSEST_NSIDE, ShareMaps, finest_nside
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows

DETECTION_LMAX = 256
# The mask's toll is judged at this quantile of the noise, so that noisy sky is not called masked.
NOISY_QUANTILE = 0.9


@dataclass(frozen=True, eq=False, kw_only=True)
class Filters(ABC):
    """A model's matched filters, one for each size.

    Attributes
    ----------
    windows : ndarray
        [size, ℓ], scaled to F = 1 with no mask and typical noise.
    foregrounds : Foregrounds or None
        Any that are marginalised.
    """

    model: SourceModel
    instrument: Instrument
    sizes_deg: Real
    windows: Real
    foregrounds: Foregrounds | None = None

    @property
    def lmax(self) -> int:
        """The windows' band limit."""
        return self.windows.shape[1] - 1

    @cached_property
    def gains(self) -> Real:
        """[size]: what a noise floor multiplies each significance by, with no mask."""
        return floor.gains(self.instrument, self.windows)

    @abstractmethod
    def nside_of(self, index: int) -> int:
        """The Nside of one filter's map."""

    @abstractmethod
    def shares_at(self, index: int, pixels: Indices) -> Single:
        """The share of F in these pixels of one filter's map."""

    def unmasked_shares(self, index: int, pixels: Indices) -> Real:
        """The same, over the share that noisy sky has with no mask."""
        return self.shares_at(index, pixels) / self._noisy_shares[index]

    def foreground_overlaps(self, index: int, pixels: Indices) -> Real:
        """u/√F [pixel, foreground] in these pixels of one filter's map: see `Foregrounds`."""
        if self.foregrounds is None or not pixels.size:
            return np.empty((pixels.size, 0))
        directions = pixel_directions(self.nside_of(index), pixels)
        windows = np.tile(self.windows[index], (pixels.size, 1))
        overlaps = self.foregrounds.overlaps_at(windows, directions)
        return overlaps / np.sqrt(self.shares_at(index, pixels))[:, None]

    def correlation(self, first: int | Indices, second: int, angles: float | Real) -> Real:
        """Between two filters' significances at angles in radians, with no mask."""
        legendre = legendre_p_all(self.lmax, np.cos(angles))[0]
        return np.einsum("...l,l...", self._weighted[first] * self.windows[second], legendre)

    @cached_property
    def _noisy_shares(self) -> Real:
        variance = np.quantile(self.instrument.white_variance[self.instrument.mask], NOISY_QUANTILE)
        weights = self.instrument.isotropic_weights(variance)
        return isotropic_information(self.windows[:, None], weights)[:, 0, 0]

    @cached_property
    def _weighted(self) -> Real:
        weights = self.instrument.isotropic_weights()[: self.lmax + 1]
        return self.windows * harmonics.mode_density(self.lmax) * weights


@dataclass(frozen=True, eq=False, kw_only=True)
class FilterBank(Filters):
    """The filters that have thresholds, with maps at one Nside.

    Attributes
    ----------
    variance : ndarray
        [size, pixel]: F, which is the variance of the filtered sky but for any noise floor.
    mask_gains : ndarray
        [size, pixel], as in `ShareMaps`.
    """

    nside: int
    variance: Single
    mask_gains: Single

    def nside_of(self, index: int) -> int:
        return self.nside

    def shares_at(self, index: int, pixels: Indices) -> Single:
        return self.variance[index, pixels]

    def significance(self, filtered: Complex) -> Real:
        """q/√F [size, pixel] in the instrument's frame, from `InverseCovariance.filter`."""
        alm = harmonics.truncate(filtered, self.lmax)
        maps = convolve_to_maps(alm, self.gains[:, None] * self.windows, self.nside)
        return np.multiply(maps, self.mask_gains / np.sqrt(self.variance), dtype=float)


class UnitWindows(NamedTuple):
    """Windows [size, ℓ] as `Filters` holds them, and their signal-to-noise √F at unit amplitude."""

    windows: Real
    roots: Real


def unit_windows(
    instrument: Instrument, model: SourceModel, sizes_deg: Real, lmax: int
) -> UnitWindows:
    """Those of the model's first profile, with no mask and typical noise."""
    windows = template_windows(model, sizes_deg, lmax)[:, :1]
    roots = np.sqrt(isotropic_information(windows, instrument.isotropic_weights()))
    gains = floor.gains(instrument, windows[:, 0])
    return UnitWindows((windows / roots)[:, 0], roots[:, 0, 0] * gains)


def filter_bank(instrument: Instrument, model: SourceModel, shares: ShareMaps) -> FilterBank:
    """The filters at the sizes of the model's thresholds."""
    lmax = min(instrument.lmax, DETECTION_LMAX)
    nside = max(finest_nside(lmax), COARSEST_NSIDE)
    sizes = model.filter_sizes_deg
    centres = pixel_directions(nside, np.arange(12 * nside**2))
    return FilterBank(
        model=model,
        instrument=instrument,
        sizes_deg=sizes,
        windows=unit_windows(instrument, model, sizes, lmax).windows,
        foregrounds=shares.foregrounds,
        nside=nside,
        variance=shares.at(sizes, centres),
        mask_gains=shares.mask_gains(sizes, centres),
    )
