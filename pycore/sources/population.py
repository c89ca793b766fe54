"""The posterior of the population: exp(−f N̄) ∏(1 + f N̄ ρ), from Feeney et al. 2013, eq. 31."""

from collections.abc import Sequence

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit

from pycore.arrays import Real
from pycore.sources.models import SourceModel
from pycore.sources.results import Population


def magnitudes(model: SourceModel) -> Real:
    """Where ρ(ε) is tabulated."""
    return np.linspace(*model.amplitude_range, 601)


def infer_population(
    ln_ratios: Sequence[float | Real],
    errors: Sequence[float],
    *,
    f_sky: float,
    expected_number_max: float = 10.0,
    amplitudes: Real | None = None,
) -> Population:
    """Priors are uniform. If `amplitudes` is given, evenly spaced, each ln ρ is an array over them."""
    # Denser towards zero, where the posterior lies however wide the prior is.
    numbers = expected_number_max * np.linspace(0, 1, 2001) ** 2
    with np.errstate(divide="ignore"):
        ln_rate = np.log(f_sky * numbers)[:, None]
    amplitude_weights = np.ones(1) if amplitudes is None else _trapezoid_weights(amplitudes)
    prior = np.outer(_trapezoid_weights(numbers), amplitude_weights)

    ln_likelihood = np.zeros(prior.shape) - f_sky * numbers[:, None]
    for ln_ratio in ln_ratios:
        ln_likelihood += np.logaddexp(0.0, ln_rate + ln_ratio)
    likelihood = np.exp(ln_likelihood - ln_likelihood.max())
    mean_likelihood = np.sum(prior * likelihood)
    density = likelihood / (mean_likelihood * expected_number_max)
    probabilities = [
        float(np.sum(prior * likelihood * expit(ln_rate + ln_ratio)) / mean_likelihood) for ln_ratio in ln_ratios
    ]

    number_density = density @ amplitude_weights
    starts = np.linspace(0, 0.32, 321)
    lows, highs = _quantiles(numbers, number_density, starts), _quantiles(numbers, number_density, starts + 0.68)
    shortest = np.argmin(highs - lows)
    amplitude_interval = None
    if amplitudes is not None:
        low, high = _quantiles(amplitudes, _trapezoid_weights(numbers) @ density, np.array([0.025, 0.975]))
        amplitude_interval = float(low), float(high)
    return Population(
        expected_number_upper95=float(_quantiles(numbers, number_density, np.array(0.95))),
        expected_number_interval68=(float(lows[shortest]), float(highs[shortest])),
        ln_bayes_factor=float(np.log(mean_likelihood) + ln_likelihood.max()),
        # The derivative of ln B by a candidate's ln ρ is the probability that it is a source.
        ln_bayes_factor_error=float(np.linalg.norm(np.multiply(probabilities, errors))),
        amplitude_interval95=amplitude_interval,
        probabilities=tuple(probabilities),
        expected_numbers=numbers,
        amplitudes=amplitudes,
        density=number_density if amplitudes is None else density / np.ptp(amplitudes),
    )


def _trapezoid_weights(points: Real) -> Real:
    """They sum to 1."""
    return np.convolve(np.diff(points), [0.5, 0.5]) / np.ptp(points)


def _quantiles(points: Real, density: Real, shares: Real) -> Real:
    cumulative = cumulative_trapezoid(density, points, initial=0)
    return np.interp(shares, cumulative / cumulative[-1], points)
