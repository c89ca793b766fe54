"""The rotating universe, as the table of analyses holds it."""

from dataclasses import dataclass

from pycore.bianchi import pipeline
from pycore.bianchi.low_l import compress
from pycore.bianchi.cosmology.high_l import HighL
from pycore.bianchi.cosmology.high_l_files import read_high_l
from pycore.bianchi.pattern.maps import plant
from pycore.bianchi.report.presentation import PRESENTATION
from pycore.bianchi.results import BianchiResult
from pycore.bianchi.settings import (
    HIGHEST_VORTICITY,
    SPIRAL_LIMITS,
    BianchiSection,
    BianchiSettings,
    Pattern,
)
from pycore.bianchi.statistic import BianchiStatistic
from pycore.contract import Analysis, Calibration, Cost, Planting, Statistic, StatisticCost
from pycore.contract.cost import iteration_seconds, solver_gigabytes
from pycore.sky.observation import Observation


@dataclass(frozen=True)
class BianchiRequest:
    """The arguments of `infer`."""

    settings: BianchiSettings
    high_l: HighL | None = None


def _load(section: BianchiSection) -> BianchiRequest:
    high_l = None if section.high_l is None else read_high_l(section.high_l)
    return BianchiRequest(section.narrowed_to(BianchiSettings), high_l)


def _check(observation: Observation, request: BianchiRequest) -> None:
    pipeline.check_request(observation, request.settings, request.high_l)


def _run(observation: Observation, request: BianchiRequest, seed: int) -> BianchiResult:
    return pipeline.infer(observation, request.settings, high_l=request.high_l, seed=seed)


def _cost(sky: Observation, request: BianchiRequest) -> Cost:
    section, high_lmax = request.settings, request.high_l.lmax if request.high_l else 0
    nside, modes = min(sky.nside, section.nside), (section.lmax + 1) ** 2
    above = f"a high-l likelihood to l = {high_lmax}" if high_lmax else "no high-l likelihood"
    camb = sum(
        {"open_coupled": 130, "flat_decoupled": 60}.get(name, 0) for name in section.model
    ) * (1 + high_lmax / 2000)
    evidence = 1.5 + 8 * (modes / 1089) ** 2 * (not sky.is_full_and_even)
    if section.integrator == "multinest":
        evidence *= 3
    solves = (
        0
        if sky.is_full_and_even or section.mask_method == "noisy"
        else 5 * modes * iteration_seconds(nside)
    )
    return Cost(
        f"Bianchi: {', '.join(section.model)}; {' and '.join(section.handedness)}; to l = {section.lmax} at "
        f"Nside {nside}; {above}; {section.integrator}",
        camb + solves + evidence * len(section.model) * len(section.handedness),
        0.15 + solver_gigabytes(nside) + 60 * modes**2 / 1e9,
    )


def _check_statistics(observation: Observation, request: BianchiRequest) -> None:
    fixed = {"vary_amplitude": False, "mask_method": "exact", "integrator": "quadrature"}
    pipeline.check_request(observation, request.settings.model_copy(update=fixed), None)


def _statistics(observation: Observation, request: BianchiRequest, seed: int) -> list[Statistic]:
    settings = request.settings
    seen = pipeline.seen_by_likelihood(observation, settings)
    likelihood = compress(seen, settings.model_copy(update={"mask_method": "exact"}), seed)
    return [
        BianchiStatistic(
            seen.workspace.inverse,
            likelihood,
            settings,
            hand,
            coupled=coupled,
            has_high_l=request.high_l is not None,
        )
        for coupled in sorted({family == "open_coupled" for family in settings.model})
        for hand in settings.handedness
    ]


ANALYSIS = Analysis(
    name="bianchi",
    title="A rotating universe",
    section=BianchiSection,
    load=_load,
    check=_check,
    run=_run,
    cost=_cost,
    presentation=PRESENTATION,
    calibration=Calibration(
        request=BianchiRequest,
        keywords=("high_l",),
        check=_check_statistics,
        statistics=_statistics,
        cost=lambda sky, request: StatisticCost(0.0, (0.15,) * len(request.settings.handedness)),
        injection_limits=lambda request: ((0, HIGHEST_VORTICITY), SPIRAL_LIMITS),
    ),
    planting=Planting(
        key="pattern",
        annotation=Pattern | None,
        plant=lambda sky, pattern, seed: plant(sky, pattern),
    ),
)
