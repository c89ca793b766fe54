"""How often isotropic skies raise an alarm, under the masks and noise that invite one."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import pycore
from pycore import bianchi, dipole, sources
from pycore.arrays import Flags, Real
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.runtime import ranks
from pycore.significance.p_values import p_value
from pycore.sky.checks.screening import screen, screened
from tests.sky.smoothed import cap, smoothed_sky
from validation.p_values import p_of_uniformity
from validation.page import section, table
from validation.population import census_taker

NSIDE = 16
FWHM_ARCMIN = 640
NOISE_UK = 2.0
NULL_SKIES = 199
FRESH_SKIES = 100
ANALYSED_SKIES = 5
ALARM_P = 0.05
ALARM_LN_B = 3.0

MODELS = (sources.bubble(), sources.texture())
SHORT_CHAINS = {"target_ess": 100, "max_draws": 100, "warmup": 30, "null_skies": 20}
FIXED = dipole.DipoleSettings.model_validate(SHORT_CHAINS | {"lmax": 32, "spectrum": "fixed"})
SAMPLED = dipole.DipoleSettings.model_validate(SHORT_CHAINS | {"lmax": 16})
ROTATION = bianchi.BianchiSettings(
    lmax=20, handedness=("left",), vary_amplitude=False, tolerance=0.1
)
# A battery holds one modulation, so the second has its own.
REQUESTS = (
    requests_of(sources=MODELS, dipole=FIXED, bianchi=ROTATION),
    requests_of(dipole=SAMPLED),
)
TESTS = ("bubble", "texture", "modulation, fixed", "rotation", "modulation, sampled")


@dataclass(frozen=True)
class _Survey:
    """How maps are really made. Each is said to hold NOISE_UK, and to be masked after smoothing."""

    name: str
    mask: Flags
    noise_uK: float = 0.0
    is_masked_first: bool = False

    def sky(self, seed: int) -> pycore.Observation:
        return smoothed_sky(
            NSIDE,
            FWHM_ARCMIN,
            seed=seed,
            mask=self.mask,
            noise_uK=self.noise_uK,
            masked_first=self.mask if self.is_masked_first else None,
        )


class _Outcome(NamedTuple):
    """What one survey's skies gave. The arrays are [sky, test]."""

    refused: int
    fast_ln_b: Real
    p_values: Real
    full_ln_b: Real


class _Calibration:
    """The fast ln B of each test for one screened instrument, and its values on the null skies."""

    def __init__(self, observation: pycore.Observation, seed: int) -> None:
        self._batteries = [Battery(observation, requests, seed) for requests in REQUESTS]
        descriptions = [each for battery in self._batteries for each in battery.descriptions]
        self._is_ln_b = [each.quantity == "ln B" for each in descriptions]
        nulls = [battery.null_values(NULL_SKIES, seed) for battery in self._batteries]
        self._nulls = np.hstack(nulls)[:, self._is_ln_b]

    def measure(self, sky: pycore.Observation) -> Real:
        values = [battery.measure(sky.data) for battery in self._batteries]
        return np.concatenate(values)[self._is_ln_b]

    def p_values(self, values: Real) -> list[float]:
        pairs = zip(values, self._nulls.T, strict=True)
        return [p_value(value, nulls).value for value, nulls in pairs]


def report() -> str:
    """The section `false-alarms`."""
    outcomes = {survey.name: _try(survey, number) for number, survey in enumerate(_surveys())}
    refused = sum(outcome.refused for outcome in outcomes.values())

    return section(
        "False alarms",
        f"Each row has {FRESH_SKIES} isotropic skies, made by healpy at Nside {NSIDE} with a "
        f"{FWHM_ARCMIN}′ beam. The masks keep |b| > 15°, one hemisphere, and a cap of 15% of the "
        f"sky. All maps are said to have {NOISE_UK:g} µK of noise: *noise* has it, and *floor* has "
        "none. *Masked first* was masked before it was smoothed. Each sky goes through the checks "
        f"of the map, which refused {refused}. The modulation is a step, to ℓ = {FIXED.lmax} with "
        f"the spectrum fixed, and to {SAMPLED.lmax} with it sampled. The pattern is left-handed, "
        f"to ℓ = {ROTATION.lmax}, at a fixed spectrum.",
        f"**p-values**, from {NULL_SKIES} null skies for each row. Each cell has the skies with "
        f"p ≤ {ALARM_P}, which should be 5 ± 3; then the p of a Kolmogorov–Smirnov test of "
        "uniformity. The last row's fraction should be 0.05 ± 0.01.",
        _p_value_table(outcomes),
        "**Bayes factors.** A right one exceeds e³ on at most e⁻³ = 5% of isotropic skies. Each "
        "cell has the skies whose [fast statistic](calibration.md#the-statistics) gives ln B > "
        f"{ALARM_LN_B:g}; then the highest ln B of the analysis itself, on the first "
        f"{ANALYSED_SKIES} skies. Its chains stop at {FIXED.max_draws} draws.",
        _bayes_factor_table(outcomes),
    )


