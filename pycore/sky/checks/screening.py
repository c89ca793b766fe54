"""What every analysis does first: hold the map against its description.

The description is corrected where the map shows how.
"""

import weakref
from dataclasses import dataclass, replace

import numpy as np

from pycore.errors import InputError
from pycore.sky.checks.foregrounds import find_foreground, require_faint
from pycore.sky.checks.mask_edge import clear_of_faded_edges, require_no_blank_region
from pycore.sky.checks.plausibility import require_plausible_power
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.floor import with_measured_noise
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation


@dataclass(frozen=True)
class Screening:
    """What the checks found.

    Attributes
    ----------
    corrected : Observation or None
        None if the observation stands as it was given.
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
    return _SCREENINGS[observation]


def _screen(observation: Observation) -> Screening:
    require_plausible_power(observation)
    given = degrade(observation, FINEST_NSIDE)
    if given.check_power:
        require_no_blank_region(given)

    corrections = []
    seen = with_measured_noise(given) if given.check_noise else given
    noise_level = _noise_level(given, seen)
    if seen.noise.floor is not None:
        corrections.append(
            f"The map holds {noise_level:.0%} of the stated noise variance. The rest is taken as a "
            "floor, which the null skies lack too."
        )
    elif seen is not given:
        corrections.append(
            f"The map holds {noise_level:.3g} times the stated noise variance, and that is used."
        )

    if given.check_power:
        seen = clear_of_faded_edges(seen)
    if seen.f_sky < given.f_sky:
        corrections.append(
            "The map fades towards the mask, as one does that was masked and then smoothed. So the "
            f"mask is widened, and keeps {seen.f_sky:.1%} of the sky in place of {given.f_sky:.1%}."
        )

    caveats = []
    foreground = find_foreground(seen)
    if given.check_power:
        require_faint(foreground)
    if foreground:
        caveats.append(
            f"A foreground may be left unmasked, and may pass for an anomaly: {foreground.text}."
        )

    if seen is given:
        return Screening(caveats=tuple(caveats))
    return Screening(
        corrected=seen,
        noise_level=noise_level,
        corrections=tuple(corrections),
        caveats=tuple(caveats),
    )


def _noise_level(stated: Instrument, measured: Instrument) -> float:
    held = (measured.held_variance - measured.unresolved_variance)[stated.mask]
    return float(np.median(held / stated.noise.variance[stated.mask]))
