"""What the six statistics have in common: their interface, and what a map must hold for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pycore.anomalies.large_angle.projection import Projected
from pycore.anomalies.results import BAND_LEVELS
from pycore.anomalies.settings import ANOMALIES
from pycore.arrays import Flags, Real
from pycore.contract import Description, ScanPoint
from pycore.sky.instrument import Instrument, padded
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.windows import pixel_window

# A grid holds multipoles up to this many times its Nside with little aliasing.
RESOLVED_PER_NSIDE = 2
# Dividing by a beam below this would magnify the mask's leakage more than the sky.
LEAST_TRANSFER = 0.05
OCTOPOLE = 3


class Unmeasurable(Exception):
    """The instrument does not allow a statistic. The message says why."""


class Part(ABC):
    """One statistic and its scan. Making one raises `Unmeasurable` if the map does not allow it.

    Attributes
    ----------
    description : Description
        Of the statistic.
    scan : sequence of ScanPoint
        Empty if it has no cut to scan.
    lmax : int
        The highest multipole whose power it reads.
    """

    description: Description
    scan: Sequence[ScanPoint] = ()
    lmax: int = 0

    @abstractmethod
    def values(self, skies: Projected) -> Real:
        """[sky, 1 + point]: the statistic, and then its value at each point of its scan."""

    def direction(self, sky: Projected) -> Real | None:
        """The Galactic unit vector of a block of one sky, if the statistic has one."""
        return None

    def details(self, sky: Projected, null_powers: Real) -> dict[str, Any]:
        """Its part of `Measure.details`, from one sky and the null skies' `powers`."""
        return {}


def described(
    name: str, title: str, quantity: str, method: str, tail: Literal["upper", "lower"] = "lower"
) -> Description:
    """The description of one of the six."""
    return Description(name, ANOMALIES, title, quantity, method, (f"{ANOMALIES}.{name}",), tail)


def null_bands(values: Real) -> Real:
    """[level, point]: the quantiles of [sky, point] that the figures shade."""
    return np.quantile(values, BAND_LEVELS, axis=0)


def whole_transfer(instrument: Instrument, lmax: int) -> Real:
    """The beam times any pixel window from ℓ = 0 to `lmax`, also where noise hides the CMB."""
    beam = padded(instrument.beam[: lmax + 1], lmax + 1)
    return beam * pixel_window(instrument.nside, lmax) if instrument.pixel_window else beam


def highest_seen(instrument: Instrument) -> int:
    """The last of the run of multipoles from ℓ = 2 that `require_multipoles` accepts."""
    return min(last for last, _ in _limits(instrument))


def require_multipoles(instrument: Instrument, lmax: int) -> None:
    """Refuse a map whose grid, beam or noise hides the CMB at any multipole up to `lmax`."""
    for last, cause in _limits(instrument):
        if last < lmax:
            raise Unmeasurable(f"It needs multipoles to ℓ = {lmax}, and {cause} ℓ = {last + 1}.")


def _limits(instrument: Instrument) -> list[tuple[int, str]]:
    """For the grid, the beam and the noise: the last multipole that it allows, and the reason."""
    white = instrument.held_variance[instrument.mask].mean() * instrument.pixel_area
    is_clear = instrument.signal_spectrum > white + instrument.correlated_spectrum
    resolved = RESOLVED_PER_NSIDE * instrument.nside
    is_passed = whole_transfer(instrument, resolved) >= LEAST_TRANSFER
    return [
        (resolved, f"Nside {instrument.nside} is too coarse for"),
        (_last_of_run(is_passed), "the beam has removed"),
        (_last_of_run(is_clear), "the noise outweighs the CMB at"),
    ]


def _last_of_run(is_good: Flags) -> int:
    """The multipole before the first bad one from ℓ = 2. Any past the table's end is bad."""
    return FIRST_MULTIPOLE - 1 + int(np.argmin(np.r_[is_good[FIRST_MULTIPOLE:], False]))
