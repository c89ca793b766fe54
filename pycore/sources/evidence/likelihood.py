"""The likelihood about one centre: q from the whole sky, and F from a given source of its share."""

from collections.abc import Sequence
from dataclasses import dataclass

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.instrument import without_templates
from pycore.sources.evidence.anchors import has_anchors
from pycore.sources.evidence.band_likelihood import BandLikelihood
from pycore.sources.evidence.exact_information import InformationLevels, information_levels
from pycore.sources.evidence.foreground_loss import CentredForegrounds
from pycore.sources.evidence.local_share import LocalShare, ShareSource
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import PatchShape


@dataclass(frozen=True, kw_only=True)
class CandidateLikelihood:
    """All that a candidate's evidence is worked out from.

    Attributes
    ----------
    centre : ndarray
        The middle of the limits, as a unit vector in the map's frame.
    bands : sequence of BandLikelihood
        q and an approximate F, smallest sizes first.
    patches : tuple of PatchShape
        Those that gave that F.
    information_levels : InformationLevels
        Ways to the exact F at single points.
    """

    model: SourceModel
    limits: Limits
    centre: Real
    bands: Sequence[BandLikelihood]
    patches: tuple[PatchShape, ...]
    information_levels: InformationLevels


class CentredSky:
    """transfer × Yᵀ C⁻¹d, turned once for all the limits that have this centre."""

    def __init__(
        self, sky: Resolutions, filtered: Complex, model: SourceModel, centre: Real
    ) -> None:
        self._sky = sky
        self._model = model
        self._centre = centre
        self._alm = harmonics.centre_on(harmonics.truncate(filtered, sky.lmax), centre)
        self._levels = information_levels(sky, model)
        self._finest_level = self._levels.fine or self._levels.first

        self._foregrounds = None
        if foregrounds := sky.foregrounds_at(fine=True):
            self._foregrounds = CentredForegrounds(foregrounds, centre, self._finest_level)

    def likelihood(self, limits: Limits, share_source: ShareSource) -> CandidateLikelihood:
        """Within these limits, with each band's share of F from that source."""
        fine = self._sky.observation
        isotropic = LocalShare(fine.typical_white_variance)
        is_even = without_templates(fine).is_full_and_even

        bands = []
        patches = []
        for band in limits.bands():
            local = isotropic if is_even else share_source(band)
            bands.append(
                BandLikelihood(
                    model=self._model,
                    limits=band,
                    centred_alm=self._alm,
                    isotropic_weights=fine.isotropic_weights(local.variance),
                    share=local.spline,
                    instrument=fine,
                )
            )
            if local.patch is not None:
                patches.append(local.patch)

        levels = self._levels
        if self._foregrounds is not None:
            bands = [self._foregrounds.marginalised_in(band) for band in bands]
            # What a foreground leaves of its twin is less than a coarse solve's doubt.
            if has_anchors(bands):
                levels = InformationLevels(self._finest_level)

        return CandidateLikelihood(
            model=self._model,
            limits=limits,
            centre=self._centre,
            bands=bands,
            patches=tuple(patches),
            information_levels=levels,
        )
