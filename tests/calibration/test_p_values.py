import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm

from pycore.significance.p_values import detection_threshold, joint_p_value, p_value


@given(st.integers(0, 1000), st.integers(11, 30), st.integers(1, 5))
def test_each_sky_in_turn_as_the_data_gives_every_step_once(seed, skies, statistics):
    rng = np.random.default_rng(seed)
    pool = rng.standard_normal((skies, statistics)) + rng.standard_normal((skies, 1))
    steps = np.arange(1, skies + 1) / skies
    others = [np.delete(pool, index, axis=0) for index in range(skies)]
    single = [p_value(values[0], rest[:, 0]) for values, rest in zip(pool, others, strict=True)]
    joint = [joint_p_value(values, rest) for values, rest in zip(pool, others, strict=True)]
    np.testing.assert_allclose(sorted(each.value for each in single), steps)
    # A tie that is left can only raise a p-value.
    excess = np.sort([each.value for each in joint]) - steps
    assert excess.min() > -1e-12
    # Only skies that lie on one of a statistic's two quantiles can still tie.
    assert np.sum(excess > 1e-12) <= 2 * (statistics - 1)


def test_joint_p_value_allows_for_independent_looks_but_not_for_repeated_ones():
    nulls = np.random.default_rng(0).standard_normal((20_000, 4))
    value = norm.isf(0.02)
    assert joint_p_value(np.array([value, 0, 0, 0]), nulls).value == pytest.approx(
        1 - 0.98**4, abs=0.01
    )
    assert joint_p_value(np.full(4, value), nulls[:, [0] * 4]).value == pytest.approx(
        0.02, abs=0.003
    )


def test_a_sky_far_beyond_all_others_gets_the_least_p_value():
    nulls = np.random.default_rng(0).standard_normal((99, 6))
    assert joint_p_value(np.array([30, 0, 0, 0, 0, 0]), nulls).value == 0.01


def test_intervals_hold_the_true_p_values():
    rng = np.random.default_rng(0)
    value = norm.isf(0.02)
    found = [
        joint_p_value(np.array([value, 0, 0, 0]), rng.standard_normal((200, 4))) for _ in range(100)
    ]
    assert (
        np.mean([each.interval95[0] <= 1 - 0.98**4 <= each.interval95[1] for each in found]) >= 0.95
    )
    low, high = p_value(6.5, np.arange(10.0)).interval95
    assert (binom.sf(2, 10, low), binom.cdf(3, 10, high)) == pytest.approx((0.025, 0.025))


@pytest.mark.parametrize(("skies", "false_alarm"), [(19, 0.05), (200, 0.05), (99, 0.3)])
def test_threshold_is_where_the_p_value_falls_to_the_false_alarm(skies, false_alarm):
    nulls = np.random.default_rng(0).standard_normal(skies)
    threshold = detection_threshold(nulls, false_alarm)
    assert p_value(threshold + 1e-9, nulls).value <= false_alarm < p_value(threshold, nulls).value


def test_skies_that_only_repeat_their_noise_narrow_no_interval():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((100, 2))
    repeated = np.tile(noise, (10, 1))
    values = np.array([1.5, 0.0])
    of_noise = p_value(1.5, noise[:, 0]).interval95
    assert p_value(1.5, repeated[:, 0], 100).interval95 == pytest.approx(of_noise)
    joint = joint_p_value(values, repeated, 100).interval95
    assert joint == pytest.approx(joint_p_value(values, noise).interval95, abs=0.02)

    unshared = rng.standard_normal(1000) + 0.01 * repeated[:, 0]
    of_all = p_value(1.5, unshared).interval95
    assert p_value(1.5, unshared, 100).interval95 == pytest.approx(of_all, rel=0.05)
