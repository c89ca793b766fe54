"""The scan of lmax and the bands, on fresh null skies with red noise and a foreground."""

import healpy
import numpy as np

import pycore
from pycore.arrays import Real
from pycore.calibration.battery import Battery
from pycore.dipole import DipoleSettings, measure_bands
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.significance.ranking import rank_map
from pycore.sky import harmonics
from validation.p_values import P_LEVELS, fresh_sky, p_of_uniformity
from validation.page import Row, section, table
from validation.skies import SURVEY_NSIDE, as_stated, blank_sky, small_survey

NULL_SKIES = 999
FRESH_SKIES = 500
# At the middle of the scan, so that its local p-value can be shown too.
MODEL_LMAX = 32
# The red noise's ℓ(ℓ + 1) N_ℓ in µK² on large scales, which is about a third of the CMB's.
RED_NOISE_UK2 = 2000
# The rms of the foreground's peak, between skies.
FOREGROUND_UK = 3000


def report() -> str:
    """The section `scan`."""
    sky = as_stated(_survey())
    settings = DipoleSettings(lmax=MODEL_LMAX, null_skies=NULL_SKIES, scan=True)
    battery = Battery(sky, {"dipole": settings}, seed=0)
    nulls = battery.null_values(NULL_SKIES, seed=0)
    measure_bands(sky, settings)  # all ranks share the work that the fresh skies reuse

    def measure(index: int) -> tuple[dict[str, float], Real]:
        pixels = _dirty_sky(sky, index)
        [scan] = rank_map(battery.descriptions, battery.measure(pixels), nulls).scans.values()
        with pycore.each_rank_alone():
            bands = measure_bands(sky.with_data(pixels), settings)
        assert bands.agreement_p_value is not None
        local = [each.value for each in scan.local]
        p_values = {
            "allowing for the scan": scan.p.value,
            f"local, at lmax {MODEL_LMAX}": local[scan.cuts.tolist().index(MODEL_LMAX)],
            "the bands' agreement": bands.agreement_p_value,
            "the least local one, which must not be uniform": min(local),
        }
        return p_values, bands.vectors / bands.sd

    found = ranks.map_tasks(measure, range(FRESH_SKIES), label="Fresh skies")
    p_values, pulls = zip(*found, strict=True)
    rows = [_row(title, np.array([each[title] for each in p_values])) for title in p_values[0]]
    return section(
        "Modulation by scale: fresh null skies",
        f"{FRESH_SKIES} fresh skies get their p-values from {NULL_SKIES} null skies, at Nside "
        f"{SURVEY_NSIDE} with a mask and uneven noise. healpy makes them, with red noise and a "
        f"marginalised foreground of about {FOREGROUND_UK} µK. The scan and the bands are the "
        "default ones. The fractions of the skies should equal the headings, within 0.005, 0.012, "
        "0.024 and 0.027 (1σ).",
        table(["p-value", *(f"p ≤ {level}" for level in P_LEVELS), "p of uniformity"], rows),
        f"The components of the bands' vectors, over their errors, have the mean "
        f"{np.mean(pulls):+.3f} and the standard deviation {np.std(pulls):.3f}.",
    )


def _survey() -> pycore.Observation:
    white = small_survey()
    ell = np.arange(2, 3 * SURVEY_NSIDE)
    red = RED_NOISE_UK2 / (ell * (ell + 1)) / (1 + ell / SURVEY_NSIDE) ** 2
    return blank_sky(
        SURVEY_NSIDE,
        mask=white.mask,
        beam=white.beam,
        noise_variance_uK2=white.noise.variance,
        noise_spectrum_uK2=np.r_[0, 0, red],
        marginalise={"dust": _foreground()},
    )


def _foreground() -> Real:
    """Brightest near the plane and on one side, so that it would pass for a modulation."""
    x, _, z = healpy.pix2vec(SURVEY_NSIDE, np.arange(12 * SURVEY_NSIDE**2))
    grain = 1 + 0.3 * stream(1, "foreground").standard_normal(x.size)
    return grain * (1 + x) / 2 * np.exp(-np.abs(z) / 0.3)


def _dirty_sky(sky: pycore.Observation, index: int) -> Real:
    rng = stream(1, "fresh dirt", index)
    red_noise = healpy.alm2map(harmonics.draw_alm(sky.noise_spectrum, rng), sky.nside)
    return fresh_sky(sky, index) + red_noise + FOREGROUND_UK * rng.standard_normal() * _foreground()


def _row(title: str, p_values: Real) -> Row:
    fractions = [f"{np.mean(p_values <= level):.3f}" for level in P_LEVELS]
    return [title, *fractions, f"{p_of_uniformity(p_values, NULL_SKIES):.2f}"]
