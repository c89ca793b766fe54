"""The population from its candidates alone (Feeney et al. 2013, eq. 31).

For the expected number N̄ and the candidates' evidence ratios ρ, that equation sums to the
likelihood ratio exp(−f_sky N̄) ∏(1 + f_sky N̄ ρ).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from pycore.arrays import Real
from pycore.sources.model.models import SourceModel
from pycore.sources.population.densities import (
    measured_interval,
    shortest_interval,
    trapezoid_weights,
    upper_limit,
)
from pycore.sources.results import Census, Population

# The sizes of the posterior's table.
MAGNITUDE_POINTS = 601
NUMBER_POINTS = 2001
LISTED = (
    "A list of candidates gives no verdict on the population, since the rest of the sky is not "
    "searched."
)


def magnitudes(model: SourceModel) -> Real:
    """The values of a shared amplitude ε, in ΔT/T, at which ρ(ε) is tabulated."""
    return np.linspace(*model.amplitude_range, MAGNITUDE_POINTS)


def expected_numbers(largest: float) -> Real:
    """The values of N̄ at which its posterior is tabulated.

    They are denser towards zero, where it may lie however wide the prior is.
    """
    return largest * np.linspace(0, 1, NUMBER_POINTS) ** 2


def infer_population(
    ln_ratios: Sequence[float | Real],
    errors: Sequence[float],
    *,
    f_sky: float,
    expected_number_max: float = 10.0,
    amplitudes: Real | None = None,
) -> Population:
    """The posterior of Feeney et al. 2013, eq. 31, under uniform priors. It carries no verdict.

    Parameters
    ----------
    ln_ratios : sequence
        Each candidate's ln ρ: a number, or an array over `amplitudes`.
    errors : sequence of float
        Their errors.
    f_sky : float
        The fraction of the sky that the mask keeps.
    expected_number_max : float
        The end of the prior on N̄.
    amplitudes : ndarray, optional
        Evenly spaced values of a shared amplitude ε, which span its prior.
    """
    numbers = expected_numbers(expected_number_max)
    amplitude_weights = np.ones(1) if amplitudes is None else trapezoid_weights(amplitudes)
    prior = np.outer(trapezoid_weights(numbers), amplitude_weights)

    unmasked_numbers = f_sky * numbers[:, None]
    with np.errstate(divide="ignore"):
        ln_numbers = np.log(unmasked_numbers)
    ln_likelihood = np.zeros(prior.shape) - unmasked_numbers
    for ln_ratio in ln_ratios:
        ln_likelihood += np.logaddexp(0.0, ln_numbers + ln_ratio)
    ln_peak = ln_likelihood.max()
    likelihood = np.exp(ln_likelihood - ln_peak)
    mean_likelihood = np.sum(prior * likelihood)
    ln_bayes_factor = float(np.log(mean_likelihood) + ln_peak)

    # Given N̄, the odds that a candidate is a source are f_sky N̄ ρ.
    probabilities = tuple(
        float(np.sum(prior * likelihood * expit(ln_numbers + ln_ratio)) / mean_likelihood)
        for ln_ratio in ln_ratios
    )
    # The derivative of ln B by a candidate's ln ρ is the probability that it is a source.
    error = float(np.linalg.norm(np.multiply(probabilities, errors)))

    density = likelihood / (mean_likelihood * expected_number_max)
    number_density = density @ amplitude_weights
    return Population(
        ln_bayes_factor=ln_bayes_factor,
        ln_bayes_factor_error=error,
        amplitude_interval95=measured_interval(numbers, amplitudes, density),
        probabilities=probabilities,
        expected_numbers=numbers,
        amplitudes=amplitudes,
        density=number_density if amplitudes is None else density / np.ptp(amplitudes),
        expected_number_upper95=upper_limit(numbers, number_density),
        expected_number_interval68=shortest_interval(numbers, number_density),
        paper_ln_bayes_factor=ln_bayes_factor,
        paper_ln_bayes_factor_error=error,
        paper_density=number_density,
        no_verdict_reason=LISTED,
    )


def with_census(of_candidates: Population, census: Census | str) -> Population:
    """A blind search's population. A sentence in place of the census says why there is none."""
    if isinstance(census, str):
        return replace(
            of_candidates,
            ln_bayes_factor=None,
            ln_bayes_factor_error=None,
            no_verdict_reason=census,
        )
    interval = measured_interval(census.expected_numbers, of_candidates.amplitudes, census.density)
    return replace(
        of_candidates,
        ln_bayes_factor=census.ln_bayes_factor,
        ln_bayes_factor_error=census.ln_bayes_factor_error,
        amplitude_interval95=interval,
        probabilities=census.probabilities,
        density=census.density,
        no_verdict_reason=None,
        total_number_upper95=None if census.stacked else census.upper95,
        total_number_upper95_error=None if census.stacked else census.upper95_error,
        stacked=census.stacked,
    )
