"""The map beside its description, as JSON."""

from dataclasses import asdict
from typing import Any

from pycore.sky.checks.plausibility import compare_power
from pycore.sky.checks.screening import screen
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored


def summarise(given: Observation) -> dict[str, Any]:
    """The section "sky" of summary.json, for the observation as the user gave it."""
    screening = screen(given)
    analysed = screening.corrected or given
    bands = compare_power(as_stored(given))  # the very bands that sky_power.png shows
    caveats = list(screening.caveats)
    if screening.refusal:
        caveats.append(screening.refusal)

    return {
        "nside": given.nside,
        "f_sky": given.f_sky,
        "analysed_f_sky": analysed.f_sky,
        "frame": given.frame,
        "data_sha256": given.data_sha256,
        "power_ratios": [asdict(band) for band in bands],
        "noise_level": screening.noise_level,
        "corrections": list(screening.corrections),
        "caveats": caveats,
    }
