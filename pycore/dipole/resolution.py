"""The observation that the modulation is fitted to."""

import numpy as np

from pycore.dipole.model.field import require_resolved
from pycore.dipole.settings import DipoleSettings
from pycore.errors import InputError
from pycore.sky.checks.screening import screened
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation
from pycore.sky.preparation import prepared

LOWEST_NSIDE = 16


def analysis_nside(instrument: Instrument, settings: DipoleSettings) -> int:
    """The Nside that a finer map is averaged to.

    At Nside ≥ lmax, aliasing adds under 1% to a modulated multipole's variance, and is modelled.
    """
    enough = 2 ** int(np.ceil(np.log2(settings.lmax)))
    return min(instrument.nside, max(enough, LOWEST_NSIDE))


def analysed_observation(observation: Observation, settings: DipoleSettings) -> Observation:
    """The observation that the chains see, or an InputError that says why there can be none."""
    require_resolved(screened(observation), settings.lmax)
    if settings.sampler == "paper":
        _require_suited_to_paper(observation)
    return prepared(observation, analysis_nside(observation, settings), settings.lmax + 1)


def _require_suited_to_paper(instrument: Instrument) -> None:
    if instrument.noise_spectrum.size:
        raise InputError(
            "dipole.sampler: paper takes the noise to be white, but this map's is correlated: "
            "use sampler: gibbs"
        )
    if instrument.template_names:
        raise InputError(
            "dipole.sampler: paper barely moves the CMB that a marginalised template hides: "
            "use sampler: gibbs"
        )
