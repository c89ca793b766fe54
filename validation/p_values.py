"""The calibration on fresh null skies, and on Planck SMICA."""

from pathlib import Path

import healpy
import numpy as np
from scipy.stats import ks_2samp

import pycore
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings
from pycore.calibration import CalibrationSettings, InjectionSettings, PValue, calibrate
from pycore.calibration.injection import recover
from pycore.calibration.p_values import joint_p_value, p_value
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.calibration.settings import PlantedRange
from pycore.dipole import DipoleSettings
from pycore.calibration.report.figures import null_figure
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sources import bubble, texture
from validation.page import section, table

NULL_SKIES, FRESH_SKIES, COVERAGE_SKIES, FINER = 999, 500, 400, 4
FIGURE = Path(__file__).parent.parent / "docs" / "smica.png"


def small_survey() -> pycore.Observation:
    return pycore.Observation.from_arrays(
        np.zeros(12 * 32**2),
        mask=pycore.galactic_mask(32, cut_deg=12, holes=40, hole_radius_deg=2),
        fwhm_arcmin=240,
        noise_variance_uK2=64 * pycore.scan_variance(32, contrast=4),
    )


def _fresh_sky(blank: pycore.Observation, index: int) -> Real:
    """Not by pycore's simulator: healpy makes it in finer pixels, which are averaged."""
    rng, lmax = stream(1, "fresh sky", index), 4 * blank.nside
    alm = healpy.almxfl(harmonics.draw_alm(blank.spectrum[: lmax + 1], rng), blank.beam)
    pixels = healpy.ud_grade(healpy.alm2map(alm, FINER * blank.nside), blank.nside)
    offsets = 100 + 3000 * healpy.pix2vec(blank.nside, np.arange(pixels.size))[0]
    return pixels + offsets + np.sqrt(np.where(blank.mask, blank.noise.variance, 0)) * rng.standard_normal(pixels.size)


def uniformity_report() -> str:
    blank = small_survey()
    searches = requests_of(sources=[bubble(), texture()], DipoleSettings(lmax=32), BianchiSettings(lmax=20))
    battery = Battery(blank, searches, seed=0)
    nulls = battery.null_values(NULL_SKIES, seed=0)
    fresh = ranks.map_tasks(lambda index: battery.measure(_fresh_sky(blank, index)), range(FRESH_SKIES), label="Fresh")
    columns = {
        each.title: np.array([p_value(values[place], nulls[:, place]).value for values in fresh])
        for place, each in enumerate(battery.descriptions)
    }
    columns["joint"] = np.array([joint_p_value(values, nulls).value for values in fresh])
    steps = np.arange(1, NULL_SKIES + 1) / (NULL_SKIES + 1)
    rows = [
        [
            title,
            *(f"{np.mean(p <= level):.3f}" for level in (0.01, 0.05, 0.25, 0.5)),
            f"{ks_2samp(p, steps).pvalue:.2f}",
        ]
        for title, p in columns.items()
    ]

    one_cell = PlantedRange(sizes=(4,))
    inject, covered = InjectionSettings(skies=1, coverage_skies=COVERAGE_SKIES, sources=one_cell), []
    for probe in battery.probes:
        recovery = recover(probe, nulls[:, battery.descriptions.index(probe.descriptions[0])], inject, seed=0)
        for name in recovery.places:
            shares = (f"{recovery.covered(name, level):.3f}" for level in (0.68, 0.95))
            covered.append([probe.descriptions[0].title, name, *shares])
    return section(
        "Calibration: fresh null skies, and coverage",
        f"{FRESH_SKIES} fresh skies get their p-values from {NULL_SKIES} null skies, at Nside 32 with a mask and "
        "uneven noise. healpy makes the fresh ones at Nside 128, and they are averaged and given a monopole and a "
        "dipole. The shares should equal the headings, within 0.005, 0.012, 0.024 and 0.027 (1σ). The last column is "
        "a Kolmogorov–Smirnov test that allows for both finite sets.",
        table(["statistic", "p ≤ 0.01", "p ≤ 0.05", "p ≤ 0.25", "p ≤ 0.5", "p of the test"], rows),
        f"The share of {COVERAGE_SKIES} planted signals that the central intervals hold, ± 0.023 and ± 0.011:",
        table(["signal", "parameter", "68%", "95%"], covered),
    )


def smica_report(smica: Real, mask: Real) -> str:
    sky = pycore.Observation.from_arrays(smica, mask=mask, fwhm_arcmin=60, noise_rms_uK=2)
    result = calibrate(
        sky,
        CalibrationSettings(skies=1000),
        sources=[bubble(), texture()],
        dipole=DipoleSettings(lmax=64, spectrum="fixed"),
        bianchi=BianchiSettings(vary_amplitude=False),
        seed=1,
    )
    if ranks.is_root():
        null_figure(list(result.statistics.values()), columns=3).savefig(FIGURE, dpi=80)

    def cells(p: PValue) -> list[object]:
        return [p.exceeding, f"{p.value:.3f}", "{:.3f} to {:.3f}".format(*p.interval95)]

    rows = [
        [each.description.title, f"{each.description.quantity} = {each.value:.3g}".replace("|", r"\|"), *cells(each.p)]
        for each in result.statistics.values()
    ]
    return section(
        "Calibration: how surprising is SMICA?",
        "Planck 2018 SMICA at Nside 128 and 60′, with the common mask and a floor of 2 µK, among 1,000 isotropic skies "
        "with the Planck 2018 spectrum. Two settings are not the defaults: the spectrum is held fixed for the "
        "modulation (`spectrum: fixed`) and for the patterns (`vary_amplitude: false`). The modulation is a step to "
        "ℓ = 64. That limit was first chosen by looking at this sky, which no p-value here allows for. The amplitude "
        "also depends on the mask: it is a third lower on the full sky.",
        table(
            ["statistic", "SMICA", "skies as high", "p", "95% interval"], [*rows, ["joint", "", *cells(result.joint)]]
        ),
        f"![SMICA among the null skies]({FIGURE.name})",
    )
