"""A probe is one search's fast statistic, with all that does not depend on the sky worked out beforehand."""

from typing import NamedTuple, Protocol

import numpy as np

from pycore.arrays import Complex, Real
from pycore.calibration.results import Description
from pycore.sky.inverse_covariance import InverseCovariance


class Axis(NamedTuple):
    name: str
    default: Real


class Signal(NamedTuple):
    pixels: Real
    """At unit amplitude."""
    size: float
    direction: Real
    """What else `places` needs of the truth."""


class Probe(Protocol):
    inverse: InverseCovariance
    descriptions: tuple[Description, ...]
    """The first is the statistic that detects."""
    amplitudes: Axis
    sizes: Axis

    def measure(self, filtered: Complex) -> Real:
        """A value for each description, from `inverse.filter`."""

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        """At a random place. `cmb` is the sky that it is planted in, through the beam."""

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        """An amplitude and a size, at which intervals should have their stated coverage."""

    def places(self, filtered: Complex, signal: Signal, amplitude: float) -> dict[str, float]:
        """The share of each parameter's posterior that lies below the truth."""


def random_direction(rng: np.random.Generator) -> Real:
    direction = rng.standard_normal(3)
    return direction / np.linalg.norm(direction)
