"""The part of the prior that one candidate stands for."""

from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky.geometry import from_galactic, separation
from pycore.sources.model.models import SourceModel

BAND_RATIO = 2.5
MAX_RADIUS_DEG = 90.0


def widest_radius_deg(size_min_deg: float) -> float:
    """For limits that the search chooses itself."""
    return min(MAX_RADIUS_DEG, 8 * size_min_deg)


@stored
@dataclass(frozen=True)
class Limits:
    """Centres range over a disc about a Galactic position, and sizes over an interval."""

    lon_deg: float
    lat_deg: float
    radius_deg: float
    size_min_deg: float
    size_max_deg: float

    def __post_init__(self) -> None:
        if not np.all(np.isfinite(astuple(self))):
            raise InputError("a candidate's limits must be finite")
        if abs(self.lat_deg) > 90:
            raise InputError(f"lat_deg is {self.lat_deg:g}, outside -90 to 90")
        if not 0 < self.radius_deg <= MAX_RADIUS_DEG:
            raise InputError(f"radius_deg is {self.radius_deg:g}, outside 0 to {MAX_RADIUS_DEG:g}")
        if not 0 <= self.size_min_deg < self.size_max_deg:
            raise InputError(
                f"the sizes must rise, but run from {self.size_min_deg:g} to {self.size_max_deg:g}"
            )

    def centre(self, frame: str = "galactic") -> Real:
        return from_galactic(self.lon_deg, self.lat_deg, frame)

    def within_prior(self, model: SourceModel) -> Self | None:
        low, high = (
            max(self.size_min_deg, model.size_range_deg[0]),
            min(self.size_max_deg, model.size_range_deg[1]),
        )
        return (
            replace(self, size_min_deg=float(low), size_max_deg=float(high)) if low < high else None
        )

    def bands(self) -> list[Self]:
        """The same limits, cut into ranges of size that one resolution can serve."""
        count = int(np.ceil(np.log(self.size_max_deg / self.size_min_deg) / np.log(BAND_RATIO)))
        edges = np.geomspace(self.size_min_deg, self.size_max_deg, count + 1)
        return [replace(self, size_min_deg=low, size_max_deg=high) for low, high in pairwise(edges)]

    def contains(self, galactic_directions: Real, sizes_deg: Real | float) -> Flags:
        near = separation(galactic_directions, self.centre()) <= np.radians(self.radius_deg)
        return near & (self.size_min_deg <= sizes_deg) & (sizes_deg <= self.size_max_deg)


@dataclass(frozen=True)
class SearchRegion:
    """Limits to integrate over. With `room_deg` they may grow, up to that radius."""

    limits: Limits
    room_deg: float | None = None
