from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from pycore import InputError
from pycore.sources import bubble, texture
from pycore.sources.model import amplitude
from pycore.sources.model.templates import template_windows
from tests import reference


@pytest.mark.parametrize("size", [2.0, 17.0, 50.0])
def test_windows_equal_the_published_equations(size):
    ours = [
        *template_windows(bubble(edge=True), [size], 300)[0],
        template_windows(texture(), [size], 300)[0, 0],
    ]
    profiles = reference.bubble_profile, reference.edge_profile, reference.texture_profile
    for window, profile in zip(ours, profiles, strict=True):
        np.testing.assert_allclose(
            window, reference.window(profile, size, 300), atol=1e-5 * window[0]
        )


def test_size_priors_are_normalised_as_published():
    assert np.exp(bubble().ln_size_density(np.array(30.0))) == pytest.approx(
        np.radians(0.5) / np.cos(np.radians(2))
    )
    assert np.exp(texture().ln_size_density(np.array(5.0))) == pytest.approx(
        2 / 125 / (1 / 4 - 1 / 2500)
    )


@given(significance=st.floats(-40, 40), ln_root=st.floats(-12, 4), shared=st.booleans())
def test_amplitude_integral_equals_brute_force(significance, ln_root, shared):
    model = texture() if shared else bubble()
    root = 1e4 * np.exp(ln_root)
    magnitudes, weights = reference.gauss(*model.amplitude_range, 600)
    exponents = [
        sign * magnitudes * significance * root - (magnitudes * root) ** 2 / 2 for sign in (-1, 1)
    ]
    expected = logsumexp(exponents, b=weights / weights.sum() / 2)
    value = amplitude.ln_mean_ratio(model, np.array([significance * root]), np.array([[root**2]]))
    assert value == pytest.approx(expected, abs=1e-4)


@given(
    true=st.tuples(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5)),
    roots=st.tuples(st.floats(0.1, 20), st.floats(0.1, 40)),
    correlation=st.floats(-0.8, 0.8),
)
def test_edge_integral_and_peak_equal_brute_force(true, roots, correlation):
    information = 1e8 * np.outer(roots, roots) * [[1, correlation], [correlation, 1]]
    q = information @ true * 1e-4
    axis, weights = reference.gauss(-1e-4, 1e-4, 500)
    exponents = amplitude.ln_ratio(np.stack(np.meshgrid(axis, axis), axis=-1), q, information)
    expected = logsumexp(exponents, b=np.outer(weights, weights) / 4e-8)
    assert amplitude.ln_mean_ratio(bubble(edge=True), q, information) == pytest.approx(
        expected, abs=0.01
    )
    peak = amplitude.best_amplitudes(bubble(edge=True), q, information)
    assert amplitude.ln_ratio(peak, q, information) >= exponents.max() - 1e-9


@pytest.mark.parametrize(
    ("best", "mean"), [(5e-5, 5e-5), (1e-4, 1e-4 - 1e-5 * np.sqrt(2 / np.pi)), (3e-4, 3e-4)]
)
def test_amplitude_draws_follow_the_posterior_unless_far_outside_the_prior(best, mean):
    draws = amplitude.draw_amplitudes(
        bubble(), np.full((4096, 1), best * 1e10), np.full((4096, 1, 1), 1e10)
    )
    assert draws.mean() == pytest.approx(mean, abs=5e-7)


@pytest.mark.parametrize(
    "change",
    [
        {"size_range_deg": (5, 2)},
        {"amplitude_range": (-1, 1)},
        {"name": "../x"},
        {"thresholds": {}},
    ],
)
def test_bad_models_are_refused(change):
    with pytest.raises(InputError):
        replace(bubble(), **change)
