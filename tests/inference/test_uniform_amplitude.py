import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import softmax

from pycore.inference.amplitude import draw_amplitude, ln_mean_ratio
from pycore.inference.upper_limit import upper_limit95


@pytest.mark.parametrize("limits", [(0, 1), (0.4, 1.5)])
@pytest.mark.parametrize(
    ("q", "information"),
    [(0, 0), (1e-4, 1e-8), (3, 4), (-40, 90), (300, 400), (90, 20), (-400, 60)],
)
def test_integral_and_draws_match_quadrature(q, information, limits):
    peak = max(a * q - a**2 * information / 2 for a in np.linspace(*limits, 1001))

    def area(end):
        return quad(lambda a: np.exp(a * q - a**2 * information / 2 - peak), limits[0], end)[0]

    arrays = np.full(3, float(q)), np.full(3, float(information))
    exact = peak + np.log(area(limits[1]) / np.ptp(limits))
    np.testing.assert_allclose(ln_mean_ratio(*arrays, limits), exact, atol=1e-6)

    uniforms = np.array([0.1, 0.5, 0.9])
    places = [area(a) / area(limits[1]) for a in draw_amplitude(*arrays, limits, uniforms)]
    np.testing.assert_allclose(np.sort(places), uniforms, atol=1e-4)


@pytest.mark.parametrize(("peak", "width"), [(0.5, 1e4), (-0.3, 0.2), (0.6, 0.05), (3.0, 0.1)])
def test_upper_limit_matches_a_grid_and_has_an_honest_error(peak, width):
    rng = np.random.default_rng(0)
    limits = (1e-10, 1e-9)
    low, high = limits

    def samples():
        information = (high * width * rng.uniform(0.5, 2, 300)) ** -2
        q = high * (peak + 0.1 * rng.standard_normal(300)) * information
        return q, information, rng.exponential(size=300)

    q, information, weights = samples()
    edges = np.linspace(low, high, 20_001)
    middles = (edges[1:] + edges[:-1]) / 2
    conditionals = softmax(np.outer(q, middles) - np.outer(information, middles**2) / 2, axis=1)
    density = weights @ conditionals / weights.sum()
    exact = np.interp(0.95, np.append(0, np.cumsum(density)), edges)
    found = upper_limit95(q, information, weights, limits)
    assert found.value == pytest.approx(exact, rel=1e-5, abs=0)

    values, errors = np.array([upper_limit95(*samples(), limits) for _ in range(60)]).T
    assert values.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.3, abs=1e-8 * high)
