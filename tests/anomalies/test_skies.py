"""Null skies in bulk, and the loop over them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pycore.anomalies.large_angle.measure import LargeAngles
from pycore.anomalies.measure import Measure
from pycore.anomalies.skies import BulkSkies, MeasureSet, loop, measure_skies, methods
from pycore.contract import Description, ScanPoint
from pycore.runtime import checkpoint
from pycore.sky import harmonics
from pycore.sky.averaging import Averager
from pycore.sky.cleaning import cleaned
from pycore.sky.instrument import with_noise
from pycore.sky.noise import WhiteNoise
from tests import reference
from tests.skies import dirty_sky, make_sky, red_noise

SKIES = 6000


@pytest.fixture(scope="module")
def dirty():
    return dirty_sky(4)


def assert_covariance(maps, expected):
    """In every direction at once: the whitened skies' eigenvalues follow Marchenko and Pastur."""
    whitened = np.linalg.solve(np.linalg.cholesky(expected), maps.T.astype(float))
    variances = np.linalg.eigvalsh(whitened @ whitened.T / len(maps))
    spread = 1.1 * np.sqrt(len(expected) / len(maps))
    assert (1 - spread) ** 2 < variances.min()
    assert variances.max() < (1 + spread) ** 2
    assert variances.mean() == pytest.approx(1, abs=4 * np.sqrt(2 / maps.size))


def test_the_skies_have_the_models_covariance():
    sky = make_sky(4, noise_spectrum_uK2=red_noise(4))
    maps = BulkSkies(sky, 1, "test").maps(range(SKIES))
    assert maps.dtype == np.float32
    assert not maps[:, ~sky.mask].any()
    assert_covariance(maps[:, sky.mask], reference.covariance(sky))


def test_the_skies_lack_a_floor():
    sky = make_sky(4)
    floor = np.where(sky.mask, 100.0, 0.0)
    floored = with_noise(sky, WhiteNoise(sky.noise.variance + floor, floor))
    maps = BulkSkies(floored, 1, "test").maps(range(SKIES))
    assert_covariance(maps[:, sky.mask], reference.covariance(sky))


def test_the_skies_lose_the_fit_that_a_map_loses(dirty):
    bare = replace(dirty, templates=np.zeros((0, 0)), template_names=())
    [raw] = BulkSkies(bare, 1, "test").maps(range(3, 4))
    skies = BulkSkies(dirty, 1, "test")
    expected = cleaned(dirty.with_data(raw.astype(float))).data

    assert np.abs(expected - raw).max() > 1
    np.testing.assert_allclose(skies.maps(range(3, 4))[0], expected, atol=1e-3)
    np.testing.assert_allclose(skies.cleaned(raw + dirty.templates[:1])[0], expected, atol=1e-6)


def test_a_sky_is_the_same_in_any_block(dirty):
    skies = BulkSkies(dirty, 1, "test")
    maps = skies.maps(range(150))
    in_blocks = np.vstack([block.copy() for block in skies.blocks(range(7, 150))])
    np.testing.assert_array_equal(in_blocks, maps[7:])
    assert not np.allclose(BulkSkies(dirty, 1, "other").maps(range(1)), maps[0])


def test_a_change_sees_the_cmb_alone():
    sky = make_sky(4, noise_spectrum_uK2=red_noise(4))
    seen = {}

    def remove(cmb, numbers):
        seen.update(zip(numbers, cmb.astype(complex), strict=True))
        cmb[:] = 0

    noise = BulkSkies(sky, 1, "test", remove).maps(range(SKIES))
    kept = noise[:, sky.mask]
    assert_covariance(kept, reference.covariance(replace(sky, spectrum=0 * sky.spectrum)))
    whole = noise[70] + sky.mask * harmonics.synthesise(seen[70], sky.nside)
    np.testing.assert_allclose(BulkSkies(sky, 1, "test").maps(range(70, 71))[0], whole, atol=1e-3)


