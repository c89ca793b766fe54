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
    wiener : Field
        The Wiener filter.
    realisations : list of Field
        The constrained realisations, in the order of their numbers from 0.
    """

    settings: MapsSettings
    wiener: Field
    realisations: list[Field]
