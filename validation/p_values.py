"""The calibration on fresh null skies, and on Planck SMICA."""

from pathlib import Path

import healpy
import numpy as np
from scipy.stats import ks_2samp

import pycore
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings
from pycore.calibration import (
    CalibrationSettings,
    InjectionSettings,
    PlantedRange,
    calibrate,
)
from pycore.calibration.battery import Battery
from pycore.calibration.injection import recover
from pycore.calibration.pipeline import requests_of
from pycore.calibration.report.figures import null_figure
from pycore.contract import InjectableStatistic
from pycore.dipole import DipoleSettings
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.significance.p_values import joint_p_value, p_value
from pycore.sky import harmonics
from pycore.sources import bubble, texture
from validation.page import p_cells, section, table
from validation.skies import as_stated, real_sky, small_survey

NULL_SKIES = 999
FRESH_SKIES = 500
COVERAGE_SKIES = 400
P_LEVELS = (0.01, 0.05, 0.25, 0.5)
COVERAGE_LEVELS = (0.68, 0.95)

# A fresh sky's Nside before it is averaged, and its band limit, over the survey's Nside.
FINER = 4
MONOPOLE_UK = 100
DIPOLE_UK = 3000

SMICA_SKIES = 1000
FIGURE = Path(__file__).parent.parent / "docs" / "smica.png"


def p_of_uniformity(p_values: Real, null_skies: int) -> float:
    """By a Kolmogorov–Smirnov test which allows for the finite set that the p-values come from."""
    steps = np.arange(1, null_skies + 1) / (null_skies + 1)
    return float(ks_2samp(p_values, steps).pvalue)


def uniformity_report() -> str:
    """The section `uniformity`."""
    requests = requests_of(
        sources=[bubble(), texture()],
        dipole=DipoleSettings(lmax=32),
        bianchi=BianchiSettings(lmax=20),
    )
    battery = Battery(as_stated(small_survey()), requests, seed=0)
    nulls = battery.null_values(NULL_SKIES, seed=0)

    return section(
        "Calibration: fresh null skies, and coverage",
        f"{FRESH_SKIES} fresh skies get their p-values from {NULL_SKIES} null skies, at Nside 32 "
        "with a mask and uneven noise. healpy makes the fresh ones at Nside 128, and they are "
        "averaged and given a monopole and a dipole. The fractions of the skies should equal the "
        "headings, within 0.005, 0.012, 0.024 and 0.027 (1σ). The last column is a "
        "Kolmogorov–Smirnov test that allows for both finite sets.",
        _uniformity_table(battery, nulls),
        f"The fraction of {COVERAGE_SKIES} planted signals that the central intervals hold, "
        "± 0.023 and ± 0.011:",
        _coverage_table(battery, nulls),
    )


def smica_report(smica: Real, mask: Real) -> str:
    """The section `surprise`, which writes its figure too. The map is in µK."""
    result = calibrate(
        real_sky(smica, mask),
        CalibrationSettings(skies=SMICA_SKIES),
        sources=[bubble(), texture()],
        dipole=DipoleSettings(lmax=64, spectrum="fixed"),
        bianchi=BianchiSettings(vary_amplitude=False),
        seed=1,
    )
    statistics = list(result.statistics.values())
    if ranks.is_root():
        null_figure(statistics, columns=3).savefig(FIGURE, dpi=80)

    rows = []
    for each in statistics:
        quantity = each.description.quantity.replace("|", r"\|")
        rows.append([each.description.title, f"{quantity} = {each.value:.3g}", *p_cells(each.p)])
    rows.append(["joint", "", *p_cells(result.joint)])

    return section(
        "Calibration: how surprising is SMICA?",
        "Planck 2018 SMICA at Nside 128 and 60′, with the common mask and a floor of 2 µK, among "
        f"{SMICA_SKIES:,} isotropic skies with the Planck 2018 spectrum. Two settings are not the "
        "defaults: the spectrum is held fixed for the modulation (`spectrum: fixed`) and for the "
        "patterns (`vary_amplitude: false`). The modulation is a step to ℓ = 64. That limit was "
        "first chosen by looking at this sky, which only [the scan](#smica-after-the-scan) "
        "allows for. The amplitude also depends on the mask: it is a third lower on the full sky.",
        table(["statistic", "SMICA", "skies as high", "p", "95% interval"], rows),
        f"![SMICA among the null skies]({FIGURE.name})",
    )


def fresh_sky(blank: pycore.Observation, index: int) -> Real:
    """Not by pycore's simulator: healpy makes it in finer pixels, which are averaged."""
    rng = stream(1, "fresh sky", index)
    fine_nside = FINER * blank.nside
    alm = harmonics.draw_alm(blank.spectrum[: fine_nside + 1], rng)
    fine = healpy.alm2map(healpy.almxfl(alm, blank.beam), fine_nside)
    return observed(blank, healpy.ud_grade(fine, blank.nside), rng)


def observed(blank: pycore.Observation, cmb: Real, rng: np.random.Generator) -> Real:
    """A map of the CMB in µK, with a monopole, a dipole and the white noise."""
    x, _, _ = healpy.pix2vec(blank.nside, np.arange(cmb.size))
    offsets = MONOPOLE_UK + DIPOLE_UK * x
    noise_rms = np.sqrt(np.where(blank.mask, blank.noise.variance, 0))
    return cmb + offsets + noise_rms * rng.standard_normal(cmb.size)


def _uniformity_table(battery: Battery, nulls: Real) -> str:
    def measure(index: int) -> Real:
        return battery.measure(fresh_sky(battery.observation, index))

    fresh = ranks.map_tasks(measure, range(FRESH_SKIES), label="Fresh skies")
    by_title = {
        about.title: [p_value(values[place], nulls[:, place]).value for values in fresh]
        for place, about in enumerate(battery.descriptions)
    }
    by_title["joint"] = [joint_p_value(values, nulls).value for values in fresh]

    rows = []
    for title, found in by_title.items():
        p_values = np.array(found)
        fractions = [f"{np.mean(p_values <= level):.3f}" for level in P_LEVELS]
        rows.append([title, *fractions, f"{p_of_uniformity(p_values, NULL_SKIES):.2f}"])
    return table(["statistic", *(f"p ≤ {level}" for level in P_LEVELS), "p of the test"], rows)


def _coverage_table(battery: Battery, nulls: Real) -> str:
    # Only the coverage is wanted, so the grid of planted signals is kept small.
    settings = InjectionSettings.model_validate(
        {"skies": 1, "coverage_skies": COVERAGE_SKIES, "sources": PlantedRange(sizes=(4,))}
    )

    rows = []
    for statistic in battery.statistics:
        assert isinstance(statistic, InjectableStatistic)
        about = statistic.descriptions[0]
        null_values = nulls[:, battery.descriptions.index(about)]
        recovery = recover(statistic, null_values, settings, seed=0)
        for name in recovery.places:
            fractions = [f"{recovery.covered(name, level):.3f}" for level in COVERAGE_LEVELS]
            rows.append([about.title, name, *fractions])
    return table(["signal", "parameter", *(f"{level:.0%}" for level in COVERAGE_LEVELS)], rows)
