"""The calibration's fast statistics, beside the analyses that they stand in for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

import pycore
from pycore import bianchi, dipole, sources
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.runtime.streams import stream
from validation.page import Row, section, table
from validation.skies import as_stated, small_survey

SKIES = 12

WHOLE_SKY = sources.SearchSettings(method="whole_sky")
SOURCE_SIZES_DEG = {"bubble": 20, "texture": 8}
SOURCE_LATITUDES_DEG = (12, 60)
STRONGEST_SOURCE = 1e-4

MODULATION_LMAX = 32
QUICK_CHAINS = {"lmax": MODULATION_LMAX, "target_ess": 200, "warmup": 40, "null_skies": 20}
MODULATIONS = {
    "step, fixed spectrum": {"spectrum": "fixed"},
    "step, sampled spectrum": {},
    "power law, sampled spectrum": {"model": "power_law"},
}
POWER_LAW_ALPHA = -0.5
STRONGEST_MODULATION = 0.15
# The bars are escaped for a Markdown table.
LENGTH = r"\|q\|"

PATTERN_LMAX = 20
STRONGEST_VORTICITY = 1e-9


class _Pair(NamedTuple):
    """One quantity on one sky, by the statistic and by the analysis."""

    name: str
    fast: float
    full: float


def report() -> str:
    """The section `stand-ins`."""
    by_name = defaultdict(list)
    for compare in _sources, _modulations, _patterns:
        for pair in compare(small_survey()):
            by_name[pair.name].append(pair)

    rows = [_row(name, pairs) for name, pairs in by_name.items()]
    return section(
        "Calibration: the stand-ins",
        f"Each row has {SKIES} skies at Nside 32, with a mask and uneven noise. Half are null, and "
        f"half hold signals of rising strength. The modulation runs to ℓ = {MODULATION_LMAX}, and "
        f"the pattern to {PATTERN_LMAX}. A miss is the stand-in less the analysis, as a mean and a "
        "scatter. An offset that all skies share changes no p-value; the order of the skies does, "
        "and the last column is Spearman's correlation.",
        table(["analysis", "its range", "miss, null", "miss, planted", "order"], rows),
    )


def _row(name: str, pairs: list[_Pair]) -> Row:
    fast = np.array([pair.fast for pair in pairs])
    full = np.array([pair.full for pair in pairs])
    digits = 3 if name.endswith(LENGTH) else 2

    row = [name, f"{full.min():.{digits}f} to {full.max():.{digits}f}"]
    for misses in np.split(fast - full, 2):
        row.append(f"{misses.mean():+.{digits}f} ± {misses.std():.{digits}f}")
    return [*row, f"{spearmanr(fast, full).statistic:.2f}"]


def _strength(index: int) -> float:
    """Half of the skies are null, and the rest hold signals that rise to where they are found."""
    return max(2 * (index + 1) / SKIES - 1, 0.0)


def _sources(blank: pycore.Observation) -> Iterator[_Pair]:
    for model in sources.bubble(), sources.texture():
        name = model.name
        battery = Battery(as_stated(blank), requests_of(sources=[model]), seed=0)
        for index in range(SKIES):
            rng = stream(0, "place", index)
            source = sources.Source(
                model,
                lon_deg=rng.uniform(0, 360),
                lat_deg=rng.uniform(*SOURCE_LATITUDES_DEG),
                size_deg=SOURCE_SIZES_DEG[name],
                amplitude=STRONGEST_SOURCE * _strength(index),
            )
            sky = sources.plant(pycore.simulate(blank, seed=index), [source])

            (fast,) = battery.measure(sky.data)
            found = sources.search(sky, [model], settings=WHOLE_SKY)[name]
            one_source = found.one_source
            assert one_source is not None
            assert found.population.ln_bayes_factor is not None
            yield _Pair(f"{name}: ln B of one source, refined", fast, one_source.ln_bayes_factor)
            yield _Pair(f"{name}: ln B of the population", fast, found.population.ln_bayes_factor)


def _modulations(blank: pycore.Observation) -> Iterator[_Pair]:
    for name, options in MODULATIONS.items():
        settings = dipole.DipoleSettings.model_validate({**QUICK_CHAINS, **options})
        battery = Battery(as_stated(blank), requests_of(dipole=settings), seed=0)
        for index in range(SKIES):
            sky = dipole.simulate(
                blank,
                amplitude=STRONGEST_MODULATION * _strength(index),
                lon_deg=230,
                lat_deg=-20,
                lmax=MODULATION_LMAX,
                alpha=POWER_LAW_ALPHA if settings.model == "power_law" else 0.0,
                seed=index,
            )

            ln_bayes_factor, length = battery.measure(sky.data)
            found = dipole.infer(sky, settings)
            assert found.ln_bayes_factor is not None
            yield _Pair(f"{name}: ln B", ln_bayes_factor, found.ln_bayes_factor)
            yield _Pair(f"{name}: {LENGTH}", length, float(np.linalg.norm(found.mean_vector)))


def _patterns(blank: pycore.Observation) -> Iterator[_Pair]:
    for name, vary_amplitude in ("fixed spectrum", False), ("amplitude free", True):
        settings = bianchi.BianchiSettings(
            lmax=PATTERN_LMAX, handedness=("left",), vary_amplitude=vary_amplitude, tolerance=0.03
        )
        battery = Battery(as_stated(blank), requests_of(bianchi=settings), seed=0)
        for index in range(SKIES):
            pattern = bianchi.Pattern(
                handedness="left",
                omega_m=0.5,
                omega_lambda=0.3,
                x=0.7,
                vorticity=STRONGEST_VORTICITY * _strength(index),
                alpha_deg=30 * index,
                beta_deg=40,
            )
            sky = bianchi.plant(pycore.simulate(blank, seed=index), pattern)

            (fast,) = battery.measure(sky.data)
            found = bianchi.infer(sky, settings).models["fixed_decoupled"].patterns["left"]
            yield _Pair(f"pattern, {name}: ln B", fast, found.ln_bayes_factor)
