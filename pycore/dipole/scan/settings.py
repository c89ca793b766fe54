"""The `dipole.scan` section of the config."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from pycore.inputs.settings import Count, Settings
from pycore.runtime.storage import stored

MAX_LMAX = 512
# Each band adds three numbers, whose covariance the null skies must measure.
MOST_BANDS = 20
Edge = Annotated[Count, Field(ge=2, le=MAX_LMAX)]
Cut = Annotated[Count, Field(ge=3, le=MAX_LMAX)]


@stored
class ScanSettings(Settings):
    """The steps that are scanned, and the bands in which the vector is measured.

    Attributes
    ----------
    lmax : int or None, default None
        The highest lmax that is tried, from 3 to 512. None stands for 256, or for as far as the
        map's pixels, beam and noise allow.
    first_lmax : int or None, default None
        The lowest that is tried. None stands for the modulation's `lmin` + 1.
    bands : sequence of int or None, default None
        The first band's lowest multipole, and then each band's highest: (2, 32, 64) stands for
        ℓ = 2 to 32 and 33 to 64. With None, they run from `lmin` to the scan's end, and part at
        16, 32, 64, 128, 192 and 256.
    """

    lmax: Cut | None = None
    first_lmax: Cut | None = None
    bands: tuple[Edge, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bands is None:
            return self
        if not 2 <= len(self.bands) <= MOST_BANDS + 1:
            raise ValueError(f"bands needs from 2 to {MOST_BANDS + 1} edges, as in [2, 32, 64]")
        if any(highest <= lowest for lowest, highest in band_limits(self.bands)):
            raise ValueError("the edges in bands must rise, and leave each two multipoles or more")
        return self


def band_limits(edges: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each band's lowest and highest multipole, from edges as `ScanSettings.bands` holds them."""
    return [(below + 1, highest) for below, highest in pairwise((edges[0] - 1, *edges[1:]))]
