"""How often isotropic skies raise an alarm, under the masks and noise that invite one."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.stats import ks_2samp

import pycore
from pycore import bianchi, dipole, sources
from pycore.arrays import Flags, Real
from pycore.calibration.battery import Battery
from pycore.calibration.p_values import p_value
from pycore.calibration.pipeline import requests_of
from pycore.runtime import ranks
from pycore.sky.checks.screening import screen, screened
from tests.sky.smoothed import cap, smoothed_sky
from validation.page import section, table
from validation.population import census_taker

NSIDE, FWHM_ARCMIN, NOISE_UK = 16, 640, 2.0
NULL_SKIES, FRESH_SKIES, ANALYSED_SKIES = 199, 100, 5
ALARM_P, ALARM_LN_B = 0.05, 3.0
MODELS = sources.bubble(), sources.texture()
SHORT_CHAINS = {"target_ess": 100, "max_draws": 100, "warmup": 30, "null_skies": 20}
FIXED = dipole.DipoleSettings.model_validate(SHORT_CHAINS | {"lmax": 32, "spectrum": "fixed"})
SAMPLED = dipole.DipoleSettings.model_validate(SHORT_CHAINS | {"lmax": 16})
ROTATION = bianchi.BianchiSettings(
    lmax=20, handedness=("left",), vary_amplitude=False, tolerance=0.1
)
SEARCHES = requests_of(MODELS, FIXED, ROTATION), requests_of(dipole=SAMPLED)
TESTS = "bubble", "texture", "modulation, fixed", "rotation", "modulation, sampled"


@dataclass(frozen=True)
class Survey:
    name: str
    mask: Flags
    noise_uK: float = 0.0
    is_masked_first: bool = False

    def sky(self, seed: int) -> pycore.Observation:
        first = self.mask if self.is_masked_first else None
        return smoothed_sky(
            NSIDE,
            FWHM_ARCMIN,
            seed=seed,
            mask=self.mask,
            noise_uK=self.noise_uK,
            masked_first=first,
        )


def _surveys() -> list[Survey]:
    masks = {
        "Galactic": pycore.galactic_mask(NSIDE, cut_deg=15),
        "half": cap(NSIDE, 0.0),
        "patch": cap(NSIDE, 0.7),
    }
    surveys = []
    for name, mask in masks.items():
        surveys += [Survey(f"{name}, noise", mask, NOISE_UK), Survey(f"{name}, floor", mask)]
    return [*surveys, Survey("half, floor, masked first", masks["half"], is_masked_first=True)]


class _Calibration:
    """The statistics of one screened instrument, and their values on its null skies."""

    def __init__(self, observation: pycore.Observation, seed: int) -> None:
        self._batteries = [Battery(observation, searches, seed) for searches in SEARCHES]
        self._used = [
            each.quantity == "ln B" for battery in self._batteries for each in battery.descriptions
        ]
        self.nulls = np.hstack(
            [battery.null_values(NULL_SKIES, seed) for battery in self._batteries]
        )[:, self._used]

    def measure(self, sky: pycore.Observation) -> Real:
        return np.concatenate([battery.measure(sky.data) for battery in self._batteries])[
            self._used
        ]


def _fast_statistics(skies: list[pycore.Observation], seed: int) -> tuple[Real, Real]:
    """Their values and p-values, [sky, test]. Skies whose screening agrees share a calibration."""
    groups = defaultdict(list)
    for sky in skies:
        groups[screened(sky).f_sky, round(screen(sky).noise_level, 1)].append(screened(sky))
    values, p_values = [], []
    for group in groups.values():
        calibration = _Calibration(group[0], seed)
        for found in ranks.map_tasks(calibration.measure, group, label="Fresh skies"):
            values.append(found)
            p_values.append(
                [p_value(*pair).value for pair in zip(found, calibration.nulls.T, strict=True)]
            )
    return np.array(values), np.array(p_values)


def _ln_bayes_factors(sky: pycore.Observation, seed: int) -> list[float]:
    """Of the analyses themselves, in the order of TESTS."""

    def modulation(settings: dipole.DipoleSettings) -> float:
        try:
            result = dipole.infer(sky, settings, seed=seed)
        except dipole.NotConverged as stopped:
            result = stopped.result
        assert result.bayes_factors is not None
        return result.bayes_factors.ln_values[0]

    seen = screened(sky)
    populations = [census_taker(seen, model)(seen.data, seed).ln_bayes_factor for model in MODELS]
    rotation = bianchi.infer(sky, ROTATION, seed=seed).models["fixed_decoupled"].patterns["left"]
    return [*populations, modulation(FIXED), rotation.ln_bayes_factor, modulation(SAMPLED)]


def report() -> str:
    steps = np.arange(1, NULL_SKIES + 1) / (NULL_SKIES + 1)
    p_rows, b_rows, all_p, refused = [], [], [], 0
    for number, survey in enumerate(_surveys()):
        made = [survey.sky(number * FRESH_SKIES + index) for index in range(FRESH_SKIES)]
        skies = [sky for sky in made if not screen(sky).refusal]
        refused += len(made) - len(skies)
        values, p_values = _fast_statistics(skies, seed=number)
        full = np.array(
            [_ln_bayes_factors(sky, seed) for seed, sky in enumerate(skies[:ANALYSED_SKIES])]
        )
        all_p.append(p_values)
        p_rows.append(
            [
                survey.name,
                *(f"{np.sum(p <= ALARM_P)}; {ks_2samp(p, steps).pvalue:.2f}" for p in p_values.T),
            ],
        )
        alarms = np.sum(values > ALARM_LN_B, axis=0)
        b_rows.append(
            [
                survey.name,
                *(f"{n}; {top:+.1f}" for n, top in zip(alarms, full.max(axis=0), strict=True)),
            ]
        )
    pooled = np.concatenate(all_p)
    p_rows.append(
        ["all: share; mean p", *(f"{np.mean(p <= ALARM_P):.3f}; {p.mean():.2f}" for p in pooled.T)]
    )
    return section(
        "False alarms",
        f"Each row has {FRESH_SKIES} isotropic skies, made by healpy at Nside {NSIDE} with a {FWHM_ARCMIN}′ beam. The "
        "masks keep |b| > 15°, one hemisphere, and a cap of 15% of the sky. All maps are said to have "
        f"{NOISE_UK:g} µK of noise: *noise* has it, and *floor* has none. *Masked first* was masked before it was "
        f"smoothed. Each sky goes through the checks of the map, which refused {refused}. The modulation is a step, to "
        f"ℓ = {FIXED.lmax} with the spectrum fixed, and to {SAMPLED.lmax} with it sampled. The pattern is left-handed, "
        f"to ℓ = {ROTATION.lmax}, at a fixed spectrum.",
        f"**p-values**, from {NULL_SKIES} null skies for each row. Each cell has the skies with p ≤ {ALARM_P}, which "
        f"should be {ALARM_P * FRESH_SKIES:.0f} ± 3; then the p of a Kolmogorov–Smirnov test of uniformity. "
        "The last row's share should be 0.05 ± 0.01.",
        table(["survey", *TESTS], p_rows),
        f"**Bayes factors.** A right one exceeds e³ on at most e⁻³ = 5% of isotropic skies. Each cell has the skies "
        f"whose [fast statistic](calibration.md#the-statistics) gives ln B > {ALARM_LN_B:g}; then the highest ln B of "
        f"the analysis itself, on the first {ANALYSED_SKIES} skies. Its chains stop at {FIXED.max_draws} draws.",
        table(["survey", *TESTS], b_rows),
    )
