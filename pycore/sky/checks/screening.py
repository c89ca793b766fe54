"""What every analysis does first: hold the map against its description.

The description is corrected where the map shows how, and the fitted templates are subtracted.
"""

import weakref
from dataclasses import dataclass, replace

import numpy as np

from pycore.errors import InputError
from pycore.sky.checks.foregrounds import find_foreground, require_faint
from pycore.sky.checks.mask_edge import clear_of_faded_edges, require_no_blank_region
from pycore.sky.checks.noise_spectrum import (
    doubts_of_noise_spectrum,
    require_aliased_noise_held,
    without_plateau,
)
from pycore.sky.checks.plausibility import (
    Band,
    compare_power,
    require_cmb_left,
    require_plausible_power,
    require_plausible_rms,
)
from pycore.sky.checks.sharp_templates import doubts_of_sharp_templates
from pycore.sky.cleaning import cleaned, refitted
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.floor import is_all_floor, with_measured_noise
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import require_independent
from pycore.sky.observation import Observation


@dataclass(frozen=True)
class Screening:
    """What the checks found.

    Attributes
    ----------
    corrected : Observation or None
        None if the observation stands as it was given. Its map lacks any fitted templates.
    bands : tuple of Band
        The map's power over that of the model as it was given.
    noise_level : float
        The variance of the white noise that the map holds, over the stated one.
    corrections : tuple of str
        A sentence for each change in `corrected`.
    caveats : tuple of str
        A sentence for each doubt that was too slight to refuse the map.
    refusal : str or None
        Why the map cannot be analysed.
    """

    corrected: Observation | None = None
    bands: tuple[Band, ...] = ()
    noise_level: float = 1.0
    corrections: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    refusal: str | None = None


_SCREENINGS: weakref.WeakKeyDictionary[Observation, Screening] = weakref.WeakKeyDictionary()


def screened(observation: Observation) -> Observation:
    """The observation to analyse, or an InputError that names what is wrong with it."""
    found = screen(observation)
    if found.refusal:
        raise InputError(found.refusal)
    return found.corrected or observation


def screen(observation: Observation) -> Screening:
    """The checks of this sky, which are made once. It raises no refusal, but reports it."""
    if observation not in _SCREENINGS:
        try:
            found = _screen(observation)
        except InputError as error:
            found = Screening(refusal=str(error))
        _SCREENINGS[observation] = found
        if found.corrected is not None:
            _SCREENINGS[found.corrected] = replace(found, corrected=None)
            observation.workspace.keep("screened", found.corrected.workspace)
    return _SCREENINGS[observation]


def _screen(observation: Observation) -> Screening:
    given = degrade(observation, FINEST_NSIDE)
    if given is not observation:
        _require_distinct_templates(given, f"once the map is averaged to Nside {given.nside}")
    # The noise is measured blind to the templates, so that they are fitted once, under its level.
    measured = _with_held_noise(given) if given.check_noise else given
    seen = cleaned(measured)
    stated = observation
    if seen is not measured:
        stated = given.seen_by(given.workspace, seen.data, seen.subtracted)

    require_plausible_rms(stated)
    require_cmb_left(stated)
    # Early, since a foreground that such a template leaves behind would fail the other checks.
    caveats = doubts_of_sharp_templates(seen) + doubts_of_noise_spectrum(seen)
    require_plausible_power(stated)
    if given.check_power:
        require_no_blank_region(given if stated is observation else stated)
    if given.check_power and given.check_noise:
        require_aliased_noise_held(seen)

    noise_level = _noise_level(given, seen)
    corrections = _noise_sentences(given, measured, noise_level)
    if measured.noise_spectrum is not given.noise_spectrum:
        corrections.append(
            "The noise spectrum includes the white noise. That is taken out of it, to count once."
        )

    if given.check_power:
        widened = clear_of_faded_edges(seen)
        if widened is not seen:
            _require_distinct_templates(
                widened, "once the mask is widened over the map's faded edge"
            )
            seen = refitted(widened)
    if seen.f_sky < given.f_sky:
        corrections.append(
            "The map fades towards the mask, as one does that was masked and then smoothed. So the "
            f"mask is widened, and keeps {seen.f_sky:.1%} of the sky in place of {given.f_sky:.1%}."
        )

    foreground = find_foreground(seen)
    if given.check_power:
        require_faint(foreground)
    if foreground:
        caveats.append(
            f"A foreground may be left unmasked, and may pass for an anomaly: {foreground.text}."
        )

    return Screening(
        corrected=None if seen is given else seen,
        bands=tuple(compare_power(stated)),
        noise_level=noise_level,
        corrections=tuple(corrections),
        caveats=tuple(caveats),
    )


def _require_distinct_templates(instrument: Instrument, when: str) -> None:
    try:
        require_independent(instrument.templates, instrument.template_names, instrument.mask)
    except InputError as error:
        raise InputError(f"{when}, {error}: leave it out") from None


def _with_held_noise(given: Observation) -> Observation:
    measured = with_measured_noise(given)
    counted_once = without_plateau(given, measured)
    return measured if counted_once is given else with_measured_noise(counted_once)


def _noise_sentences(given: Instrument, measured: Instrument, level: float) -> list[str]:
    if is_all_floor(given):
        rms = np.sqrt(given.noise.variance.min())
        if measured.noise.floor is not None:
            return [
                f"No white noise was stated, so a floor of {rms:.2g} uK a pixel keeps the "
                "covariance regular. The null skies lack it, as the map does."
            ]
        return [
            f"No white noise was stated, but the map holds {rms * np.sqrt(level):.2g} uK a pixel, "
            "and that is used."
        ]

    if measured.noise.floor is not None:
        return [
            f"The map holds {level:.0%} of the stated noise variance. The rest is taken as a "
            "floor, which the null skies lack too."
        ]
    if measured.noise is not given.noise:
        return [f"The map holds {level:.3g} times the stated noise variance, and that is used."]
    return []


def _noise_level(stated: Instrument, measured: Instrument) -> float:
    if measured.noise is stated.noise and stated.noise.floor is None:
        return 1.0
    held = (measured.held_variance - measured.unresolved_variance)[stated.mask]
    return float(np.median(held / stated.noise.variance[stated.mask]))
