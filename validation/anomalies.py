"""The classic anomalies of Planck's maps beside Herold et al. 2025, and of fresh null skies."""

from collections.abc import Callable, Mapping, Sequence

import healpy
import numpy as np

import pycore
from pycore.anomalies import AnomalyResult, AnomalySettings, assess, joint, nulls
from pycore.anomalies.settings import CLASSIC
from pycore.anomalies.skies import MeasureSet
from pycore.anomalies.skies.methods import SKIES_WITH_MAPS
from pycore.anomalies.statistics import LOCAL_VARIANCE, Statistics
from pycore.arrays import Real
from pycore.output.text import digits
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.significance.results import PValue
from pycore.sky import harmonics
from pycore.sky.checks.screening import screened
from validation.p_values import P_LEVELS, fresh_sky, observed, p_of_uniformity
from validation.page import section, table
from validation.skies import (
    FLOOR_UK,
    FWHM_ARCMIN,
    NSIDE,
    as_stated,
    blank_sky,
    real_sky,
    small_survey,
)

PLANCK_SKIES = 50_000
NULL_SKIES = 1999
FRESH_SKIES = 800
SEED = 1

FULL_SKY = "full sky"
COMMON_MASK = "common mask"
MAPS = ("SMICA", "NILC", "SEVEM", "Commander")
# Values with p-values in per cent, in the order of `MAPS`, as the notebooks of CMBanom print them.
PUBLISHED = {
    FULL_SKY: {
        "s_half": ("5922 (6.20)", "6155 (6.65)", "4690 (4.02)", "5040 (4.62)"),
        "parity": ("0.7975 (3.63)", "0.79 (2.81)", "0.87 (12.77)", "0.82 (5.36)"),
        "alignment": ("0.8048 (0.10)", "0.82 (0.04)", "0.72 (1.35)", "0.76 (0.46)"),
        "northern_variance": ("714.9 (0.48)", "718 (0.51)", "812 (1.94)", "725 (0.57)"),
        "local_variance_dipole": ("0.1034 (0.77)", "", "", ""),
    },
    COMMON_MASK: {
        "s_half": ("1300 (0.12)", "1318 (0.13)", "1351 (0.14)", "1394 (0.15)"),
        "parity": ("0.8017 (5.96)", "0.80 (5.68)", "0.80 (6.01)", "0.80 (5.83)"),
        "alignment": ("0.6335 (6.81)", "0.61 (9.00)", "0.57 (14.19)", "0.63 (7.31)"),
        "northern_variance": ("623.4 (0.36)", "623.1 (0.36)", "576.5 (0.13)", "615.3 (0.32)"),
        "local_variance_dipole": ("0.1367 (0.10)", "", "", ""),
    },
}


def planck_report(smica: Real, nilc: Real, sevem: Real, commander: Real, mask: Real) -> str:
    """The section `anomalies`. The maps are in µK."""
    maps = dict(zip(MAPS, (smica, nilc, sevem, commander), strict=True))
    masks = {FULL_SKY: None, COMMON_MASK: mask}
    return section(
        "The classic anomalies: Planck beside Herold et al. 2025",
        f"The four 2018 maps are at Nside {NSIDE} and {FWHM_ARCMIN}′, with a floor of {FLOOR_UK} "
        f"µK, among {PLANCK_SKIES:,} isotropic skies with the Planck 2018 spectrum. Each cell has "
        "the value, and in brackets the p-value in per cent. The maps share those skies and show "
        "one sky, so their agreement adds no significance. The rows of Herold et al. rest on "
        "100,000 skies. They are what the notebooks of their code, CMBanom, print, and may differ "
        "from the paper's final tables. We have their local variance for SMICA alone.",
        "The [conventions differ](anomalies.md#differences-from-herold-et-al). Their S½ is a "
        "Riemann sum, 1.2% above the integral, and their local variance is in effect unweighted. "
        "Under the mask they set pixels to zero for the alignment, where we use the Wiener filter, "
        "and they smooth before they mask for the northern variance. So under the mask those two "
        "are other statistics than ours, and need not agree.",
        *(part for name, each in masks.items() for part in _under_mask(name, each, maps)),
    )


def _under_mask(name: str, mask: Real | None, maps: Mapping[str, Real]) -> list[str]:
    # All are made first, since they share their null skies only while one of them lives.
    skies = {label: real_sky(pixels, mask) for label, pixels in maps.items()}
    results = {}
    refused = []
    for label, sky in skies.items():
        try:
            screened(sky)
        except pycore.InputError:
            refused.append(label)
        else:
            results[label] = assess(sky, AnomalySettings(skies=PLANCK_SKIES), seed=SEED)

    heading = f"### The classic anomalies, {name}"
    refusal = f"The [checks of the map](checks.md) refuse {' and '.join(refused)} here."
    return [heading, *([refusal] if refused else []), _planck_table(results, PUBLISHED[name])]


def _planck_table(
    results: Mapping[str, AnomalyResult], published: Mapping[str, Sequence[str]]
) -> str:
    rows = []
    for name in CLASSIC:
        found = [result.statistics[name] for result in results.values()]
        cells = [f"{digits(each.value)} ({_per_cent(each.p)})" for each in found]
        rows.append([f"`{name}`", "pycore", *cells])
        if name in published:
            theirs = dict(zip(MAPS, published[name], strict=True))
            rows.append(["", "Herold et al.", *(theirs[label] for label in results)])
        if scans := [each.scan for each in found if each.scan]:
            rows.append(
                ["", "pycore, after the scan", *(f"({_per_cent(each.p)})" for each in scans)]
            )

    joints = [result.joint for result in results.values()]
    with_scans = [each.joint_with_scans for each in results.values() if each.joint_with_scans]
    beaten = [each.beaten_in_all for each in results.values() if each.beaten_in_all]
    rows += [
        ["joint", "pycore", *(f"({_per_cent(p)})" for p in joints)],
        ["", "pycore, after the scans", *(f"({_per_cent(p)})" for p in with_scans)],
        ["skies that beat it in the four of Jones et al.", "pycore"]
        + [str(each.sky_count) for each in beaten],
    ]
    return table(["statistic", "by", *results], rows)


