"""Whether the stated errors cover the distance to dense whole-sky algebra."""

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search, texture
from tests import reference
from tests.skies import make_sky
from validation.page import Row, section, table

CANDIDATES = 40
HIGHEST_LATITUDE_DEG = 25
LARGEST_AMPLITUDE = 1e-4
SIZES_DEG = {"bubble": (12, 50), "texture": (6, 20)}
METHODS = {
    "default": SearchSettings(),
    "default, 1 MB patches": SearchSettings(patch_memory_mb=1),
    "`method: paper`": SearchSettings(method="paper"),
}
HEADINGS = ["method", "rms miss", "largest miss", "median error", "within 1 error", "within 2"]


def report() -> str:
    """The section `errors`."""
    rng = np.random.default_rng(0)
    precision = reference.precision(make_sky())
    misses: dict[str, list[float]] = {name: [] for name in METHODS}
    errors: dict[str, list[float]] = {name: [] for name in METHODS}

    for index in range(CANDIDATES):
        source = _draw_source(index, rng)
        sky = plant(make_sky(seed=index), [source])
        limits = _limits_around(source)
        exact = _exact_ln_ratio(sky, precision, source, limits)

        model = source.model
        for name, settings in METHODS.items():
            result = search(sky, [model], candidates={model.name: [limits]}, settings=settings)
            (found,) = result[model.name].candidates
            misses[name].append(abs(found.ln_evidence_ratio - exact))
            errors[name].append(found.ln_evidence_ratio_error)

    rows = [_row(name, np.array(misses[name]), np.array(errors[name])) for name in METHODS]
    return section(
        "Sources: the stated errors",
        f"{CANDIDATES} planted sources within {HIGHEST_LATITUDE_DEG}° of a masked Galactic plane, "
        "at Nside 16 with uneven noise. The exact ln ρ comes from a dense inverse of the whole "
        "covariance and brute-force quadrature. A miss is the distance from it.",
        table(HEADINGS, rows),
    )


def _draw_source(index: int, rng: np.random.Generator) -> Source:
    """Bubbles and textures take turns."""
    model = texture() if index % 2 else bubble()
    size_deg = rng.uniform(*SIZES_DEG[model.name])
    lon_deg = rng.uniform(0, 360)
    lat_deg = rng.uniform(-HIGHEST_LATITUDE_DEG, HIGHEST_LATITUDE_DEG)
    amplitude = rng.uniform(-LARGEST_AMPLITUDE, LARGEST_AMPLITUDE)
    return Source(model, lon_deg, lat_deg, size_deg, amplitude)


def _limits_around(source: Source) -> Limits:
    return Limits(
        lon_deg=source.lon_deg,
        lat_deg=source.lat_deg,
        radius_deg=0.35 * source.size_deg,
        size_min_deg=0.75 * source.size_deg,
        size_max_deg=1.3 * source.size_deg,
    )


def _exact_ln_ratio(
    sky: pycore.Observation, precision: Real, source: Source, limits: Limits
) -> float:
    if source.model.name == "bubble":
        return reference.ln_bubble_evidence(sky, precision, limits)
    return reference.ln_texture_evidence(sky, precision, limits)[0]


def _row(name: str, misses: Real, errors: Real) -> Row:
    return [
        name,
        f"{np.sqrt(np.mean(misses**2)):.3f}",
        f"{misses.max():.3f}",
        f"{np.median(errors):.3f}",
        np.sum(misses <= errors),
        np.sum(misses <= 2 * errors),
    ]
