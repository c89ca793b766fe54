"""From the user's observation to the one that an analysis sees. Each is made once."""

import weakref

from pycore.sky.checks.screening import screen, screened
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.floor import with_low_floor
from pycore.sky.observation import Observation

# By (nside, lmax). None stands for the key itself, which a value must not keep alive.
_Versions = dict[tuple[int, int], Observation | None]
_PREPARED: weakref.WeakKeyDictionary[Observation, _Versions] = weakref.WeakKeyDictionary()


def prepared(observation: Observation, nside: int, lmax: int) -> Observation:
    """Screened, averaged to at most `nside`, and with no floor that biases power to `lmax`.

    Raises
    ------
    InputError
        If the map is far from its description, or no floor is low enough.
    """
    checked = screened(observation)
    versions = _PREPARED.setdefault(checked, {})
    if (nside, lmax) not in versions:
        seen = with_low_floor(degrade(checked, nside), lmax)
        versions[nside, lmax] = None if seen is checked else seen
    return versions[nside, lmax] or checked


def as_stored(observation: Observation) -> Observation:
    """With any corrections that the analyses made, at the finest Nside that they use."""
    corrected = screen(observation).corrected or observation
    return degrade(corrected, FINEST_NSIDE)
