"""Section VI.2 of Feeney et al. 2013: what smoothing spreads from under the mask."""

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.sky import harmonics, windows
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import disc_pixels, from_galactic
from pycore.sources import Limits, SearchSettings, bubble, search
from pycore.sources.paper.degraded_patch import (
    LEAST_KEPT_FRACTION,
    LMAX_PER_NSIDE,
    smoothing_fwhm_arcmin,
)
from validation.page import Row, section, table
from validation.skies import W_BAND_NSIDE, real_sky

POINT_FWHM_DEG = 0.22
HOLE_RADIUS_DEG = 0.6
POINT_NSIDES = (256, 128, 64)
GALAXY_NSIDE = 64
# The fraction of the Galaxy that cleaning is taken to leave.
RESIDUAL = 0.01
# Bubble 9 of their Table 8.
ON_THE_PLANE = Limits(lon_deg=166.3, lat_deg=4.2, radius_deg=8.75, size_min_deg=28, size_max_deg=35)


def report(smica: Real, mask: Real, v_band: Real) -> str:
    """The section `leakage`. The maps are in µK."""
    galaxy = np.where(mask < 0.5, v_band - smica, 0.0)
    leak = _largest_leak(RESIDUAL * galaxy, mask > 0.5, GALAXY_NSIDE)
    galaxy_row = ["1% of V − SMICA, µK", GALAXY_NSIDE, "typically 0.3–0.4", f"{leak:.2f}"]

    def change(settings: SearchSettings) -> float:
        contaminated = _ln_evidence_ratio(smica + galaxy, mask, settings)
        return abs(contaminated - _ln_evidence_ratio(smica, mask, settings))

    by_default = change(SearchSettings())
    by_recipe = change(SearchSettings(method="paper", patch_memory_mb=100))
    return section(
        "Sources, section VI.2: leakage from under the mask",
        "The largest value left in an unmasked pixel when a contaminant is smoothed before it is "
        f"masked, as in Feeney et al. 2013. The point source is {POINT_FWHM_DEG}° wide, in a hole "
        f"of radius {HOLE_RADIUS_DEG}°. The Galaxy is the part of WMAP9's V band (NASA WMAP "
        "Science Team) that lies under the common mask.",
        table(["contaminant", "Nside", "published", "measured"], [*_point_rows(), galaxy_row]),
        "pycore discards masked pixels before anything else. Adding the whole of that Galaxy "
        f"changes ln ρ of a 30° bubble on the Galactic plane by {by_default:g} with the default "
        f"method and by {by_recipe:g} with `method: paper`.",
    )


def _point_rows() -> list[Row]:
    centre = from_galactic(120, 40)
    keep = np.ones(12 * W_BAND_NSIDE**2, bool)
    keep[disc_pixels(W_BAND_NSIDE, centre, HOLE_RADIUS_DEG)] = False

    cosines = centre @ np.array(healpy.pix2vec(W_BAND_NSIDE, np.arange(keep.size)))
    point = np.exp((cosines - 1) * 8 * np.log(2) / np.radians(POINT_FWHM_DEG) ** 2)

    rows: list[Row] = []
    for nside in POINT_NSIDES:
        leak = _largest_leak(point, keep, nside)
        rows.append(["point source, peak 1", nside, "a few thousandths", f"{leak:.4f}"])
    return rows


def _largest_leak(pixels: Real, keep: Flags, nside: int) -> float:
    """In a map that is smoothed, degraded to `nside`, and only then masked."""
    fine_nside = healpy.get_nside(pixels)
    lmax = min(LMAX_PER_NSIDE * nside, 2 * fine_nside)
    gaussian = windows.gaussian_beam(smoothing_fwhm_arcmin(nside), lmax)
    smoothing = gaussian * windows.pixel_window(nside, lmax)
    alm = harmonics.scale(harmonics.analyse(pixels, lmax), smoothing)
    degraded = harmonics.synthesise(alm, nside)

    is_kept = keep[child_pixels(fine_nside, nside)].mean(axis=1) >= LEAST_KEPT_FRACTION
    return float(np.abs(degraded[is_kept]).max())


def _ln_evidence_ratio(pixels: Real, mask: Real, settings: SearchSettings) -> float:
    sky = real_sky(pixels, mask, "wmap7")
    result = search(sky, [bubble()], candidates={"bubble": [ON_THE_PLANE]}, settings=settings)
    return result["bubble"].candidates[0].ln_evidence_ratio
