"""The map beside its description, as JSON."""

from dataclasses import asdict
from typing import Any

from pycore.sky.checks.plausibility import compare_power
from pycore.sky.checks.screening import screen
from pycore.sky.cleaning import cleaned
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored
from pycore.sky.templates import FittedTemplates, with_error


def summarise(given: Observation) -> dict[str, Any]:
    """The section "sky" of summary.json, for the observation as the user gave it."""
    screening = screen(given)
    analysed = screening.corrected or given
    stored = as_stored(given)
    bands = compare_power(stored)  # the very bands that sky_power.png shows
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
        "templates": _templates(cleaned(stored).subtracted),
        "corrections": list(screening.corrections),
        "caveats": caveats,
    }


def _templates(fit: FittedTemplates | None) -> list[dict[str, Any]]:
    """Amplitudes are in µK for one of the template's own units."""
    if fit is None:
        return []
    rows = zip(fit.names, fit.amplitudes.tolist(), fit.errors.tolist(), strict=True)
    return [
        {
            "name": name,
            "amplitude": amplitude,
            "amplitude_error": error,
            "text": with_error(amplitude, error),
        }
        for name, amplitude, error in rows
    ]
