"""The default method: q from the whole sky, and a patch for the share of F that the mask and the noise leave."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sources.evidence.likelihood import BandLikelihood, Share, share_nodes
from pycore.sources.evidence.patch import MIN_PIXELS, Patch, covariance_bytes, disc_pixels
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_windows
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import PatchShape


class CorrectedMethod:
    """The likelihood about one centre."""

    def __init__(
        self, sky: Resolutions, filtered: Complex, model: SourceModel, centre: Real
    ) -> None:
        self.sky, self.model, self.centre = sky, model, centre
        self.patches: list[PatchShape] = []
        self.information_levels = sky.information_levels(model)
        self._centred_alm = harmonics.centre_on(harmonics.truncate(filtered, sky.lmax), centre)

    def bands(self, limits: Limits, patch_bytes: float) -> list[BandLikelihood]:
        self.patches = []
        return [self._band(band, patch_bytes) for band in limits.bands()]

    def _band(self, band: Limits, patch_bytes: float) -> BandLikelihood:
        fine = self.sky.observation
        variance, share = fine.typical_white_variance, None
        if not fine.is_full_and_even:
            variance, share = self._local_share(band, patch_bytes)
        return BandLikelihood(
            self.model, band, self._centred_alm, fine.isotropic_weights(variance), share, fine
        )

    def _local_share(self, band: Limits, patch_bytes: float) -> tuple[float, Share | None]:
        """The noise variance near the candidate, and F on a patch over F on the same patch with that noise alone."""
        fine = self.sky.observation
        radius_deg = min(
            band.radius_deg + self.model.footprint_deg(band.size_max_deg) + band.size_max_deg / 2,
            180.0,
        )
        nside, sky_share = fine.nside, np.sin(np.radians(radius_deg) / 2) ** 2
        while covariance_bytes(12 * nside**2 * sky_share) > patch_bytes:
            nside //= 2
        coarse = self.sky.at_nside(nside)
        pixels = disc_pixels(nside, self.centre, radius_deg)
        if pixels.size < MIN_PIXELS:  # a source far smaller than a pixel
            radius_deg = np.degrees(3 * np.sqrt(coarse.pixel_area))
            pixels = disc_pixels(nside, self.centre, radius_deg)
        kept = pixels[coarse.mask[pixels]]

        fine_variances = fine.white_variance[disc_pixels(fine.nside, self.centre, radius_deg)]
        fine_variances = fine_variances[np.isfinite(fine_variances)]
        variance = (
            float(np.median(fine_variances)) if fine_variances.size else fine.typical_white_variance
        )
        # A coarse pixel also holds, as white noise, the CMB that it cannot resolve.
        even = (
            coarse.unresolved_variance + variance * (nside / fine.nside) ** 2
            if nside < fine.nside
            else variance
        )
        if np.allclose(coarse.white_variance[pixels], even, rtol=1e-6, atol=0):
            return variance, None

        self.patches.append(PatchShape(nside, float(radius_deg), kept.size))
        nodes = share_nodes(band)
        windows, centres = (
            template_windows(self.model, nodes.sizes_deg, coarse.lmax),
            nodes.centres(self.centre),
        )
        reference = Patch.of(coarse, pixels, np.full(pixels.size, even)).information(
            windows, centres
        )
        if kept.size < MIN_PIXELS:
            return variance, Share(nodes, np.zeros_like(reference), reference)
        information = Patch.of(coarse, kept, coarse.white_variance[kept]).information(
            windows, centres
        )
        return variance, Share(nodes, information, reference)
