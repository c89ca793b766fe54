"""Dipole modulation, as the table of analyses holds it."""

from pycore.contract import Analysis, Calibration, Cost, Planting, Statistic, StatisticCost
from pycore.contract.cost import iteration_seconds, solve_seconds, solver_gigabytes
from pycore.dipole.model.mode_counts import View
from pycore.dipole.pipeline import analysed_observation, analysis_nside, infer
from pycore.dipole.quadratic.statistic import DipoleStatistic
from pycore.dipole.report.presentation import PRESENTATION
from pycore.dipole.sampling import marginal
from pycore.dipole.settings import DipoleSettings, PlantedModulation
from pycore.dipole.simulate import simulate
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation

# A run that needs the marginal move takes about this many times as long.
MARGINAL_MOVE_COST = 8


def _cost(sky: Observation, settings: DipoleSettings) -> Cost:
    nside = analysis_nside(sky, settings)
    draws = min(max(2 * settings.target_ess, 800), settings.max_draws)
    sweeps = settings.chains * settings.warmup + draws + 400 + settings.null_skies
    if settings.sampler == "gibbs" and marginal.is_needed(
        View(degrade(sky, nside), settings), settings
    ):
        sweeps *= MARGINAL_MOVE_COST
    trajectories = 4e-6 * settings.lmax**2 * (settings.model == "power_law")
    return Cost(
        f"Dipole: model {settings.model} to l = {settings.lmax}, spectrum {settings.spectrum}; "
        f"{settings.chains} chains at Nside {nside}",
        sweeps * (18 * iteration_seconds(nside) + trajectories),
        solver_gigabytes(nside),
    )


def _statistics(observation: Observation, settings: DipoleSettings, seed: int) -> list[Statistic]:
    inverse = analysed_observation(observation, settings).workspace.inverse
    return [DipoleStatistic(inverse, settings, seed)]


def _plant(observation: Observation, wanted: PlantedModulation, seed: int) -> Observation:
    return simulate(observation, **wanted.model_dump(), seed=seed)


ANALYSIS: Analysis[DipoleSettings] = Analysis(
    name="dipole",
    title="Dipole modulation",
    section=DipoleSettings,
    check=analysed_observation,
    run=lambda observation, settings, seed: infer(observation, settings, seed=seed),
    cost=_cost,
    presentation=PRESENTATION,
    calibration=Calibration(
        applies=lambda settings: settings.model != "none",
        check=analysed_observation,
        statistics=_statistics,
        cost=lambda sky, settings: StatisticCost(50 * solve_seconds(sky.nside)),
        injection_limits=lambda settings: ((0, 1), (2, settings.lmax)),
    ),
    planting=Planting(key="modulation", annotation=PlantedModulation | None, plant=_plant, stage=0),
    former_behaviour={"spectrum_prior": "uniform"},
)
