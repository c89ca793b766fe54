"""Posteriors of the expected number, and of a shared amplitude, as tables."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from pycore.arrays import Real

# The data bound a parameter on one side if its posterior at that end of the prior is under this share of its peak.
BOUNDED_SHARE = 0.05


def trapezoid_weights(points: Real) -> Real:
    """They sum to 1."""
    return np.convolve(np.diff(points), [0.5, 0.5]) / np.ptp(points)


def quantiles(points: Real, density: Real, shares: Real) -> Real:
    cumulative = cumulative_trapezoid(density, points, initial=0)
    return np.interp(shares, cumulative / cumulative[-1], points)


def is_bounded(density: Real) -> tuple[bool, bool]:
    """From below, and from above."""
    return bool(density[0] < BOUNDED_SHARE * density.max()), bool(
        density[-1] < BOUNDED_SHARE * density.max()
    )


def over_numbers(density: Real, amplitudes: Real | None) -> Real:
    """The posterior of the expected number alone."""
    return density if amplitudes is None else np.asarray(np.trapezoid(density, amplitudes))


def over_amplitudes(density: Real, numbers: Real) -> Real:
    """The posterior of the amplitude alone."""
    return np.asarray(np.trapezoid(density, numbers, axis=0))


def measured_interval(numbers: Real, amplitudes: Real, density: Real) -> tuple[float, float] | None:
    """The amplitude's central 95%, or None if an end of its prior would set it. `density` is [number, amplitude]."""
    marginal = over_amplitudes(density, numbers)
    low, high = quantiles(amplitudes, marginal, np.array([0.025, 0.975]))
    return (float(low), float(high)) if all(is_bounded(marginal)) else None
