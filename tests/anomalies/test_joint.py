"""The joint p-values, the correlations and the count, on made-up values."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from pycore.anomalies import joint
from pycore.anomalies.results import MOST_KEPT_SKIES
from pycore.contract import Description, ScanPoint

TAILS = {"s_half": "lower", "parity": "lower", "alignment": "upper"}
CUTS = (5, 10, 20)


def described(name, tail, scan=None):
    return Description(name, "anomalies", name, name, "", (), tail, scan=scan)


STATISTICS = [described(*each) for each in TAILS.items()]
POINTS = [
    described(f"parity_scan_{cut}", "lower", ScanPoint("parity_scan", "parity", "lmax", cut))
    for cut in CUTS
]


def correlated(skies):
    rng = np.random.default_rng(0)
    return np.exp(rng.standard_normal((skies, 6)) + rng.standard_normal((skies, 1))).astype("f4")


def columns(descriptions, pool, place=0):
    return joint.Columns(descriptions, pool[place].astype(float), np.delete(pool, place, axis=0))


def test_every_p_value_takes_each_step_once_as_each_sky_takes_the_maps_place():
    pool = correlated(40)
    found = []
    for place in range(len(pool)):
        fixed = columns(STATISTICS, pool[:, :3], place)
        anomalies, together = joint.rank_statistics(fixed, 0)
        scans, with_scans = joint.rank_scans(fixed, columns(POINTS, pool[:, 3:], place), {}, 0)
        each = [*(one.p for one in anomalies.values()), scans["parity_scan"].p]
        found.append([p.value for p in (*each, together, with_scans)])

    for p_values in np.transpose(found):
        np.testing.assert_allclose(np.sort(p_values), np.arange(1, 41) / 40)


def test_p_values_rest_on_all_skies_though_only_the_first_are_kept():
    pool = correlated(MOST_KEPT_SKIES + 5001)
    anomalies, _ = joint.rank_statistics(columns(STATISTICS[:1], pool[:, :1]), 0)
    assert anomalies["s_half"].p.exceeding == np.sum(pool[1:, 0] <= pool[0, 0])
    assert anomalies["s_half"].null_values.nbytes == 4 * MOST_KEPT_SKIES


def test_scans_of_fewer_skies_are_joined_with_those_skies():
    pool = correlated(200)
    points = columns(POINTS, pool[:50, 3:])
    _, of_all = joint.rank_scans(columns(STATISTICS, pool[:, :3]), points, {}, 0)
    _, of_first = joint.rank_scans(columns(STATISTICS, pool[:50, :3]), points, {}, 0)
    assert of_all == of_first


def test_correlations_are_spearmans_with_ties_and_zero_for_a_constant():
    values = correlated(300)
    values[:, 1] = values[:, 1].round()
    values[:, -1] = 2.0
    found = joint.rank_correlations(values)
    np.testing.assert_allclose(found[:-1, :-1], spearmanr(values[:, :-1]).statistic)
    assert found[-1].tolist() == [0, 0, 0, 0, 0, 1]


def test_count_is_of_skies_that_beat_the_map_in_every_tail():
    pool = correlated(500)[:, :3]
    pool[0] = 2.0, 3.0, 0.5
    fixed = columns(STATISTICS, pool)
    expected = sum(a <= 2 and b <= 3 and c >= 0.5 for a, b, c in pool[1:])

    beaten = joint.count_beating(fixed, None)
    assert beaten.statistics == tuple(TAILS)
    assert beaten.sky_count == expected > 0
    assert beaten.fraction == pytest.approx(expected / 499)
    assert joint.count_beating(fixed, ["parity", "parity", "c180"]) is None
