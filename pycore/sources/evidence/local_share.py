"""Two ways to the share of F near a candidate: from a patch, and from the maps of null skies.

Neither allows for the foregrounds, which `foreground_loss` does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import disc_pixels, pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sources.evidence.band_likelihood import ShareSpline, share_nodes
from pycore.sources.evidence.patch import (
    MIN_PIXELS,
    Patch,
    covariance_bytes,
    covering_radius_deg,
    smallest_radius_deg,
)
from pycore.sources.grid.shares import ShareMaps
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_windows
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import PatchShape

# Trial limits get patches of half the Nside, but of no less memory than this.
ROUGH_MEMORY_FACTOR = 16
SMALLEST_ROUGH_BYTES = 1e6
# Noise that varies by less than this fraction is even.
EVEN_NOISE = 1e-6


class LocalShare(NamedTuple):
    """F in one band, as a share of the isotropic F at some noise."""

    variance: float
    """That noise, in µK² in each pixel."""
    spline: ShareSpline | None = None
    """None if the share is 1."""
    patch: PatchShape | None = None
    """The patch that gave it, if any."""


ShareSource = Callable[[Limits], LocalShare]
"""From one band of a candidate's limits to its share."""


@dataclass(frozen=True)
class MappedShares:
    """For `method: whole_sky`: the share is read from the maps that null skies gave."""

    instrument: Instrument
    maps: ShareMaps

    def __call__(self, band: Limits) -> LocalShare:
        nodes = share_nodes(band)
        centres = nodes.centres(band.centre(self.instrument.frame))
        plain = self.maps.at(nodes.sizes_deg, centres) + self.maps.lost(nodes.sizes_deg, centres)
        shares = plain.astype(float)[..., None, None]
        spline = ShareSpline(nodes, shares, np.ones_like(shares))
        return LocalShare(self.instrument.typical_white_variance, spline)


@dataclass(frozen=True)
class PatchShares:
    """For `method: corrected`: F on a patch, over F on that patch with no mask and even noise."""

    sky: Resolutions
    model: SourceModel
    patch_bytes: float

    def rough(self) -> Self:
        """With coarser patches, for limits that are only tried, and bands of slight effect."""
        rough_bytes = max(self.patch_bytes / ROUGH_MEMORY_FACTOR, SMALLEST_ROUGH_BYTES)
        return replace(self, patch_bytes=rough_bytes)

    def __call__(self, band: Limits) -> LocalShare:
        fine = self.sky.observation
        centre = band.centre(fine.frame)
        radius_deg = min(covering_radius_deg(self.model, band), 180.0)
        nside = self._finest_nside(radius_deg)
        coarse = self.sky.at_nside(nside)
        pixels = disc_pixels(nside, centre, radius_deg)
        if pixels.size < MIN_PIXELS:  # a source far smaller than a pixel
            radius_deg = smallest_radius_deg(coarse)
            pixels = disc_pixels(nside, centre, radius_deg)

        variance = _median_variance(fine, pixel_directions(nside, pixels))
        even_variance = variance
        if nside < fine.nside:
            # A coarse pixel also holds, as white noise, the power that it cannot resolve.
            even_variance = coarse.unresolved_variance + variance * (nside / fine.nside) ** 2
        if np.allclose(coarse.white_variance[pixels], even_variance, rtol=EVEN_NOISE, atol=0):
            return LocalShare(variance)

        nodes = share_nodes(band)
        windows = template_windows(self.model, nodes.sizes_deg, coarse.lmax)
        is_kept = coarse.mask[pixels]
        kept = pixels[is_kept]

        patch = Patch.of(coarse, pixels, np.full(pixels.size, even_variance))
        templates = patch.templates(windows, nodes.centres(centre))
        kept_templates = templates.compress(is_kept, axis=-1)
        reference = patch.information_of(templates)
        del patch, templates  # before the next are made
        if kept.size < MIN_PIXELS:
            information = np.zeros_like(reference)
        else:
            patch = Patch.of(coarse, kept, coarse.white_variance[kept])
            information = patch.information_of(kept_templates)

        shape = PatchShape(nside, float(radius_deg), kept.size)
        return LocalShare(variance, ShareSpline(nodes, information, reference), shape)

    def _finest_nside(self, radius_deg: float) -> int:
        sky_fraction = np.sin(np.radians(radius_deg) / 2) ** 2
        nside = self.sky.observation.nside
        while covariance_bytes(12 * nside**2 * sky_fraction) > self.patch_bytes:
            nside //= 2
        return nside


def _median_variance(instrument: Instrument, directions: Real) -> float:
    """Of the kept pixels in these directions, or of the whole sky if there are none."""
    variances = instrument.white_variance[healpy.vec2pix(instrument.nside, *directions.T)]
    variances = variances[np.isfinite(variances)]
    return float(np.median(variances)) if variances.size else instrument.typical_white_variance
