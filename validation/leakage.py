"""Section VI.2 of Feeney et al. 2013: what smoothing spreads from under the mask."""

import healpy
import numpy as np

import pycore
from pycore.arrays import Flags, Real
from pycore.sky import harmonics, windows
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import from_galactic
from pycore.sources import Limits, SearchSettings, bubble, search
from pycore.sources.paper.paper_method import smoothing_fwhm_arcmin
from validation.page import section, table


def largest_leak(pixels: Real, keep: Flags, nside: int) -> float:
    """Smoothed, degraded and only then masked, as in the paper."""
    lmax = min(4 * nside, 2 * healpy.get_nside(pixels))
    window = windows.gaussian_beam(smoothing_fwhm_arcmin(nside), lmax) * windows.pixel_window(
        nside, lmax
    )
    degraded = harmonics.synthesise(harmonics.scale(harmonics.analyse(pixels, lmax), window), nside)
    return float(
        np.abs(
            degraded[keep[child_pixels(healpy.get_nside(keep), nside)].mean(axis=1) >= 0.5]
        ).max()
    )


def report(smica: Real, mask: Real, v_band: Real) -> str:
    centre, keep = from_galactic(120, 40), np.ones(12 * 512**2, bool)
    keep[healpy.query_disc(512, centre, np.radians(0.6))] = False
    cosines = centre @ np.array(healpy.pix2vec(512, np.arange(keep.size)))
    point = np.exp((cosines - 1) * 8 * np.log(2) / np.radians(0.22) ** 2)
    rows = [
        ["point source, peak 1", n, "a few thousandths", f"{largest_leak(point, keep, n):.4f}"]
        for n in (256, 128, 64)
    ]
    galaxy = 0.01 * (v_band - smica) * (mask < 0.5)
    rows.append(
        [
            "1% of V − SMICA, µK",
            64,
            "typically 0.3–0.4",
            f"{largest_leak(galaxy, mask > 0.5, 64):.2f}",
        ]
    )

    def ln_evidence(junk: Real | float, settings: SearchSettings) -> float:
        sky = pycore.Observation.from_arrays(
            smica + junk, mask=mask, fwhm_arcmin=60, noise_rms_uK=2, spectrum="wmap7"
        )
        found = search(
            sky,
            [bubble()],
            candidates={"bubble": [Limits(166.3, 4.2, 8.75, 28, 35)]},
            settings=settings,
        )
        return found["bubble"].candidates[0].ln_evidence_ratio

    changes = [
        abs(ln_evidence(100 * galaxy, settings) - ln_evidence(0.0, settings))
        for settings in (SearchSettings(), SearchSettings(method="paper", patch_memory_mb=100))
    ]
    return section(
        "Sources, section VI.2: leakage from under the mask",
        "The largest value left in an unmasked pixel when a contaminant is smoothed before it is masked, as the paper "
        "does. The point source is 0.22° wide, in a hole of radius 0.6°. The Galaxy is the part of WMAP9's V band "
        "(NASA WMAP Science Team) that lies under the common mask.",
        table(["contaminant", "Nside", "paper", "measured"], rows),
        "pycore discards masked pixels before anything else. Adding the whole of that Galaxy changes ln ρ of a 30° "
        "bubble on the Galactic plane by {:g} with the default method and by {:g} with `method: paper`.".format(
            *changes
        ),
    )
