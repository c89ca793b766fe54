"""The counter-based Gaussian numbers, against published answers and a slow calculation."""

import numpy as np
import pytest
from scipy import stats

from pycore.anomalies.skies.normals import Normals
from pycore_kernels import normals as kernels

LEVELS = range(kernels.HIGHEST_LEVEL + 1)
# Key, counter and result, from the known answers that come with Random123.
KNOWN_ANSWERS = [
    ([0, 0], [0, 0, 0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 2, [0xFFFFFFFF] * 4, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0xA4093822, 0x299F31D0],
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def slow_pair(radius_word, angle_word):
    uniform = ((radius_word >> 1) * 256 + angle_word % 256 + 0.5) / 2**39
    signed = angle_word // 256 - 2**24 * (angle_word >= 2**31)
    angle = np.pi * ((signed + 0.5) / 2**24 + radius_word % 2)
    return np.sqrt(-2 * np.log(uniform)) * np.array([np.cos(angle), np.sin(angle)])


def slow_row(key, part, row, groups):
    counters = [[index, part, row % 2**32, row >> 32] for index in range(8 * groups)]
    words = np.array([kernels.philox(key, counter, 0) for counter in counters])
    pairs = np.array([slow_pair(*pair) for pair in words.reshape(-1, 2).tolist()])
    return pairs.reshape(groups, 16, 2).transpose(0, 2, 1).ravel()


@pytest.mark.parametrize("level", LEVELS)
def test_philox_gives_the_published_answers(level):
    for key, counter, expected in KNOWN_ANSWERS:
        assert kernels.philox(key, counter, level) == expected


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("adds", [False, True])
def test_rows_match_a_slow_calculation(level, adds):
    key = [0xDEADBEEF, 7]
    first_row = 2**32 - 1
    scales = np.linspace(1, 2, 801, dtype=np.float32)
    scales[200:600] = 0
    values = np.ones((2, scales.size), np.float32)
    kernels.draw(key, 3, first_row, scales, values, adds, level, 1)

    for index, row in enumerate(values):
        expected = scales * slow_row(key, 3, first_row + index, 26)[: scales.size] + adds
        np.testing.assert_allclose(row, expected, atol=5e-6)


@pytest.mark.parametrize("level", LEVELS)
def test_the_tails_are_right_past_seven_sigma(level):
    for radius_word in [0, 1, *(3 << shift for shift in range(31))]:
        for angle_word in [0, 255, 0x7FFFFF00, 0x80000000, 0xC1234567]:
            pair = kernels.box_muller(radius_word, angle_word, level)
            np.testing.assert_allclose(pair, slow_pair(radius_word, angle_word), atol=3e-6)
    assert kernels.box_muller(0, 0, level)[0] > 7.4
    assert np.hypot(*kernels.box_muller(2**32 - 1, 255, level)) < 1e-3


def drawn(seed=1, purpose="test", part=0):
    values = np.empty((64, 4096), np.float32)
    Normals(seed, purpose, part).fill(values, 0, np.ones(4096, np.float32))
    return values.astype(float)


def test_the_numbers_are_gaussian_and_independent():
    values = drawn()
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-4

    neighbours = [np.roll(values, shift, axis=1) for shift in (1, 2, 16, 32, 256)]
    others = [np.roll(values, 1, axis=0), drawn(seed=2), drawn(purpose="other"), drawn(part=1)]
    for other in neighbours + others:
        for power in (1, 2):
            correlation = np.corrcoef(values.ravel() ** power, other.ravel() ** power)[0, 1]
            assert abs(correlation) < 4.5 / np.sqrt(values.size)


def test_threads_change_nothing():
    scales = np.ones(30_000, np.float32)
    values = np.empty((2, 5, scales.size), np.float32)
    for threads in (1, 2):
        kernels.draw([1, 2], 0, 0, scales, values[threads - 1], False, 0, threads)
    np.testing.assert_array_equal(*values)
