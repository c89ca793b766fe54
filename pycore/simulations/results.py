"""What a result records of the user's own simulations."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pycore.runtime.storage import stored


@stored
class UsedMap(NamedTuple):
    """One of your own simulations, or its noise.

    Attributes
    ----------
    name : str
        Its file, or its place in a script's sequence.
    sha256 : str
        Of that file, or of that array.
    """

    name: str
    sha256: str


@stored
class MeanPower(NamedTuple):
    """Your own simulations' power in a band of multipoles.

    Attributes
    ----------
    first, last : int
        Its lowest and highest multipole.
    ratio : float
        Their mean, over that of skies drawn from the map's spectrum, beam and noise.
    """

    first: int
    last: int
    ratio: float


@stored
@dataclass(frozen=True)
class UsedSimulations:
    """The null skies that you supplied.

    Attributes
    ----------
    cmb : list of UsedMap
        One for each null sky, in order.
    noise : list of UsedMap
        Those that were added, in turn. It is empty if `cmb` holds both.
    mean_power : list of MeanPower
        For each band.
    notes : list of str
        Sentences on what was done to them.
    caveats : list of str
        A sentence for each doubt that was too slight to refuse them.
    """

    cmb: list[UsedMap] = field(repr=False)
    noise: list[UsedMap] = field(repr=False)
    mean_power: list[MeanPower]
    notes: list[str]
    caveats: list[str]
