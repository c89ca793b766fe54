"""Dipole modulation, as the table of analyses holds it."""

from pycore.contract import Analysis, Calibration, Cost, Planting, StatisticCost
from pycore.contract.cost import iteration_seconds, solve_seconds, solver_gigabytes
from pycore.dipole.explanations import EXPLAINING
from pycore.dipole.model.mode_counts import ModeCounts
from pycore.dipole.pipeline import infer
from pycore.dipole.report.presentation import PRESENTATION
from pycore.dipole.resolution import analysis_nside
from pycore.dipole.sampling import marginal
from pycore.dipole.scan.cost import with_bands, with_scan
from pycore.dipole.scan.extent import check
from pycore.dipole.scan.statistic import statistics
from pycore.dipole.settings import DipoleSettings, PlantedModulation
from pycore.dipole.simulate import simulate
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation

# What a typical run takes, for the plan.
DRAWS_PER_EFFECTIVE_SAMPLE = 2
# The goals other than `target_ess` take about this many draws, however low that is.
FEWEST_DRAWS = 800
RUNG_DRAWS = 500
ITERATIONS_PER_SWEEP = 18
# A run that needs the marginal move takes about this many times as long.
MARGINAL_MOVE_FACTOR = 8
# A power law's trajectories take this many core-seconds in a sweep, times lmax².
POWER_LAW_SECONDS = 1e-7
# Setting up the statistic takes as long as this many solves at the map's own Nside.
STATISTIC_SOLVES = 50


def _cost(sky: Observation, settings: DipoleSettings) -> Cost:
    nside = analysis_nside(sky, settings)
    wanted_draws = max(DRAWS_PER_EFFECTIVE_SAMPLE * settings.target_ess, FEWEST_DRAWS)
    draws = min(wanted_draws, settings.max_draws)
    sweeps = settings.chains * settings.warmup + draws + RUNG_DRAWS + settings.null_skies
    counts = ModeCounts(degrade(sky, nside), settings)
    if settings.sampler == "gibbs" and marginal.is_needed(counts, settings):
        sweeps *= MARGINAL_MOVE_FACTOR

    sweep_seconds = ITERATIONS_PER_SWEEP * iteration_seconds(nside)
    if settings.model == "power_law":
        sweep_seconds += POWER_LAW_SECONDS * settings.lmax**2

    band = f"to l = {settings.lmax}"
    if settings.lmin > 2:
        band = f"from l = {settings.lmin} to {settings.lmax}"
    text = (
        f"Dipole: model {settings.model} {band}, spectrum {settings.spectrum}; "
        f"{settings.chains} chains at Nside {nside}"
    )
    chains = Cost(text, core_seconds=sweeps * sweep_seconds, gigabytes=solver_gigabytes(nside))
    return with_bands(chains, sky, settings)


def _statistic_cost(sky: Observation, settings: DipoleSettings) -> StatisticCost:
    return with_scan(StatisticCost(STATISTIC_SOLVES * solve_seconds(sky.nside)), sky, settings)


def _plant(observation: Observation, wanted: PlantedModulation, seed: int) -> Observation:
    return simulate(observation, **wanted.model_dump(), seed=seed)


ANALYSIS: Analysis[DipoleSettings] = Analysis(
    name="dipole",
    title="Dipole modulation",
    section=DipoleSettings,
    check=check,
    run=lambda observation, settings, seed: infer(observation, settings, seed=seed),
    cost=_cost,
    presentation=PRESENTATION,
    explaining=EXPLAINING,
    calibration=Calibration(
        applies=lambda settings: settings.model != "none" or settings.scan is not None,
        has_scan=lambda settings: settings.scan is not None,
        check=check,
        statistics=statistics,
        cost=_statistic_cost,
        injection_limits=lambda settings: ((0, 1), (settings.lmin, settings.lmax)),
    ),
    planting=Planting(key="modulation", annotation=PlantedModulation | None, plant=_plant, stage=0),
    former_behaviour={"spectrum_prior": "uniform"},
)
