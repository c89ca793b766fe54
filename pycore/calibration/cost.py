"""A calibration's part of the plan."""

from collections.abc import Mapping
from typing import Any

from pycore.calibration.battery import calibrated_parts
from pycore.calibration.injection import threshold_skies
from pycore.calibration.settings import CalibrationSettings
from pycore.contract.cost import USUAL_NSIDE, Cost, solve_seconds
from pycore.simulations.cost import reading_cost
from pycore.simulations.library import Simulations
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.observation import Observation

# One planted sky, on the default grid: the sky and three sizes, and four amplitudes of each.
SOLVES_PER_GRID = 4
VALUES_PER_GRID = 12
# Of drawing a null sky and averaging it, which is mostly its random numbers.
DRAW_SECONDS_PER_PIXEL = 3e-8


def calibration_cost(
    sky: Observation,
    settings: CalibrationSettings,
    requests: Mapping[str, Any],
    simulations: Simulations | None = None,
) -> Cost:
    """Roughly, for these analyses' statistics."""
    costs = [part.cost(sky, request) for _, part, request in calibrated_parts(requests)]
    measuring = [seconds for cost in costs for seconds in cost.seconds_per_sky]
    solve = solve_seconds(sky.nside)
    simulation = DRAW_SECONDS_PER_PIXEL * 12 * min(sky.nside, FINEST_NSIDE) ** 2
    seconds = sum(cost.set_up_seconds for cost in costs)
    gigabytes = 0.25 + 0.5 * min(sky.nside / USUAL_NSIDE, 1) ** 2
    sky_seconds = simulation + solve + sum(measuring)

    if simulations is None:
        seconds += settings.drawn_skies * sky_seconds
        text = f"Calibration: {settings.drawn_skies} isotropic skies"
    else:
        reading = reading_cost(sky, simulations)
        seconds += simulations.count * sky_seconds + reading.core_seconds
        gigabytes += reading.gigabytes
        text = f"Calibration: {reading.text}"

    if inject := settings.inject:
        if simulations is not None:
            seconds += threshold_skies(inject) * sky_seconds
        for measure in measuring:
            seconds += inject.skies * (SOLVES_PER_GRID * solve + VALUES_PER_GRID * measure)
            seconds += inject.coverage_skies * 2 * (solve + measure)
        text += f"; signals planted in {inject.skies}, and in {inject.coverage_skies} for coverage"
    return Cost(text, seconds, gigabytes)
