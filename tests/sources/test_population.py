from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy.integrate import dblquad, quad

from pycore.sources.population.from_candidates import infer_population


def test_no_candidates_gives_the_poisson_limit():
    result = infer_population([], [], f_sky=0.8, expected_number_max=100)
    assert result.expected_number_upper95 == pytest.approx(-np.log(0.05) / 0.8, rel=1e-4)
    assert result.ln_bayes_factor == pytest.approx(-np.log(80), abs=1e-4)


def test_equals_equation_31_term_by_term():
    ratios = [0.3, 2.0, 0.01, 40.0]
    f_sky = 0.7

    def likelihood(number):
        orderings = [factorial(n) * sum(map(np.prod, combinations(ratios, n))) for n in range(5)]
        terms = [(f_sky * number) ** n / factorial(n) * orderings[n] for n in range(5)]
        return np.exp(-f_sky * number) * sum(terms)

    result = infer_population(np.log(ratios), [0] * 4, f_sky=f_sky)
    total, _ = quad(likelihood, 0, 10)
    assert result.ln_bayes_factor == pytest.approx(np.log(total / 10), abs=1e-5)
    below_limit, _ = quad(likelihood, 0, result.expected_number_upper95)
    assert below_limit / total == pytest.approx(0.95, abs=1e-5)
    low, high = result.expected_number_interval68
    assert quad(likelihood, low, high)[0] / total == pytest.approx(0.68, abs=1e-4)
    assert likelihood(low) == pytest.approx(likelihood(high), rel=0.01)


def test_the_bubbles_of_feeney_et_al_2013():
    ln_ratios = [-8.82, -7.79, -5.80, -7.17, -9.33, -5.96, -7.39, -9.46, -7.04, -5.67, -6.66]
    result = infer_population(ln_ratios, [0.3] * 11, f_sky=0.783)
    assert result.expected_number_upper95 == pytest.approx(3.9, abs=0.05)


def test_shared_amplitude_is_integrated_jointly():
    amplitudes = np.linspace(1, 3, 601)
    curves = [lambda a: 6 - 20 * (a - 1.8) ** 2, lambda a: 1 - 3 * (a - 2.5) ** 2]

    def likelihood(a, number):
        return np.exp(-number) * np.prod([1 + number * np.exp(curve(a)) for curve in curves])

    ln_ratios = [curve(amplitudes) for curve in curves]
    result = infer_population(ln_ratios, [0, 0], f_sky=1, amplitudes=amplitudes)
    total, _ = dblquad(likelihood, 0, 10, 1, 3)
    assert result.ln_bayes_factor == pytest.approx(np.log(total / 20), abs=1e-4)
    within_interval, _ = dblquad(likelihood, 0, 10, *result.amplitude_interval95)
    assert within_interval / total == pytest.approx(0.95, abs=1e-4)
    number_density = np.trapezoid(result.density, amplitudes)
    assert np.trapezoid(number_density, result.expected_numbers) == pytest.approx(1)


def test_error_follows_finite_differences_and_nothing_overflows():
    def result(shift):
        return infer_population([2000.0, -1 + shift], [0, 0.2], f_sky=0.8)

    slope = (result(1e-4).ln_bayes_factor - result(-1e-4).ln_bayes_factor) / 2e-4
    assert result(0).ln_bayes_factor_error == pytest.approx(0.2 * slope, rel=1e-5)
