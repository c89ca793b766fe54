"""A statistic: the fast stand-in for an analysis, applied to the map and to null skies alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.runtime.storage import stored
from pycore.sky.instrument import Instrument
from pycore.sky.view import SkyView


@stored
class ScanPoint(NamedTuple):
    """Where a number lies in a scan: one statistic, tried at many values of a cut.

    Attributes
    ----------
    name : str
        The scan's key under `calibration.scans` in summary.json. All its points share it.
    title : str
        What the scan tests for, as it follows "the test for".
    cut : str
        The symbol of what is scanned, such as "lmax".
    value : float
        That of the cut, at this point.
    is_standardised : bool
        Whether its values have about the same null distribution at every cut, as a significance
        in σ has. Skies are then ranked by their most extreme value, which a few hundred skies
        measure far better than a least local p-value.
    """

    name: str
    title: str
    cut: str
    value: float
    is_standardised: bool = False


@stored
@dataclass(frozen=True)
class Description:
    """One number that a statistic gives.

    Attributes
    ----------
    name : str
        Its key under `calibration.statistics` in summary.json.
    analysis : str
        The name of the analysis that it belongs to.
    title : str
        What it tests for, as it follows "the test for".
    quantity : str
        Its symbol. "ln B" marks the stand-in for a Bayes factor.
    method : str
        How it is computed, and how that differs from the analysis.
    stands_for : tuple of str
        The keys of summary.json that it is the stand-in for.
    tail : {"upper", "lower"}
        Whether high or low values are the anomalous ones.
    scope, question
        As in `Finding`.
    scan : ScanPoint or None
        Given if it is one point of a scan, which then counts as a single test.
    """

    name: str
    analysis: str
    title: str
    quantity: str
    method: str
    stands_for: tuple[str, ...]
    tail: Literal["upper", "lower"] = "upper"
    scope: str | None = None
    question: Any = field(default=None, repr=False)
    scan: ScanPoint | None = None

    @property
    def sign(self) -> float:
        """What makes the anomalous values the high ones."""
        return {"upper": 1.0, "lower": -1.0}[self.tail]


class Statistic(ABC):
    """All that does not depend on the sky is worked out when it is made.

    Attributes
    ----------
    descriptions : tuple of Description
        One for each number that `measure` gives.
    fixed_by : Instrument or None
        Set it if this instrument, the request and the seed fix all that the statistic does,
        whatever the map. Maps that are seen alike then share their null skies' values.
    """

    descriptions: tuple[Description, ...]
    fixed_by: Instrument | None = None

    @abstractmethod
    def measure(self, sky: SkyView) -> Real:
        """A value for each description.

        Parameters
        ----------
        sky : SkyView
            The map or a simulation. It must be all that the values know of the data.
        """

    def measure_block(self, skies: Sequence[SkyView]) -> Real:
        """`measure` of each sky, as [sky, description]. Override it only to share work among them.

        They share their solves in any case. A sky's values must be the same in any block.

        Parameters
        ----------
        skies : sequence of SkyView
            The map alone, or a few simulations.
        """
        return np.array([self.measure(sky) for sky in skies])

    def of_the_map(self, sky: SkyView) -> SkyView:
        """The map as it is measured. Override it to take off a known part that null skies lack.

        Parameters
        ----------
        sky : SkyView
            The map, and never a simulation.
        """
        return sky

    def reduce_block(self, skies: Sequence[SkyView]) -> Real:
        """[sky, number]: all that `values_among` needs of each sky.

        The pair serves for a user's own simulations. Override both if there is a mean field.

        Parameters
        ----------
        skies : sequence of SkyView
            The map alone, or a few simulations.
        """
        return self.measure_block(skies)

    def values_among(self, reduced: Real, mean_of_others: Callable[[Real], Real]) -> Real:
        """[sky, description], with any mean field taken from the skies themselves.

        Parameters
        ----------
        reduced : ndarray
            [sky, number], from `reduce_block`, for the map and all the simulations.
        mean_of_others : callable
            From an array [sky, ...] to each sky's mean of it over those that are independent of it.
        """
        return reduced


class Axis(NamedTuple):
    """The amplitudes or the sizes of planted signals.

    Attributes
    ----------
    name : str
        Its label in figures.
    default : ndarray
        The values that are planted unless the user gives others.
    """

    name: str
    default: Real


class Signal(NamedTuple):
    """One planted signal.

    Attributes
    ----------
    pixels : ndarray
        Its map in µK, at unit amplitude.
    size : float
        As on the statistic's axis of sizes.
    truth : ndarray
        What else `InjectableStatistic.places` needs to know of it.
    """

    pixels: Real
    size: float
    truth: Real


class InjectableStatistic(Statistic):
    """A statistic that can plant its own signal. Its first description is the one that detects.

    Attributes
    ----------
    instrument : Instrument
        That of its signals' maps.
    amplitudes, sizes : Axis
        The grid on which the detected fraction is measured.
    """

    instrument: Instrument
    amplitudes: Axis
    sizes: Axis

    @abstractmethod
    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        """A signal of unit amplitude, at a random place.

        Parameters
        ----------
        cmb : ndarray
            The coefficients of the sky that it is planted in, in µK and through the beam.
        size : float
            As on the axis of sizes.
        rng : numpy.random.Generator
            The source of all its random numbers.
        """

    @abstractmethod
    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        """An amplitude and a size, at which intervals should have their stated coverage.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of all its random numbers.
        """

    @abstractmethod
    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        """For each parameter, the posterior probability that it lies below the planted truth.

        Parameters
        ----------
        sky : SkyView
            With the signal in it.
        signal : Signal
            What was planted.
        amplitude : float
            As on the axis of amplitudes.
        """