def _per_cent(p: PValue) -> str:
    return f"{'' if p.exceeding else '≲ '}{100 * p.value:.2g}"


def uniformity_report(mask: Real) -> str:
    """The section `anomalies-uniformity`."""
    planck = as_stated(blank_sky(NSIDE, mask=mask, fwhm_arcmin=FWHM_ARCMIN, noise_rms_uK=FLOOR_UK))
    large_angles = tuple(name for name in CLASSIC if name != LOCAL_VARIANCE)
    planck_cases = {"Nside 128": CLASSIC, "Nside 128, six": large_angles}
    found = _fresh_p_values(planck, planck_cases, _sampled_sky)
    found |= _fresh_p_values(as_stated(small_survey()), {"Nside 32": CLASSIC}, fresh_sky)

    tests = dict.fromkeys(test for p_values in found.values() for test in p_values)
    rows = [[test, *(_uniformity(each.get(test)) for each in found.values())] for test in tests]
    levels = np.array(P_LEVELS)
    errors = np.sqrt(levels * (1 - levels) * (1 / FRESH_SKIES + 1 / NULL_SKIES))
    return section(
        "The classic anomalies: fresh null skies",
        f"{FRESH_SKIES} fresh skies get their p-values from {NULL_SKIES:,} of pycore's null skies. "
        "healpy makes the fresh ones, with a monopole and a dipole. At Nside 128 they have the "
        f"common mask, a {FWHM_ARCMIN}′ beam and {FLOOR_UK} µK of noise. Without the local "
        "variance most null skies are drawn with no map, so the second column ranks the same fresh "
        "skies among those alone. At Nside 32 there is a mask and uneven noise, and the "
        "fresh skies are averaged from Nside 128.",
        f"Each cell has the fractions of the skies with p at most {_listed(levels, 'g')}. They "
        f"should equal those, within {_listed(errors, '.3f')} (1σ). In brackets is the p-value of "
        "a Kolmogorov–Smirnov test that allows for both finite sets. Among so many tests, a few "
        "under 0.05 are to be expected.",
        table(["p-value", *found], rows),
    )


def _sampled_sky(blank: pycore.Observation, index: int) -> Real:
    """By healpy at the map's own Nside, since finer pixels would take too long."""
    rng = stream(SEED, "fresh sky", index)
    alm = harmonics.draw_alm(blank.spectrum[: blank.transfer.size], rng)
    return observed(blank, healpy.alm2map(healpy.almxfl(alm, blank.transfer), blank.nside), rng)


def _fresh_p_values(
    sky: pycore.Observation,
    cases: Mapping[str, Sequence[str]],
    make: Callable[[pycore.Observation, int], Real],
) -> dict[str, dict[str, Real]]:
    """By case and by test, [sky]. A case is a choice of statistics, and all see the same skies."""
    rankers = {label: _Ranker(sky, names) for label, names in cases.items()}

    def rank(index: int) -> dict[str, dict[str, float]]:
        fresh = sky.with_data(make(sky, index))
        return {label: ranker.p_values(fresh) for label, ranker in rankers.items()}

    ranked = ranks.map_tasks(rank, range(FRESH_SKIES), label="Fresh skies")
    return {
        label: {test: np.array([each[label][test] for each in ranked]) for test in tests}
        for label, tests in ranked[0].items()
    }


class _Ranker:
    """The steps of `assess`, without the checks of each map and the figures."""

    def __init__(self, sky: pycore.Observation, names: Sequence[str]) -> None:
        # Only the skies after these are drawn without maps, and they are the ones to test.
        passed_over = 0 if LOCAL_VARIANCE in names else SKIES_WITH_MAPS
        skies = passed_over + NULL_SKIES
        settings = AnomalySettings.model_validate({"skies": skies, "statistics": names})
        self._statistics = Statistics(screened(sky), settings, SEED, scans=True)
        self._measures = MeasureSet(self._statistics.measures, self._statistics.instrument)
        drawn = nulls.among_drawn(self._statistics, settings, SEED)
        self._fixed, self._points = (
            each._replace(null_values=each.null_values[passed_over:])
            for each in (drawn.statistics, drawn.scan_points)
        )

    def p_values(self, fresh: pycore.Observation) -> dict[str, float]:
        pixels = self._statistics.map_of(fresh).pixels
        (values,) = self._measures.measure_maps(pixels[None], scans=True)
        width = len(self._fixed.descriptions)
        fixed = self._fixed._replace(values=values[:width])
        points = self._points._replace(values=values[width:])

        anomalies, together = joint.rank_statistics(fixed, 0)
        scans, with_scans = joint.rank_scans(fixed, points, {}, 0)
        assert with_scans is not None
        return {
            **{f"`{name}`": each.p.value for name, each in anomalies.items()},
            **{f"`{name}`": each.p.value for name, each in scans.items()},
            "joint": together.value,
            "joint, with the scans": with_scans.value,
        }


def _uniformity(p_values: Real | None) -> str:
    if p_values is None:
        return ""
    fractions = np.mean(p_values[:, None] <= P_LEVELS, axis=0)
    return f"{_listed(fractions, '.3f')} ({p_of_uniformity(p_values, NULL_SKIES):.2f})"


def _listed(numbers: Real, form: str) -> str:
    return ", ".join(format(number, form) for number in numbers)
