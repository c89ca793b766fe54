"""What the scan and the bands add to a run's plan."""

from pycore.contract import Cost, StatisticCost
from pycore.contract.cost import (
    ITERATIONS_PER_SOLVE,
    iteration_seconds,
    solve_seconds,
    solver_gigabytes,
)
from pycore.dipole.quadratic.score_statistic import TRAINING_SKIES
from pycore.dipole.resolution import analysis_nside
from pycore.dipole.scan.bands import null_sky_count
from pycore.dipole.scan.extent import bands_to, described_end, reaching
from pycore.dipole.scan.response import response_skies
from pycore.dipole.settings import DipoleSettings
from pycore.sky.observation import Observation


def with_bands(chains: Cost, sky: Observation, settings: DipoleSettings) -> Cost:
    """The cost of the chains, and of any bands."""
    if settings.scan is None:
        return chains
    end = described_end(sky, settings)
    limits = bands_to(settings, end)
    nside = analysis_nside(sky, reaching(settings, limits[-1][1]))
    solves = null_sky_count(settings, len(limits)) + 2 * response_skies(sky, limits)
    return Cost(
        f"{chains.text}; a scan to l = {end.lmax} ({end.reason}), and bands at Nside {nside}",
        core_seconds=chains.core_seconds + solves * _solve_seconds(nside),
        gigabytes=max(chains.gigabytes, solver_gigabytes(nside)),
    )


def with_scan(model: StatisticCost, sky: Observation, settings: DipoleSettings) -> StatisticCost:
    """The cost of the model's statistic, or that of a scan, whose work it then shares."""
    if settings.scan is None:
        return model
    nside = analysis_nside(sky, reaching(settings, described_end(sky, settings).lmax))
    solve = _solve_seconds(nside)
    # The calibration counts a usual solve for each sky.
    beyond_usual = max(solve - solve_seconds(sky.nside), 0.0)
    return StatisticCost(set_up_seconds=TRAINING_SKIES * solve, seconds_per_sky=(beyond_usual,))


def _solve_seconds(nside: int) -> float:
    return ITERATIONS_PER_SOLVE * iteration_seconds(nside)
