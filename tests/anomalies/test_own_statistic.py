"""A user's own statistic."""

import itertools

import healpy
import numpy as np
import pytest

from pycore.anomalies import AnomalySettings, assess
from pycore.anomalies.own_settings import OwnStatistic
from pycore.anomalies.own_statistic import OwnMeasure
from pycore.calibration import CalibrationSettings, calibrate
from pycore.dipole import DipoleSettings
from pycore.errors import InputError
from pycore.runtime import storage
from pycore.significance.p_values import p_value
from tests.skies import make_sky


@pytest.fixture(scope="module")
def sky():
    return make_sky(8)


def measure_of(sky, function, **keys):
    return OwnMeasure(sky, OwnStatistic(name="mine", function=function, tail="upper", **keys))


def test_the_function_gets_a_clean_map_of_its_own_and_the_mask(sky):
    seen = []

    def vandal(pixels, mask):
        seen.append((pixels.copy(), mask))
        pixels *= 2
        return pixels[mask].std()

    measure = measure_of(sky, vandal)
    x, _, z = healpy.pix2vec(8, np.arange(768))
    maps = np.where(sky.mask, sky.data + 500 + 300 * x - 200 * z, 1e6)[None]
    before = maps.copy()
    [[value]] = measure.measure_maps(maps)

    expected = healpy.remove_dipole(np.where(sky.mask, sky.data, healpy.UNSEEN)) * sky.mask
    pixels, mask = seen[-1]
    np.testing.assert_allclose(pixels, expected, atol=1e-9)
    assert np.array_equal(mask, sky.mask) and not mask.flags.writeable
    assert value == pytest.approx(2 * expected[sky.mask].std())
    assert np.array_equal(maps, before)


def test_it_is_averaged_to_its_nside_and_never_refined(sky):
    measure = measure_of(sky, lambda pixels: pixels.size, nside=4)
    assert measure.instrument.nside == 4
    with pytest.raises(InputError, match="mine asks for Nside 16, but the map has 8"):
        measure_of(sky, np.var, nside=16)


def test_a_scan_passes_each_cut(sky):
    def peak(pixels, rank=0):
        return np.sort(pixels)[::-1][rank]

    measure = measure_of(sky, peak, scan={"parameter": "rank", "values": [5, 0]})
    [values] = measure.measure_maps(sky.data[None])
    assert values[0] == values[1] > values[2]
    assert [each.scan and each.scan.value for each in measure.descriptions] == [None, 0, 5]
    assert measure.measure_maps(sky.data[None], scans=False).tolist() == [[values[0]]]


def fails(pixels):
    raise RuntimeError("no\nluck")


COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (fails, "failed on the map: RuntimeError: no luck$"),
        (lambda pixels, other: 1, "failed on the map: TypeError"),
        (lambda pixels: None, "returned None on the map"),
        (lambda pixels: np.nan, "returned nan"),
        (lambda pixels: -np.inf, "returned -inf"),
        (lambda pixels: pixels[:2], r"returned an array of shape \(2,\)"),
        (lambda pixels: (1, pixels), "returned a tuple"),
        (lambda pixels: "1", "returned a str"),
        (lambda pixels: 1j, "returned a complex"),
        (lambda pixels: np.ma.masked, "returned a masked value"),
        (lambda pixels: np.random.default_rng().random(), "must depend on the map alone"),
        (lambda pixels: -next(COUNTER), "must depend on the map alone"),
        (np.mean, "must depend on the map alone"),
        (lambda pixels: 1e9 + pixels.std(), "subtract its constant part"),
        (lambda pixels: 1e-60 * pixels.std(), "too small to keep"),
    ],
)
def test_a_function_that_cannot_be_ranked_is_refused_by_name(sky, function, words):
    with pytest.raises(InputError, match=f"^the statistic mine .*{words}"):
        measure_of(sky, function)


def test_a_constant_is_not_unusual(sky):
    maps = np.array([make_sky(8, seed=seed).data for seed in range(3)])
    values = measure_of(sky, lambda pixels: 0.1).measure_maps(maps)[:, 0]
    assert p_value(values[0], values[1:]).value == 1


def test_its_method_changes_with_its_code_and_with_a_file_that_it_reads(sky, tmp_path):
    table = tmp_path / "power.txt"

    def method(body):
        code = f"import numpy\ndef mine(pixels):\n    return {body}\n"
        (tmp_path / "mine.py").write_text(code)
        own = OwnStatistic(name="mine", python=tmp_path / "mine.py", tail="lower")
        return OwnMeasure(sky, own).descriptions[0].method

    reads = f"pixels.std() ** numpy.loadtxt({str(table)!r})"
    table.write_text("2")
    first = method(reads)
    assert method(reads) == first
    table.write_text("3")
    assert method(reads) != first
    assert method("pixels.max() > 1e4") != method("pixels.max() > 2e4")


@pytest.mark.parametrize(
    ("code", "words"),
    [("def other(): ...", "defines no function named mine"), ("raise SystemExit", "SystemExit$")],
)
def test_a_file_without_the_function_is_refused(tmp_path, code, words):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(InputError, match=f"statistic mine, in .*mine.py: .*{words}"):
        OwnStatistic(name="mine", python=tmp_path / "mine.py", tail="lower").loaded()


def test_its_record_opens_without_its_file(tmp_path):
    own = OwnStatistic(name="mine", python=tmp_path / "gone.py", function="f", tail="lower")
    storage.save(tmp_path / "own.npz", own.as_record())
    assert storage.load(tmp_path / "own.npz") == OwnStatistic(
        name="mine", function="f", tail="lower"
    )


def only_own(name, **keys):
    own = OwnStatistic(name=name, function=np.var, tail="upper", **keys)
    return AnomalySettings(skies=10, statistics=[], own=[own])


def test_the_suns_dipole_changes_nothing_in_an_averaged_map(masked_sky):
    x, _, z = healpy.pix2vec(masked_sky.nside, np.arange(masked_sky.mask.size))
    moving = masked_sky.with_data(masked_sky.data + 3400 * (0.6 * x + 0.8 * z))
    settings = only_own("mine", nside=4)
    expected = assess(masked_sky, settings).statistics["mine"].value
    assert assess(moving, settings).statistics["mine"].value == pytest.approx(expected, rel=1e-9)


def test_it_may_have_the_name_of_another_analysis_under_calibrate(sky):
    result = calibrate(
        sky,
        CalibrationSettings(skies=10),
        dipole=DipoleSettings(lmax=8, spectrum="fixed"),
        anomalies=only_own("dipole"),
    )
    assert result.statistics["dipole"].description.analysis == "dipole"
    assert result.statistics["anomalies_dipole"].description.analysis == "anomalies"


@pytest.mark.parametrize("name", ["mine_scan", "parity_scan_3"])
def test_it_may_not_have_the_name_of_a_scan_or_its_point(name):
    with pytest.raises((InputError, ValueError), match="that of a scan"):
        only_own(name)
