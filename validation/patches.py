"""Tables 3 to 6 of Feeney et al. 2013: what a patch's resolution, extent and limits do to ln ρ."""

import numpy as np

import pycore
from pycore.sources import Candidate, Limits, SearchSettings, Source, bubble, plant
from pycore.sources.evidence.candidate import FilteredSky, evaluate, measure
from pycore.sources.evidence.patch import covariance_bytes, disc_pixels
from pycore.sources.model.limits import SearchRegion
from pycore.sources.paper.paper_method import PaperMethod
from pycore.sources.resolutions import Resolutions
from validation.page import evidence, section, table

LIMITS = {
    7: Limits(45, 45, 1.4, 5, 9),
    15: Limits(45, 45, 4.5, 12, 18),
    30: Limits(45, 45, 8.75, 26, 35),
}
HEADINGS = [
    "size",
    "centre range",
    "Nside",
    "patch radius",
    "pixels",
    "paper (Nside)",
    "our patch",
    "whole sky",
]


class Planted:
    """One bubble in the same CMB and noise as the others."""

    def __init__(self, sky: Resolutions, null: FilteredSky, size: int) -> None:
        self.sky, self.size = sky, size
        bare = plant(sky.observation.with_data(np.zeros(1)), [Source(bubble(), 45, 45, size, 8e-5)])
        self.filtered = null.less(-bare.data, sky.inverse)
        self._whole: dict[Limits, Candidate] = {}

    def row(
        self, nside: int, radius_deg: float, paper: str, centre_range_deg: float | None = None
    ) -> list[object]:
        usual, rng, filtered = LIMITS[self.size], np.random.default_rng(0), self.filtered
        limits = Limits(
            45, 45, centre_range_deg or usual.radius_deg, usual.size_min_deg, usual.size_max_deg
        )
        budget = covariance_bytes(1.1 * disc_pixels(nside, limits.centre(), radius_deg).size)
        method = PaperMethod(
            self.sky,
            filtered.observation,
            filtered.alm,
            bubble(),
            limits,
            patch_bytes=budget,
            radius_deg=radius_deg,
        )
        patch = measure(self.sky, method, limits, method.bands(limits), SearchSettings(), rng)
        if limits not in self._whole:
            self._whole[limits] = evaluate(
                self.sky, filtered, bubble(), SearchRegion(limits), SearchSettings(), rng
            )
        (shape,) = patch.patches
        values = f"{patch.ln_evidence_ratio:.2f}", evidence(self._whole[limits])
        return [
            f"{self.size}°",
            f"{limits.radius_deg}°",
            shape.nside,
            f"{radius_deg}°",
            shape.pixels,
            paper,
            *values,
        ]


def report() -> str:
    blank = pycore.Observation.from_arrays(
        np.zeros(12 * 512**2), fwhm_arcmin=13.2, noise_cl_uK2=0.02, spectrum="wmap7"
    )
    sky = Resolutions(pycore.simulate(blank, seed=0))
    null = FilteredSky.of(sky.inverse)
    small, middle, large = (Planted(sky, null, size) for size in LIMITS)
    resolution = [
        small.row(256, 13.3, "12.6 (512)"),
        small.row(128, 13.3, "12.8 (256)"),
        middle.row(128, 26.5, "14.2 (256)"),
        middle.row(64, 26.5, "14.0 (128)"),
        large.row(64, 60.1, "13.2 (128)"),
        large.row(32, 60.1, "13.1 (64)"),
    ]
    whole_sky = [large.row(32, 60.1, "13.1 (64)"), large.row(32, 180, "13.3 (64)")]
    extents = [
        small.row(128, r, f"{value} (256)")
        for r, value in ((15.4, 13.0), (20, 13.1), (25, 13.2), (30, 13.0))
    ]
    ranges = [
        small.row(128, 30, f"{value} (256)", reach)
        for reach, value in ((1.4, 13.0), (3.5, 13.0), (7.0, 13.0), (10.5, 13.1), (14.0, 12.8))
    ]
    return section(
        "Sources, Tables 3 to 6: patches",
        "A bubble with z₀ = 8 × 10⁻⁵ at (45°, 45°) on a simulated full sky like WMAP's W band: Nside 512, 13.2′, "
        "N_ℓ = 0.02 µK². The sky is not the paper's, so compare the changes down a column, not the levels. "
        "*Our patch* is `method: paper`; *whole sky* is the default method, which is exact here. "
        "The paper's largest patches need up to 23 GB, so the rows are a step coarser than its own.",
        "Table 3, resolution:",
        table(HEADINGS, resolution),
        "Table 4, a patch against the whole sphere:",
        table(HEADINGS, whole_sky),
        "Table 5, the patch's radius:",
        table(HEADINGS, extents),
        "Table 6, the range of centres:",
        table(HEADINGS, ranges),
    )
