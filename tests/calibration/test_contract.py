"""Calibration of any statistic: one that reads the map alone, with either tail."""

from dataclasses import replace

import numpy as np
import pytest

from pycore import analyses
from pycore.calibration import CalibrationSettings, calibrate
from pycore.contract import Axis, Calibration, Description, InjectableStatistic, Signal
from tests.skies import make_sky


class Contrast(InjectableStatistic):
    """The difference between two pixels, which a planted signal moves into the tail."""

    amplitudes = Axis("µK", np.array([1e-3, 1e4]))
    sizes = Axis("pixels", np.array([1.0]))

    def __init__(self, observation, tail):
        self.instrument = observation.workspace.instrument
        self.descriptions = (Description("contrast", "dipole", "a step", "µK", "", (), tail),)
        self.ends = np.flatnonzero(observation.mask)[[0, -1]]

    def measure(self, sky):
        return self.descriptions[0].sign * np.diff(sky.pixels[self.ends])

    def signal(self, cmb, size, rng):
        return Signal(np.eye(1, self.instrument.mask.size, self.ends[1])[0], size, np.empty(0))

    def draw_truth(self, rng):
        return 1.0, 1.0

    def places(self, sky, signal, amplitude):
        return {}


def calibrated(monkeypatch, tail):
    """The toy takes the place of the modulation's statistic."""
    part = Calibration(
        statistics=lambda observation, request, seed: [Contrast(observation, tail)],
        injection_limits=lambda request: ((0, 1e5), (0, 2)),
    )
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)
    settings = CalibrationSettings(skies=99, inject={"skies": 50, "coverage_skies": 1})
    return calibrate(make_sky(8), settings, dipole=True)


def test_a_negated_statistic_with_the_lower_tail_gives_the_same_answers(monkeypatch):
    upper = calibrated(monkeypatch, "upper")
    lower = calibrated(monkeypatch, "lower")
    assert lower.statistics["contrast"].value == -upper.statistics["contrast"].value
    assert lower.statistics["contrast"].p == upper.statistics["contrast"].p
    assert lower.joint == upper.joint
    for result in upper, lower:
        assert result.recoveries["contrast"].detected[0] == pytest.approx([0.05, 1], abs=0.12)


@pytest.mark.parametrize("is_fixed", [True, False])
def test_maps_that_are_seen_alike_share_the_null_values_of_a_fixed_statistic(monkeypatch, is_fixed):
    measured = []

    class Counted(Contrast):
        def measure(self, sky):
            measured.append(None)
            return super().measure(sky)

    def statistics(observation, tail, seed):
        statistic = Counted(observation, tail)
        statistic.fixed_by = statistic.instrument if is_fixed else None
        return [statistic]

    part = Calibration(statistics=statistics, injection_limits=lambda request: ((0, 1), (0, 1)))
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)
    skies = [make_sky(8, seed=seed) for seed in (1, 2)]

    def nulls(sky, count, tail, seed=0):
        result = calibrate(sky, CalibrationSettings(skies=count), dipole=tail, seed=seed)
        return result.statistics["contrast"].null_values

    first = nulls(skies[0], 20, "upper")
    measured.clear()
    np.testing.assert_array_equal(nulls(skies[1], 12, "upper"), first[:12])
    assert len(measured) == (1 if is_fixed else 13)
    np.testing.assert_array_equal(nulls(skies[1], 20, "lower"), -first)
    assert not np.any(nulls(skies[1], 20, "lower", seed=1) == -first)
