"""Whether the stated errors cover the distance to dense whole-sky algebra."""

import numpy as np

from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search, texture
from tests import reference
from tests.skies import make_sky
from validation.page import section, table

CANDIDATES = 40


def report() -> str:
    rng, precision = np.random.default_rng(0), reference.precision(make_sky())
    methods = {
        "default": SearchSettings(),
        "default, 1 MB patches": SearchSettings(patch_memory_mb=1),
        "`method: paper`": SearchSettings(method="paper"),
    }
    outcomes: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for index in range(CANDIDATES):
        is_bubble = index % 2 == 0
        model, size = (
            (bubble(), rng.uniform(12, 50)) if is_bubble else (texture(), rng.uniform(6, 20))
        )
        lon, lat = rng.uniform(0, 360), rng.uniform(-25, 25)
        sky = plant(make_sky(seed=index), [Source(model, lon, lat, size, rng.uniform(-1e-4, 1e-4))])
        limits = Limits(lon, lat, 0.35 * size, 0.75 * size, 1.3 * size)
        if is_bubble:
            exact = reference.ln_bubble_evidence(sky, precision, limits)
        else:
            exact = reference.ln_texture_evidence(sky, precision, limits)[0]
        for name, settings in methods.items():
            (found,) = search(sky, [model], candidates={model.name: [limits]}, settings=settings)[
                model.name
            ].candidates
            outcomes[name].append((found.ln_evidence_ratio - exact, found.ln_evidence_ratio_error))
    rows = []
    for name, pairs in outcomes.items():
        miss, error = np.abs(pairs).T
        sizes = np.sqrt(np.mean(miss**2)), miss.max(), np.median(error)
        rows.append(
            [
                name,
                *(f"{value:.3f}" for value in sizes),
                np.sum(miss <= error),
                np.sum(miss <= 2 * error),
            ]
        )
    return section(
        "Sources: the stated errors",
        f"{CANDIDATES} planted sources within 25° of a masked Galactic plane, at Nside 16 with uneven noise. "
        "The exact ln ρ comes from a dense inverse of the whole covariance and brute-force quadrature.",
        table(
            ["method", "rms miss", "largest miss", "median error", "within 1 error", "within 2"],
            rows,
        ),
    )
