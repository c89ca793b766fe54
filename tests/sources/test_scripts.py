"""What a script relies on: shared work between skies, and lists read as the config reads them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import pycore
from pycore.calibration import CalibrationSettings, calibrate
from pycore.sky.null_skies import NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources import Limits, SearchSettings, bubble, read_candidates, search, texture

MODEL = replace(bubble(), size_range_deg=(25.0, 50.0), thresholds={30: 2.5, 45: 2.5})
SETTINGS = SearchSettings(tolerance=0.5, variance_skies=16, information_skies=16)
HEADER = "model,lon_deg,lat_deg,radius_deg,size_min_deg,size_max_deg\n"


def make_blank():
    mask = pycore.galactic_mask(8, cut_deg=12)
    return pycore.Observation.from_arrays(
        np.zeros(mask.size), fwhm_arcmin=1000, noise_rms_uK=5, mask=mask
    )


@pytest.fixture
def work(monkeypatch):
    """Counts each C⁻¹ that is built, and each null sky that is filtered for F."""
    counts = Counter()

    def count(kind, method, name):
        original = getattr(kind, method)

        def counted(*arguments, **keywords):
            counts[name] += 1
            return original(*arguments, **keywords)

        monkeypatch.setattr(kind, method, counted)

    count(InverseCovariance, "__init__", "inverses")
    count(NullSky, "paired", "skies for F")
    return counts


def searched(sky, method="corrected"):
    found = search(sky, [MODEL], settings=SETTINGS.model_copy(update={"method": method}))["bubble"]
    return [found.ln_bayes_factor, *(each.ln_evidence_ratio for each in found.candidates)]


def searched_whole_sky(sky):
    return searched(sky, "whole_sky")


def calibrated(sky):
    result = calibrate(
        sky, CalibrationSettings(skies=20), sources=[MODEL], source_settings=SETTINGS
    )
    statistic = result.statistics["sources_bubble"]
    return [statistic.value, statistic.p.exceeding]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (searched, searched),
        (searched_whole_sky, searched_whole_sky),
        (searched, calibrated),
        (calibrated, calibrated),
    ],
)
def test_a_second_sky_shares_the_inverse_and_f(work, first, second):
    blank = make_blank()
    first(pycore.simulate(blank, seed=1))
    assert work["inverses"] >= 1
    assert work["skies for F"] == 16

    work.clear()
    shared = second(pycore.simulate(blank, seed=2))
    assert not work
    assert shared == second(pycore.simulate(make_blank(), seed=2))


def test_a_list_goes_straight_to_the_search(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(HEADER + "texture,10,50,3,4,5\nBubble,100,40,5,30,40\n")
    assert list(read_candidates(path)) == ["bubble", "texture"]

    listed = read_candidates(str(path), [MODEL])
    assert listed == {"bubble": [Limits(100, 40, 5, 30, 40)]}
    sky = pycore.simulate(make_blank(), seed=1)
    found = search(sky, [MODEL], candidates=listed, settings=SETTINGS)["bubble"]
    assert [each.limits for each in found.candidates] == listed["bubble"]
    assert found.settings == SETTINGS


def test_a_list_may_name_a_model_of_the_users_own(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(HEADER + "cold-spot,10,50,3,4,5\n")
    own = replace(texture(), name="Cold-Spot")
    assert read_candidates(path, [own, bubble()]) == {"Cold-Spot": [Limits(10, 50, 3, 4, 5)]}
    with pytest.raises(pycore.InputError, match="line 2: the model 'cold-spot' is not one of"):
        read_candidates(path)
