"""The maps, as the table of analyses holds them."""

import healpy

from pycore.algebra.presentation import PRESENTATION, contents
from pycore.algebra.settings import MapsSettings
from pycore.algebra.wiener import maps
from pycore.contract import Analysis, Cost
from pycore.contract.cost import iteration_seconds, solver_gigabytes
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE
from pycore.sky.observation import Observation

# For each map: its solve, and its transforms and its file counted as iterations.
ITERATIONS_PER_MAP = 30
# A complex number, and its copies on the way between ranks and to the stored run.
BYTES_PER_COEFFICIENT = 40


def _cost(sky: Observation, settings: MapsSettings) -> Cost:
    nside = min(sky.nside, settings.nside)
    count = 1 + settings.realisations
    coefficients = count * healpy.Alm.getsize(min(sky.lmax, MOST_LMAX_PER_NSIDE * nside))
    return Cost(
        text=f"Maps: {contents(settings)}; at Nside {nside}",
        core_seconds=count * ITERATIONS_PER_MAP * iteration_seconds(nside),
        gigabytes=solver_gigabytes(nside) + coefficients * BYTES_PER_COEFFICIENT / 1e9,
    )


ANALYSIS: Analysis[MapsSettings] = Analysis(
    name="maps",
    title="Maps of the CMB",
    section=MapsSettings,
    run=lambda sky, settings, seed: maps(sky, settings, seed=seed),
    cost=_cost,
    presentation=PRESENTATION,
    has_disposable_pieces=True,
)
