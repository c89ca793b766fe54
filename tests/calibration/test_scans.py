"""One statistic at many cuts: its p-values, and its place in the output."""

import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import pycore
from pycore import analyses
from pycore.calibration import CalibrationSettings, calibrate
from pycore.contract import Calibration, Description, ScanPoint, Statistic
from pycore.significance.p_values import joint_p_value, scanned
from pycore.significance.ranking import rank_map, require_distinct
from tests.skies import make_sky


def walks(rng, skies, cuts):
    """[sky, cut]: running sums, each of unit variance."""
    return np.cumsum(rng.standard_normal((skies, cuts)), axis=1) / np.sqrt(np.arange(1, cuts + 1))


def points(cuts, tail="upper"):
    single = Description("", "dipole", "a point", "S", "A running sum.", (), tail)
    return [
        replace(single, name=f"sum_{cut}", scan=ScanPoint("sum", "a sum to any n", "n", cut))
        for cut in cuts
    ]


@given(st.integers(0, 1000), st.integers(6, 15), st.integers(1, 12))
def test_each_sky_in_turn_as_the_map_gives_every_step_once(seed, half, cuts):
    skies = 2 * half  # so that no sky lies on a quantile, where excesses tie
    pool = walks(np.random.default_rng(seed), skies, cuts)
    found = [scanned(pool[sky], np.delete(pool, sky, axis=0)) for sky in range(skies)]
    p_values = np.array([each.p.value for each in found])
    np.testing.assert_allclose(np.sort(p_values), np.arange(1, skies + 1) / skies)

    local = (pool[None] >= pool[:, None]).mean(axis=1)
    least = local.min(axis=1)
    assert np.all(np.diff(least[np.argsort(p_values)]) >= 0)
    first = found[0]
    np.testing.assert_allclose([each.value for each in first.local], local[0])
    np.testing.assert_allclose(first.least_p_values, least)
    assert local[0, first.best] == least[0]
    np.testing.assert_array_equal(np.argsort(-first.scores), np.argsort(p_values))


def test_a_far_sky_gets_the_least_p_value_though_many_top_some_cut():
    nulls = np.random.default_rng(0).standard_normal((99, 200))
    found = scanned(30.0 * (np.arange(200) == 17), nulls)
    assert np.mean(found.least_p_values == 0.01) > 0.5
    assert (found.p.value, found.best) == (0.01, 17)
    assert found.p.interval95 == pytest.approx((0, 1 - 0.025 ** (1 / 99)))


def test_a_standardised_scan_ranks_the_skies_by_their_highest_value():
    pool = walks(np.random.default_rng(2), 30, 40)
    highest = pool.max(axis=1)
    for sky, values in enumerate(pool):
        found = scanned(values, np.delete(pool, sky, axis=0), is_standardised=True)
        assert found.p.value == pytest.approx(np.mean(highest >= highest[sky]))
        assert values[found.best] == found.scores[0] == highest[sky]


def test_a_scan_with_no_information_gives_1():
    assert scanned(np.zeros(5), np.zeros((20, 5))).p.value == 1


def test_a_scan_counts_once_in_the_joint_p_value():
    rng = np.random.default_rng(0)
    nulls = rng.standard_normal((4000, 101))
    values = np.r_[2.054, np.zeros(100)]  # p = 0.02
    single = Description("single", "dipole", "one test", "S", "", ())
    ranking = rank_map([single, *points(range(100))], values, nulls)
    assert list(ranking.statistics) == ["single"]
    assert ranking.joint.value == pytest.approx(1 - 0.98**2, abs=0.012)
    assert joint_p_value(values, nulls).value > 0.7


def test_neither_the_order_of_the_points_nor_their_tail_matters():
    pool = walks(np.random.default_rng(1), 60, 8)
    upper = rank_map(points(range(8)), pool[0], pool[1:])
    lower = rank_map(points(range(8)[::-1], "lower"), -pool[0, ::-1], -pool[1:, ::-1])
    assert lower.scans["sum"].local == upper.scans["sum"].local
    assert lower.scans["sum"].point == upper.scans["sum"].point
    assert lower.joint.value == upper.joint.value == upper.scans["sum"].p.value


def test_two_points_at_one_cut_are_refused():
    with pytest.raises(ValueError, match="two points"):
        require_distinct(points([1, 2, 1]))


class RunningSum(Statistic):
    def __init__(self, observation):
        self.pixels = np.flatnonzero(observation.mask)[::7][:60]
        single = Description("first", "dipole", "a hot pixel", "T", "", ())
        self.descriptions = (single, *points(range(1, 61)))

    def measure(self, sky):
        values = sky.pixels[self.pixels]
        return np.r_[values[0], np.cumsum(values)]


def test_a_scan_has_its_own_place_in_the_output(monkeypatch, tmp_path):
    part = Calibration(statistics=lambda observation, request, seed: [RunningSum(observation)])
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)
    sky = make_sky(8)
    result = calibrate(sky, CalibrationSettings(skies=99), dipole=True)
    scan = result.scans["sum"]
    assert scan.local[0] == result.statistics["first"].p
    assert len(str(result).splitlines()) <= 8

    pycore.write_results(tmp_path, sky, calibration=result)
    summary = json.loads((tmp_path / "summary.json").read_text())
    written = summary["calibration"]["scans"]["sum"]
    assert list(summary["calibration"]["statistics"]) == ["first"]
    assert written["p_value"] == scan.p.value
    assert written["local"]["p_value"] == min(written["local_p_values"])
    assert written["local_p_values"][written["best_cut"] - 1] == written["local"]["p_value"]
    assert Table.read(tmp_path / "calibration.ecsv").colnames == ["first", "sum_least_p"]
    table = Table.read(tmp_path / "calibration_scans.ecsv")
    assert table["local_p_value"].tolist() == written["local_p_values"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "calibration_dipole_scan.png" in page
    assert "the tests at a fixed n too" in page
    assert f"stands out most at n = {written['best_cut']}" in page
    assert str(pycore.open_run(tmp_path).calibration) == str(result)
