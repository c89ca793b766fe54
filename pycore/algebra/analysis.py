"""The maps, as the table of analyses holds them."""

import healpy

from pycore.algebra.presentation import PRESENTATION, contents
from pycore.algebra.results import MapsResult
from pycore.algebra.settings import MapsSettings, seen_by_algebra
from pycore.algebra.wiener import Draws, maps
from pycore.contract import Analysis, Cost
from pycore.contract.cost import iteration_seconds, solver_gigabytes
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import block_length

# For each map: its solve, and its transforms and its file counted as iterations.
ITERATIONS_PER_MAP = 30
# A complex number, and its copies while it is drawn and saved.
BYTES_PER_COEFFICIENT = 40


def _cost(sky: Observation, settings: MapsSettings) -> Cost:
    nside = min(sky.nside, settings.nside)
    count = 1 + settings.realisations
    held = min(count, 2 + block_length(nside))
    coefficients = held * healpy.Alm.getsize(min(sky.lmax, MOST_LMAX_PER_NSIDE * nside))
    return Cost(
        text=f"Maps: {contents(settings)}; at Nside {nside}",
        core_seconds=count * ITERATIONS_PER_MAP * iteration_seconds(nside),
        gigabytes=solver_gigabytes(nside) + coefficients * BYTES_PER_COEFFICIENT / 1e9,
    )


def _run(sky: Observation, settings: MapsSettings, seed: int) -> MapsResult:
    """All ranks draw the realisations, and rank 0 then turns the pieces into files."""
    Draws(seen_by_algebra(sky, settings.nside), seed).prepare(settings.realisations)
    return maps(sky, settings, seed=seed)


ANALYSIS: Analysis[MapsSettings] = Analysis(
    name="maps",
    title="Maps of the CMB",
    section=MapsSettings,
    run=_run,
    cost=_cost,
    presentation=PRESENTATION,
)