def test_whitened_finest_scales_keep_their_variance():
    def remove(cmb, numbers):
        cmb[:] = 0

    sky = make_sky(128, masked=False, fwhm_arcmin=60, rms=0.1)
    skies = BulkSkies(sky, 1, "test", remove, finest_scales=False)
    power = harmonics.mode_density(sky.lmax) * sky.signal_spectrum
    rest = power[skies.lmax + 1 :].sum()

    assert 10 * 0.1**2 < rest < 1e-4 * power.sum()
    assert skies.maps(range(1)).var() == pytest.approx(rest + sky.typical_white_variance, rel=0.02)


class SomePixels(Measure):
    """One kept pixel as the statistic, and the next two as its scan."""

    def __init__(self, instrument, name, most_skies=np.inf):
        self.instrument = instrument
        self.skipped = {}
        self.pixels = np.flatnonzero(instrument.mask)[-3:]
        self.measured = 0
        self.most_skies = most_skies
        first = Description(name, "test", name, name, "", ())
        points = [replace(first, scan=ScanPoint(name, name, "cut", cut)) for cut in (1, 2)]
        self.descriptions = (first, *points)

    def measure_maps(self, maps, *, scans=True):
        if self.measured >= self.most_skies:
            raise KeyboardInterrupt
        self.measured += len(maps)
        return maps[:, self.pixels if scans else self.pixels[:1]].astype(float)


def test_a_coarser_measure_sees_the_average():
    sky = make_sky(16)
    coarse = SomePixels(sky.workspace.coarser(4).instrument, "coarse")
    coarse.pixels = np.arange(coarse.instrument.mask.size)
    fine = SomePixels(sky, "fine")
    [values] = MeasureSet([fine, coarse], sky).measure_maps(sky.data[None])

    np.testing.assert_array_equal(values[[0, 2, 3]], sky.data[fine.pixels])
    np.testing.assert_allclose(np.r_[values[1], values[4:]], Averager(sky, 4)(sky.data), atol=1e-4)


def assert_measures(measure, count, scanned):
    skies = BulkSkies(measure.instrument, 1, "test")
    found = measure_skies([measure], skies, count, scanned=scanned, key="nulls", label="Skies")
    expected = skies.maps(range(count))[:, measure.pixels]
    np.testing.assert_array_equal(found.statistics, expected[:, :1])
    np.testing.assert_array_equal(found.scan_points, expected[:scanned, 1:])


def test_runs_of_any_length_share_their_pieces(tmp_path):
    sky = make_sky(4)
    with checkpoint.kept_at(tmp_path / "piece"):
        for count, new in [(100, 100), (3000, 2900), (50, 0), (1500, 0)]:
            measure = SomePixels(sky, "a")
            assert_measures(measure, count, scanned=500)
            assert measure.measured == new
        assert len(list(tmp_path.iterdir())) < 10

        other = SomePixels(sky, "b")
        assert_measures(other, 100, scanned=500)
        assert other.measured == 100


def test_a_killed_run_resumes_past_a_damaged_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "MOST_PIECE_BYTES", 2000)
    sky = make_sky(4)
    with checkpoint.kept_at(tmp_path / "piece"):
        with pytest.raises(KeyboardInterrupt):
            assert_measures(SomePixels(sky, "a", most_skies=500), 1000, scanned=1000)
        measure = SomePixels(sky, "a")
        assert_measures(measure, 1000, scanned=1000)
        assert 300 < measure.measured < 600

        [first] = tmp_path.glob("*-0.npz")
        first.write_bytes(b"damaged")
        assert_measures(SomePixels(sky, "a"), 1000, scanned=1000)


def test_later_skies_of_the_large_angles_need_no_maps(monkeypatch):
    monkeypatch.setattr(methods, "SKIES_WITH_MAPS", 2000)
    monkeypatch.setattr(methods, "PILOT_SKIES", 500)
    sky = dirty_sky(8)
    measures = [LargeAngles(sky, scans=False)]

    def values(count, change=None):
        skies = BulkSkies(sky, 1, "test", change)
        return measure_skies(measures, skies, count, scanned=0, key="nulls", label="").statistics

    mapped, direct = np.split(values(4000), 2)
    unchanged = values(2010, lambda cmb, numbers: None)
    np.testing.assert_allclose(mapped, unchanged[:2000], rtol=1e-4, atol=1e-2)
    assert not np.allclose(direct[:10], unchanged[2000:], rtol=0.1)
    assert stats.ks_2samp(mapped, direct).pvalue.min() > 1e-4
