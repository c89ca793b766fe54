"""Whether the posterior of a population is calibrated, on skies that are drawn from its prior."""

from collections.abc import Callable
from dataclasses import replace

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
from validation.page import section, table

SKIES = 120
SETTINGS = SearchSettings(tolerance=0.3)


def census_taker(
    blank: pycore.Observation, model: SourceModel, settings: SearchSettings = SETTINGS
) -> Callable[[Real, int], Census]:
    """From a map in µK and its number, to its census. The instrument's work is done once, here, by every rank."""
    sky = Resolutions(blank)
    (grid,) = build_grids(sky.coarse_inverse, [model], skies=settings.variance_skies, seed=0)

    def take(pixels: Real, index: int) -> Census:
        return take_census(
            sky, grid, sky.inverse.filter(pixels), settings, stream(0, "census", index)
        )

    return take


def draw_population(
    model: SourceModel, rng: np.random.Generator
) -> tuple[float, list[Source], float]:
    """N̄, the sources, and their magnitude if they share one."""
    number, shared = (
        rng.uniform(0, SETTINGS.expected_number_max),
        rng.uniform(*model.amplitude_range),
    )
    sizes, sources = np.geomspace(*model.size_range_deg, 2000), []
    for _ in range(rng.poisson(number)):
        lon, lat = rng.uniform(0, 360), np.degrees(np.arcsin(rng.uniform(-1, 1)))
        size = float(quantiles(sizes, model.size_prior(sizes), np.array(rng.random())))
        magnitude = shared if model.shared_amplitude else rng.uniform(*model.amplitude_range)
        sources.append(Source(model, lon, lat, size, rng.choice(model.signs) * magnitude))
    return number, sources, shared


def report() -> str:
    blank = make_sky()
    faint = replace(texture(), amplitude_range=(2.5e-9, 1e-8))
    invisible = census_taker(blank, faint, SearchSettings())(blank.data, 0)
    paper = infer_population([], [], f_sky=blank.f_sky)
    return section(
        "Sources, eq. 5: the population",
        f"Each model has {SKIES} skies at Nside 16, with a Galactic mask, holes and uneven noise, at `tolerance: "
        f"{SETTINGS.tolerance}`. N̄ and the sources are drawn from the prior. The truth's rank is the share of the "
        "posterior below it, and should be uniform: p is that of a Kolmogorov–Smirnov test. The prior itself would "
        "pass that, so the last column is the mean of ln(posterior/prior) at the truth, which is 0 for the prior.",
        table(
            ["model", "parameter", "ranks by fifths", "p", "rank under 0.95", "information"],
            [row for model in (bubble(), texture()) for row in _rows(blank, model)],
        ),
        f"Textures of at most 0.03 µK, which no map can show, give ln B = {invisible.ln_bayes_factor:+.4f} ± "
        f"{invisible.ln_bayes_factor_error:.4f} and a limit of {invisible.upper95:.2f}. The right values are 0 and the "
        f"prior's 9.5. Eq. 31 with no candidate gives {paper.paper_ln_bayes_factor:+.2f} and "
        f"{paper.expected_number_upper95:.2f}.",
    )


def _rows(blank: pycore.Observation, model: SourceModel) -> list[list[object]]:
    take = census_taker(blank, model)

    def judge(index: int) -> list[tuple[float, float]]:
        rng = stream(0, f"population of {model.name}", index)
        number, sources, magnitude = draw_population(model, rng)
        census = take(draw_sky(blank, rng)[0] + source_map(blank, sources), index)
        numbers = census.expected_numbers
        if not model.shared_amplitude:
            return [_place(numbers, census.density, number)]
        return [
            _place(numbers, over_numbers(census.density, magnitudes(model)), number),
            _place(magnitudes(model), over_amplitudes(census.density, numbers), magnitude),
        ]

    outcomes = np.array(ranks.map_tasks(judge, range(SKIES), label=f"Populations of {model.name}s"))
    return [
        [
            model.name,
            name,
            ", ".join(map(str, np.histogram(places, 5, (0, 1))[0])),
            f"{kstest(places, 'uniform').pvalue:.2f}",
            f"{np.mean(places < 0.95):.0%}",
            f"{gains.mean():.2f} ± {gains.std() / np.sqrt(SKIES):.2f}",
        ]
        for name, (places, gains) in zip(("N̄", "ε"), outcomes.transpose(1, 2, 0), strict=False)
    ]


def _place(points: Real, density: Real, truth: float) -> tuple[float, float]:
    """The truth's rank, and the logarithm of the posterior over the uniform prior there."""
    below = cumulative_trapezoid(density, points, initial=0)
    gain = np.interp(truth, points, density) * np.ptp(points) / below[-1]
    return float(np.interp(truth, points, below / below[-1])), float(np.log(gain))
