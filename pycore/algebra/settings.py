"""The `maps` section."""

from typing import Annotated, Literal

from pydantic import Field

from pycore.inputs.settings import Count, Settings
from pycore.runtime.storage import stored
from pycore.sky.checks.screening import screened
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation

# Their files are numbered with three digits.
MOST_REALISATIONS = 1000


@stored
class MapsSettings(Settings):
    """Which maps of the CMB to make. These are the keys of the config's `maps` section.

    Attributes
    ----------
    realisations : int, default 0
        The number of constrained realisations, up to 1000. The Wiener filter is always made.
    beam : bool, default True
        Whether the files show the CMB through the observation's beam and pixel window.
    nside : int, default 512
        A finer map is averaged to this. It is a power of 2, from 8 to 512.
    """

    FREE_ON_RESUME = frozenset({"realisations", "beam"})

    realisations: Annotated[Count, Field(le=MOST_REALISATIONS)] = 0
    beam: bool = True
    nside: Literal[8, 16, 32, 64, 128, 256, 512] = 512


def seen_by_algebra(observation: Observation, nside: int) -> Observation:
    """Screened, and averaged to at most `nside`. An InputError says why there can be none."""
    nside = MapsSettings.model_validate({"nside": nside}).nside
    return degrade(screened(observation), nside)
