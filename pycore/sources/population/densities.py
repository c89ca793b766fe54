"""Posteriors of the expected number N̄, and of a shared amplitude ε, as tables."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from pycore.arrays import Real

# The data bound a parameter on one side if its posterior at that end of the prior is under this
# fraction of its peak.
BOUNDED_FRACTION = 0.05
# The shortest 68% interval is sought among so many, by the probability that lies below them.
TRIAL_INTERVALS = 321


class Bounded(NamedTuple):
    """On which sides the data bound a parameter. On the others only its prior does."""

    below: bool
    above: bool


def trapezoid_weights(points: Real) -> Real:
    """The trapezoid rule's weights on rising points. They sum to 1."""
    return np.convolve(np.diff(points), [0.5, 0.5]) / np.ptp(points)


def quantiles(points: Real, density: Real, probabilities: Real) -> Real:
    """The values below which these probabilities lie. The density may have any normalisation."""
    cumulative = cumulative_trapezoid(density, points, initial=0)
    return np.interp(probabilities, cumulative / cumulative[-1], points)


def upper_limit(points: Real, density: Real) -> float:
    """The value below which 95% of the probability lies."""
    return float(quantiles(points, density, np.array(0.95)))


def shortest_interval(points: Real, density: Real) -> tuple[float, float]:
    """The ends of the shortest interval that holds 68% of the probability."""
    below = np.linspace(0, 0.32, TRIAL_INTERVALS)
    lows = quantiles(points, density, below)
    highs = quantiles(points, density, below + 0.68)
    shortest = np.argmin(highs - lows)
    return float(lows[shortest]), float(highs[shortest])


def bounded_sides(density: Real) -> Bounded:
    """For a posterior that is tabulated from one end of its prior to the other."""
    low = BOUNDED_FRACTION * density.max()
    return Bounded(below=bool(density[0] < low), above=bool(density[-1] < low))


def over_numbers(density: Real, amplitudes: Real | None) -> Real:
    """The posterior of N̄ alone, from that on [N̄, ε], or on N̄ if there are no `amplitudes`."""
    return density if amplitudes is None else np.asarray(np.trapezoid(density, amplitudes))


def over_amplitudes(density: Real, numbers: Real) -> Real:
    """The posterior of ε alone, from that on [N̄, ε]."""
    return np.asarray(np.trapezoid(density, numbers, axis=0))


def measured_interval(
    numbers: Real, amplitudes: Real | None, density: Real
) -> tuple[float, float] | None:
    """The central 95% of ε, from the posterior on [N̄, ε].

    It is None if there are no `amplitudes`, or if an end of their prior would set it.
    """
    if amplitudes is None:
        return None
    marginal = over_amplitudes(density, numbers)
    if not all(bounded_sides(marginal)):
        return None
    low, high = quantiles(amplitudes, marginal, np.array([0.025, 0.975]))
    return float(low), float(high)
