"""What each family of statistics gives the rest: its values on blocks of maps."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from pycore.arrays import Floats, Real
from pycore.contract import SkyView, Statistic
from pycore.sky.instrument import Instrument


class Measure(Statistic):
    """Statistics that share their work. The map and every null sky go through `measure_maps`.

    Its descriptions list the statistics first, and then the points of their scans.

    Attributes
    ----------
    instrument : Instrument
        That of the maps which it takes.
    skipped : dict
        For each statistic that this instrument does not allow, a sentence that says why.
    """

    instrument: Instrument
    skipped: dict[str, str]

    @abstractmethod
    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        """[sky, description], with or without the scans' points.

        `maps` is [sky, pixel], in µK and either precision. It is zero where masked, may hold a
        monopole and dipole, and is not changed. A sky's values are the same in any block.
        """

    def directions(self, pixels: Real) -> dict[str, tuple[float, float]]:
        """One map's Galactic longitude and latitude in degrees, for each statistic that has any."""
        return {}

    def details(self, pixels: Real, null_maps: Floats) -> dict[str, Any]:
        """Arrays to store for the figures, from one map and a few hundred null skies."""
        return {}

    def measure(self, sky: SkyView) -> Real:
        return self.measure_block([sky])[0]

    def measure_block(self, skies: Sequence[SkyView]) -> Real:
        return self.measure_maps(np.array([sky.pixels_at(self.instrument) for sky in skies]))
