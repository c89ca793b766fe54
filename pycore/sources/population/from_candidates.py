"""The population from its candidates alone: exp(−f N̄) ∏(1 + f N̄ ρ), from Feeney et al. 2013, eq. 31."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from pycore.arrays import Real
from pycore.sources.model.models import SourceModel
from pycore.sources.population.densities import measured_interval, quantiles, trapezoid_weights
from pycore.sources.results import Census, Population

LISTED = "A list of candidates gives no verdict on the population, since the rest of the sky is not searched."


def magnitudes(model: SourceModel) -> Real:
    """Where ρ(ε) is tabulated."""
    return np.linspace(*model.amplitude_range, 601)


def expected_numbers(largest: float) -> Real:
    """Where the posterior is tabulated. They are denser towards zero, where it may lie however wide the prior is."""
    return largest * np.linspace(0, 1, 2001) ** 2


def infer_population(
    ln_ratios: Sequence[float | Real],
    errors: Sequence[float],
    *,
    f_sky: float,
    expected_number_max: float = 10.0,
    amplitudes: Real | None = None,
) -> Population:
    """Priors are uniform. If `amplitudes` is given, evenly spaced, each ln ρ is an array over them."""
    numbers = expected_numbers(expected_number_max)
    with np.errstate(divide="ignore"):
        ln_rate = np.log(f_sky * numbers)[:, None]
    amplitude_weights = np.ones(1) if amplitudes is None else trapezoid_weights(amplitudes)
    prior = np.outer(trapezoid_weights(numbers), amplitude_weights)

    ln_likelihood = np.zeros(prior.shape) - f_sky * numbers[:, None]
    for ln_ratio in ln_ratios:
        ln_likelihood += np.logaddexp(0.0, ln_rate + ln_ratio)
    likelihood = np.exp(ln_likelihood - ln_likelihood.max())
    mean_likelihood = np.sum(prior * likelihood)
    density = likelihood / (mean_likelihood * expected_number_max)
    probabilities = [
        float(np.sum(prior * likelihood * expit(ln_rate + ln_ratio)) / mean_likelihood)
        for ln_ratio in ln_ratios
    ]

    number_density = density @ amplitude_weights
    starts = np.linspace(0, 0.32, 321)
    lows, highs = (
        quantiles(numbers, number_density, starts),
        quantiles(numbers, number_density, starts + 0.68),
    )
    shortest = np.argmin(highs - lows)
    ln_bayes_factor = float(np.log(mean_likelihood) + ln_likelihood.max())
    # The derivative of ln B by a candidate's ln ρ is the probability that it is a source.
    error = float(np.linalg.norm(np.multiply(probabilities, errors)))
    return Population(
        ln_bayes_factor=ln_bayes_factor,
        ln_bayes_factor_error=error,
        amplitude_interval95=None
        if amplitudes is None
        else measured_interval(numbers, amplitudes, density),
        probabilities=tuple(probabilities),
        expected_numbers=numbers,
        amplitudes=amplitudes,
        density=number_density if amplitudes is None else density / np.ptp(amplitudes),
        expected_number_upper95=float(quantiles(numbers, number_density, np.array(0.95))),
        expected_number_interval68=(float(lows[shortest]), float(highs[shortest])),
        paper_ln_bayes_factor=ln_bayes_factor,
        paper_ln_bayes_factor_error=error,
        paper_density=number_density,
        no_verdict_reason=LISTED,
    )


def with_census(paper: Population, census: Census | str) -> Population:
    """A blind search's population. A sentence in place of the census says why there is none."""
    if isinstance(census, str):
        return replace(
            paper, ln_bayes_factor=None, ln_bayes_factor_error=None, no_verdict_reason=census
        )
    numbers, amplitudes = census.expected_numbers, paper.amplitudes
    return replace(
        paper,
        ln_bayes_factor=census.ln_bayes_factor,
        ln_bayes_factor_error=census.ln_bayes_factor_error,
        amplitude_interval95=None
        if amplitudes is None
        else measured_interval(numbers, amplitudes, census.density),
        probabilities=census.probabilities,
        density=census.density,
        no_verdict_reason=None,
        total_number_upper95=None if census.stacked else census.upper95,
        total_number_upper95_error=None if census.stacked else census.upper95_error,
        stacked=census.stacked,
    )
