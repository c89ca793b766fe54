"""The calibration's fast statistics, beside the analyses that they stand in for."""

from collections import defaultdict

import numpy as np
from scipy.stats import spearmanr

import pycore
from pycore import bianchi, dipole, sources
from pycore.calibration.battery import Battery
from pycore.calibration.pipeline import requests_of
from pycore.runtime.streams import stream
from validation.p_values import small_survey
from validation.page import section, table

SKIES = 12
QUICK = {"lmax": 32, "target_ess": 200, "warmup": 40, "null_skies": 20}
Pairs = dict[str, list[tuple[float, float]]]


def _strength(index: int) -> float:
    """Half of the skies are null, and the rest hold signals that rise to where they are found."""
    return max(2 * (index + 1) / SKIES - 1, 0.0)


def _sources(blank: pycore.Observation, pairs: Pairs) -> None:
    settings = sources.SearchSettings(method="whole_sky")
    for model, size, strongest in (sources.bubble(), 20, 1e-4), (sources.texture(), 8, 1e-4):
        battery = Battery(blank, requests_of(sources=[model]), seed=0)
        for index in range(SKIES):
            lon, lat = stream(0, "place", index).uniform([0, 12], [360, 60])
            source = sources.Source(model, lon, lat, size, strongest * _strength(index))
            sky = sources.plant(pycore.simulate(blank, seed=index), [source])
            fast, found = (
                battery.measure(sky.data)[0],
                sources.search(sky, [model], settings=settings)[model.name],
            )
            assert found.one_source is not None and found.population.ln_bayes_factor is not None
            pairs[f"{model.name}: ln B of one source, refined"].append(
                (fast, found.one_source.ln_bayes_factor)
            )
            pairs[f"{model.name}: ln B of the population"].append(
                (fast, found.population.ln_bayes_factor)
            )


def _dipole(blank: pycore.Observation, pairs: Pairs) -> None:
    for name, options, alpha, strongest in (
        ("step, fixed spectrum", {"spectrum": "fixed"}, 0.0, 0.15),
        ("step, sampled spectrum", {}, 0.0, 0.15),
        ("power law, sampled spectrum", {"model": "power_law"}, -0.5, 0.15),
    ):
        settings = dipole.DipoleSettings.model_validate(QUICK | options)
        battery = Battery(blank, requests_of(dipole=settings), seed=0)
        for index in range(SKIES):
            amplitude = strongest * _strength(index)
            sky = dipole.simulate(
                blank,
                amplitude=amplitude,
                lon_deg=230,
                lat_deg=-20,
                lmax=32,
                alpha=alpha,
                seed=index,
            )
            (ln_bayes, length), found = battery.measure(sky.data), dipole.infer(sky, settings)
            assert found.bayes_factors is not None
            pairs[f"{name}: ln B"].append((ln_bayes, found.bayes_factors.ln_values[0]))
            pairs[f"{name}: \\|q\\|"].append(
                (length, float(np.linalg.norm(found.vector.mean(axis=(0, 1)))))
            )


def _bianchi(blank: pycore.Observation, pairs: Pairs) -> None:
    for name, vary in ("fixed spectrum", False), ("amplitude free", True):
        settings = bianchi.BianchiSettings(
            lmax=20, handedness=("left",), vary_amplitude=vary, tolerance=0.03
        )
        battery = Battery(blank, requests_of(bianchi=settings), seed=0)
        for index in range(SKIES):
            shape = {
                "omega_m": 0.5,
                "omega_lambda": 0.3,
                "x": 0.7,
                "alpha_deg": 30 * index,
                "beta_deg": 40,
            }
            pattern = bianchi.Pattern(handedness="left", vorticity=1e-9 * _strength(index), **shape)
            sky = bianchi.plant(pycore.simulate(blank, seed=index), pattern)
            found = bianchi.infer(sky, settings).models["fixed_decoupled"].patterns["left"]
            pairs[f"pattern, {name}: ln B"].append(
                (battery.measure(sky.data)[0], found.ln_bayes_factor)
            )


def report() -> str:
    pairs: Pairs = defaultdict(list)
    for analysis in _sources, _dipole, _bianchi:
        analysis(small_survey(), pairs)
    rows = []
    for name, values in pairs.items():
        (fast, full), digits = np.transpose(values), 3 if "q" in name.rpartition(":")[2] else 2
        misses = [
            f"{np.mean(part):+.{digits}f} ± {np.std(part):.{digits}f}"
            for part in np.split(fast - full, 2)
        ]
        rows.append(
            [
                name,
                f"{full.min():.{digits}f} to {full.max():.{digits}f}",
                *misses,
                f"{spearmanr(fast, full)[0]:.2f}",
            ]
        )
    return section(
        "Calibration: the stand-ins",
        f"Each row has {SKIES} skies at Nside 32, with a mask and uneven noise. Half are null, and half hold signals "
        "of rising strength. The modulation runs to ℓ = 32, and the pattern to 20. A miss is the stand-in less the "
        "analysis, as a mean and a scatter. An offset that all skies share changes no p-value; the order of the "
        "skies does, and the last column is Spearman's correlation.",
        table(["analysis", "its range", "miss, null", "miss, planted", "order"], rows),
    )
