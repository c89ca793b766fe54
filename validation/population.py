"""Whether the posterior of a population is calibrated, on skies that are drawn from its prior."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.stats import kstest

import pycore
from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.simulate import draw_sky
from pycore.sources import SearchSettings, Source, SourceModel, bubble, texture
from pycore.sources.census import take_census
from pycore.sources.grid.evidence_grid import build_grids
from pycore.sources.model.templates import source_map
from pycore.sources.population.densities import over_amplitudes, over_numbers, quantiles
from pycore.sources.population.from_candidates import infer_population, magnitudes
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Census
from tests.skies import make_sky
from validation.page import Row, section, table

SKIES = 120
SETTINGS = SearchSettings(tolerance=0.3)
SIZE_NODES = 2000
RANK_BINS = 5
# In ΔT/T, so at most 0.03 µK.
INVISIBLE_AMPLITUDES = (2.5e-9, 1e-8)
HEADINGS = ["model", "parameter", "ranks by fifths", "p", "rank under 0.95", "information"]


class _Truth(NamedTuple):
    """A draw from the prior. The magnitude ε counts only if the model's sources share one."""

    expected_number: float
    magnitude: float
    sources: list[Source]


class _Score(NamedTuple):
    """The truth's rank, and the logarithm of the posterior over the uniform prior there."""

    rank: float
    information: float


def census_taker(
    blank: pycore.Observation, model: SourceModel, settings: SearchSettings = SETTINGS
) -> Callable[[Real, int], Census]:
    """From a map in µK and its index, to its census. Every MPI rank calls it, to build the grid."""
    sky = Resolutions(blank)
    (grid,) = build_grids(sky.coarse_inverse, [model], skies=settings.variance_skies, seed=0)

    def take(pixels: Real, index: int) -> Census:
        rng = stream(0, "census", index)
        return take_census(sky, grid, sky.inverse.filter(pixels), settings, rng)

    return take


def report() -> str:
    """The section `population`."""
    blank = make_sky()
    faint = replace(texture(), amplitude_range=INVISIBLE_AMPLITUDES)
    invisible = census_taker(blank, faint, SearchSettings())(blank.data, 0)
    no_candidates = infer_population([], [], f_sky=blank.f_sky)
    rows = [*_rows(blank, bubble()), *_rows(blank, texture())]

    return section(
        "Sources, eq. 5: the population",
        f"Each model has {SKIES} skies at Nside 16, with a Galactic mask, holes and uneven noise, "
        f"at `tolerance: {SETTINGS.tolerance}`. N̄ and the sources are drawn from the prior. The "
        "truth's rank should be uniform: p is that of a Kolmogorov–Smirnov test. The prior itself "
        "would pass that, so the last column is the mean of ln(posterior/prior) at the truth, "
        "which is 0 for the prior.",
        table(HEADINGS, rows),
        "Textures of at most 0.03 µK, which no map can show, give ln B = "
        f"{invisible.ln_bayes_factor:+.4f} ± {invisible.ln_bayes_factor_error:.4f} and a 95% limit "
        f"on N̄ of {invisible.upper95:.2f}. The right values are 0 and the prior's 9.5. With no "
        f"candidate, eq. 31 of Feeney et al. 2013 gives {no_candidates.paper_ln_bayes_factor:+.2f} "
        f"and {no_candidates.expected_number_upper95:.2f}.",
    )


def _draw_truth(model: SourceModel, rng: np.random.Generator) -> _Truth:
    expected_number = rng.uniform(0, SETTINGS.expected_number_max)
    shared = rng.uniform(*model.amplitude_range)
    sizes = np.geomspace(*model.size_range_deg, SIZE_NODES)

    sources = []
    for _ in range(rng.poisson(expected_number)):
        lon_deg = rng.uniform(0, 360)
        lat_deg = np.degrees(np.arcsin(rng.uniform(-1, 1)))
        size_deg = float(quantiles(sizes, model.size_prior(sizes), np.array(rng.random())))
        magnitude = shared if model.shared_amplitude else rng.uniform(*model.amplitude_range)
        amplitude = rng.choice(model.signs) * magnitude
        sources.append(Source(model, lon_deg, lat_deg, size_deg, amplitude))
    return _Truth(expected_number, shared, sources)


def _rows(blank: pycore.Observation, model: SourceModel) -> list[Row]:
    take = census_taker(blank, model)

    def judge(index: int) -> dict[str, _Score]:
        rng = stream(0, f"population of {model.name}", index)
        truth = _draw_truth(model, rng)
        pixels, _ = draw_sky(blank, rng)
        census = take(pixels + source_map(blank, truth.sources), index)

        numbers = census.expected_numbers
        if not model.shared_amplitude:
            return {"N̄": _score(numbers, census.density, truth.expected_number)}
        amplitudes = magnitudes(model)
        return {
            "N̄": _score(numbers, over_numbers(census.density, amplitudes), truth.expected_number),
            "ε": _score(amplitudes, over_amplitudes(census.density, numbers), truth.magnitude),
        }

    scores = ranks.map_tasks(judge, range(SKIES), label=f"Populations of {model.name}s")
    return [[model.name, name, *_cells([each[name] for each in scores])] for name in scores[0]]


def _score(points: Real, density: Real, truth: float) -> _Score:
    below = cumulative_trapezoid(density, points, initial=0)
    rank = np.interp(truth, points, below / below[-1])
    over_prior = np.interp(truth, points, density) * np.ptp(points) / below[-1]
    return _Score(float(rank), float(np.log(over_prior)))


def _cells(scores: list[_Score]) -> list[str]:
    true_ranks, information = np.transpose(scores)
    counts, _ = np.histogram(true_ranks, RANK_BINS, (0, 1))
    return [
        ", ".join(map(str, counts)),
        f"{kstest(true_ranks, 'uniform').pvalue:.2f}",
        f"{np.mean(true_ranks < 0.95):.0%}",
        f"{information.mean():.2f} ± {information.std() / np.sqrt(SKIES):.2f}",
    ]
