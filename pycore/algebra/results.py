"""What the `maps` section makes."""

from dataclasses import dataclass

from pycore.algebra.field import Field
from pycore.algebra.settings import MapsSettings
from pycore.contract import Result
from pycore.runtime.storage import stored


@stored
@dataclass(frozen=True, repr=False)
class MapsResult(Result):
    """The CMB that a map implies. It tests no anomaly, and so has no findings.

    Attributes
    ----------
    settings : MapsSettings
        What was asked for.
    seed : int
        With it and ``settings.nside``, `constrained_realisations` gives any of the realisations.
    wiener : Field
        The Wiener filter.
    first_realisation : Field or None
        Number 0, if any was asked for. Together they may be too large to hold.
    """

    settings: MapsSettings
    seed: int
    wiener: Field
    first_realisation: Field | None