def _surveys() -> list[_Survey]:
    masks = {
        "Galactic": pycore.galactic_mask(NSIDE, cut_deg=15),
        "half": cap(NSIDE, height=0.0),
        "patch": cap(NSIDE, height=0.7),
    }
    surveys = []
    for name, mask in masks.items():
        surveys.append(_Survey(f"{name}, noise", mask, NOISE_UK))
        surveys.append(_Survey(f"{name}, floor", mask))
    return [*surveys, _Survey("half, floor, masked first", masks["half"], is_masked_first=True)]


def _try(survey: _Survey, number: int) -> _Outcome:
    made = [survey.sky(number * FRESH_SKIES + index) for index in range(FRESH_SKIES)]
    skies = [sky for sky in made if not screen(sky).refusal]
    fast_ln_b, p_values = _fast_statistics(skies, seed=number)
    full_ln_b = [_ln_bayes_factors(sky, seed) for seed, sky in enumerate(skies[:ANALYSED_SKIES])]
    return _Outcome(len(made) - len(skies), fast_ln_b, p_values, np.array(full_ln_b))


def _fast_statistics(skies: list[pycore.Observation], seed: int) -> tuple[Real, Real]:
    """Their values and p-values, [sky, test]. Skies whose screening agrees share a calibration."""
    groups = defaultdict(list)
    for sky in skies:
        seen = screened(sky)
        noise_level = round(screen(sky).noise_level, 1)
        groups[seen.f_sky, noise_level].append(seen)

    values = []
    p_values = []
    for group in groups.values():
        calibration = _Calibration(group[0], seed)
        for found in ranks.map_tasks(calibration.measure, group, label="Fresh skies"):
            values.append(found)
            p_values.append(calibration.p_values(found))
    return np.array(values), np.array(p_values)


def _ln_bayes_factors(sky: pycore.Observation, seed: int) -> list[float]:
    """Of the analyses themselves, in the order of TESTS."""
    seen = screened(sky)
    censuses = [census_taker(seen, model)(seen.data, seed) for model in MODELS]
    rotation = bianchi.infer(sky, ROTATION, seed=seed).models["fixed_decoupled"].patterns["left"]
    return [
        *(census.ln_bayes_factor for census in censuses),
        _modulation_ln_b(sky, FIXED, seed),
        rotation.ln_bayes_factor,
        _modulation_ln_b(sky, SAMPLED, seed),
    ]


def _modulation_ln_b(sky: pycore.Observation, settings: dipole.DipoleSettings, seed: int) -> float:
    """Under Prior 1, whether or not the short chains have converged."""
    try:
        result = dipole.infer(sky, settings, seed=seed)
    except dipole.NotConverged as stopped:
        result = stopped.result
    assert result.bayes_factors is not None
    return result.bayes_factors.ln_values[0]


def _p_value_table(outcomes: dict[str, _Outcome]) -> str:
    rows = []
    for name, outcome in outcomes.items():
        cells = [
            f"{np.sum(p <= ALARM_P)}; {p_of_uniformity(p, NULL_SKIES):.2f}"
            for p in outcome.p_values.T
        ]
        rows.append([name, *cells])

    pooled = np.concatenate([outcome.p_values for outcome in outcomes.values()])
    cells = [f"{np.mean(p <= ALARM_P):.3f}; {p.mean():.2f}" for p in pooled.T]
    rows.append(["all: fraction; mean p", *cells])
    return table(["survey", *TESTS], rows)


def _bayes_factor_table(outcomes: dict[str, _Outcome]) -> str:
    rows = []
    for name, outcome in outcomes.items():
        alarms = np.sum(outcome.fast_ln_b > ALARM_LN_B, axis=0)
        highest = outcome.full_ln_b.max(axis=0)
        cells = [f"{count}; {ln_b:+.1f}" for count, ln_b in zip(alarms, highest, strict=True)]
        rows.append([name, *cells])
    return table(["survey", *TESTS], rows)
