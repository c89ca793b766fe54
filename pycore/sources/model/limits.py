"""The part of the prior that one candidate stands for."""

from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky.geometry import from_galactic, separation
from pycore.sky.spellings import Frame
from pycore.sources.model.models import SourceModel

# One resolution serves sizes within this factor.
BAND_RATIO = 2.5
MAX_RADIUS_DEG = 90.0
# The integral's cost grows as the square of this.
MAX_RADIUS_PER_SIZE = 8


def widest_radius_deg(size_min_deg: float) -> float:
    """The largest radius of limits that the search chooses itself."""
    return min(MAX_RADIUS_DEG, MAX_RADIUS_PER_SIZE * size_min_deg)


@stored
@dataclass(frozen=True)
class Limits:
    """The centres and sizes over which a candidate's evidence is integrated.

    Attributes
    ----------
    lon_deg, lat_deg : float
        The Galactic position of the middle of a disc, over which the source's centre ranges.
    radius_deg : float
        The disc's radius, above 0 and at most 90.
    size_min_deg, size_max_deg : float
        The range of the source's size. The search cuts it to the model's prior.

    Raises
    ------
    InputError
        If a value is not finite or is out of range, or the sizes do not rise.
    """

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

    def centre(self, frame: Frame = "galactic") -> Real:
        """The middle of the disc.

        Parameters
        ----------
        frame : {"galactic", "equatorial", "ecliptic"}
            That of the answer.

        Returns
        -------
        ndarray
            A unit vector, of shape (3,).
        """
        return from_galactic(self.lon_deg, self.lat_deg, frame)

    def within_prior(self, model: SourceModel) -> Self | None:
        """The same limits, with the sizes cut to a model's prior.

        Parameters
        ----------
        model : SourceModel
            Its `size_range_deg` is the prior's range.

        Returns
        -------
        Limits or None
            None if no size is left.
        """
        low, high = model.sizes_within_prior(self.size_min_deg, self.size_max_deg)
        if low >= high:
            return None
        return replace(self, size_min_deg=low, size_max_deg=high)

    def bands(self) -> list[Self]:
        """The same limits, cut into ranges of size that one resolution can serve.

        Returns
        -------
        list of Limits
            Smallest first. Each spans at most a factor 2.5.
        """
        count = int(np.ceil(np.log(self.size_max_deg / self.size_min_deg) / np.log(BAND_RATIO)))
        edges = np.geomspace(self.size_min_deg, self.size_max_deg, count + 1)
        return [replace(self, size_min_deg=low, size_max_deg=high) for low, high in pairwise(edges)]

    def contains(self, galactic_directions: Real, sizes_deg: Real | float) -> Flags:
        """Whether sources lie within the limits.

        Parameters
        ----------
        galactic_directions : ndarray
            Their centres as unit vectors, indexed [source, axis].
        sizes_deg : ndarray or float
            Their sizes.

        Returns
        -------
        ndarray of bool
            One for each source.
        """
        near = separation(galactic_directions, self.centre()) <= np.radians(self.radius_deg)
        return near & (self.size_min_deg <= sizes_deg) & (sizes_deg <= self.size_max_deg)


@dataclass(frozen=True)
class SearchRegion:
    """Limits to integrate over. With `room_deg` they may grow, up to that radius."""

    limits: Limits
    room_deg: float | None = None
