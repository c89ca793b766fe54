"""A coarser Observation."""

import weakref

from pycore.sky.averaging import averaged_pixels
from pycore.sky.observation import Observation

FINEST_NSIDE = 512
"""No analysis works at more. A finer map is averaged to this once, and from there to any other."""

_FINEST: weakref.WeakKeyDictionary[Observation, Observation] = weakref.WeakKeyDictionary()


def degrade(observation: Observation, nside: int) -> Observation:
    """The mean of the kept pixels at `nside`. An observation that is no finer comes back as it is.

    A coarse pixel is kept if at least half of it was.
    """
    if observation.nside > FINEST_NSIDE >= nside:
        if observation not in _FINEST:
            _FINEST[observation] = _averaged(observation, FINEST_NSIDE)
        observation = _FINEST[observation]
    return observation if nside >= observation.nside else _averaged(observation, nside)


def _averaged(observation: Observation, nside: int) -> Observation:
    pixels = averaged_pixels(observation, observation.data, nside)
    return observation.seen_by(observation.workspace.coarser(nside), pixels, observation.subtracted)
