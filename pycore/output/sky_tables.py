"""The map beside its description, as JSON."""

from dataclasses import asdict
from typing import Any

from pycore.sky.checks.plausibility import compare_power
from pycore.sky.checks.screening import screen
from pycore.sky.observation import Observation


def summarise(given: Observation) -> dict[str, Any]:
    screening = screen(given)
    analysed = screening.corrected or given
    return {
        "nside": given.nside,
        "f_sky": given.f_sky,
        "analysed_f_sky": analysed.f_sky,
        "frame": given.frame,
        "data_sha256": given.data_sha256,
        "power_ratios": [asdict(band) for band in compare_power(analysed)],
        "noise_level": screening.noise_level,
        "corrections": list(screening.corrections),
        "caveats": [*screening.caveats, *filter(None, [screening.refusal])],
    }
