"""The scan of the step's lmax, and a mean field that comes from the skies themselves."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from scipy.stats import kstest

import pycore
from pycore import dipole
from pycore.calibration import CalibrationSettings, calibrate
from pycore.dipole import DipoleSettings
from pycore.dipole.model import motion
from pycore.dipole.scan.extent import bands_to, check, scan_end
from pycore.dipole.scan.statistic import statistics
from pycore.errors import InputError
from pycore.sky.noise import WhiteNoise
from pycore.sky.null_skies import NullSkies
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import MapView, as_block
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky


@pytest.fixture(scope="module")
def sky():
    return dirty_sky(8, fwhm_arcmin=500)


def view_of(sky):
    return MapView(sky.workspace.instrument, sky.data)


def mean_of_others(values):
    return (values.sum(axis=0) - values) / (len(values) - 1)


def test_each_step_equals_dense_algebra_with_red_noise_templates_and_lmin(sky):
    settings = DipoleSettings(lmin=4, lmax=6, spectrum="fixed", scan={"lmax": 12})
    _, scan = statistics(sky, settings, seed=0)
    assert [about.scan.value for about in scan.descriptions] == list(range(5, 13))
    values = scan.measure(view_of(sky))
    sums = scan.reduce_block([view_of(sky)]).reshape(-1, 3)

    for cut in (5, 12):
        exact = dense.Likelihood(sky, cut, lmin=4)
        blank = dense.Likelihood(sky.with_data(0 * sky.data), cut, lmin=4)
        score, less_mean_field = (
            np.array([each(step, 0) - each(-step, 0) for step in 1e-5 * np.eye(3)]) / 2e-5
            for each in (exact, blank)
        )
        whiten = np.linalg.inv(np.linalg.cholesky(exact.fisher(0)))
        np.testing.assert_allclose(whiten @ (sums[cut - 5] + less_mean_field - score), 0, atol=0.01)
        # The training skies leave about 0.05σ in the mean field, and 3% in the error.
        assert values[cut - 5] == pytest.approx(np.linalg.norm(whiten @ score), abs=0.2)


def test_the_scan_needs_no_solve_beyond_those_of_its_highest_lmax(sky, monkeypatch):
    solved = []
    plain_filter = InverseCovariance.filter

    def counted(self, pixels, **options):
        solved.append(len(np.atleast_2d(pixels)))
        return plain_filter(self, pixels, **options)

    monkeypatch.setattr(InverseCovariance, "filter", counted)
    few = CalibrationSettings(skies=10)
    alone = calibrate(sky, few, dipole=DipoleSettings(lmax=6), seed=2)
    solves = sum(solved)
    scanned = calibrate(sky, few, dipole=DipoleSettings(lmax=6, scan=True), seed=2)
    assert sum(solved) == 2 * solves
    np.testing.assert_allclose(
        scanned.statistics["dipole"].null_values, alone.statistics["dipole"].null_values
    )


def test_a_planted_step_stands_out_most_near_its_own_lmax():
    blank = make_sky(16, fwhm_arcmin=300, rms=2)
    sky = dipole.simulate(blank, amplitude=0.45, lon_deg=200, lat_deg=-30, lmax=16, seed=0)
    settings = DipoleSettings(model="none", lmax=8, scan=True)
    scan = calibrate(sky, CalibrationSettings(skies=39), dipole=settings).scans["dipole_scan"]
    assert scan.cuts[np.argmax(scan.values)] == pytest.approx(16, abs=3)
    assert scan.p.value == 1 / 40


def test_simulations_remove_the_mean_field_of_noise_that_the_description_lacks():
    stated = make_sky(8, masked=False, fwhm_arcmin=600, rms=25)
    heights = healpy.pix2vec(8, np.arange(768))[2]
    real = replace(stated, noise=WhiteNoise(stated.noise.variance * (1 + 0.9 * heights)))
    library = NullSkies(real.workspace.instrument, 0, "test")
    maps = [sky.pixels for block in library.blocks(range(240)) for sky in block]
    views = as_block([MapView(stated.workspace.instrument, pixels) for pixels in maps])
    model, scan = statistics(stated, DipoleSettings(lmax=16, scan=True), seed=0)

    # With no mean field left, the square of a length in σ averages 3.
    reduced = scan.reduce_block(views)
    assert np.mean(scan.measure_block(views)[:, -1] ** 2) > 5
    assert np.mean(scan.values_among(reduced, mean_of_others)[:, -1] ** 2) == pytest.approx(3, 0.2)

    for statistic in (model, scan):
        p_values = []
        for group in statistic.reduce_block(views).reshape(24, 10, -1):
            values = statistic.values_among(group, mean_of_others)[:, -1]
            p_values.append(np.mean(values >= values[0]) - 0.05)
        assert kstest(p_values, "uniform").pvalue > 0.01


def test_a_simulation_that_equals_the_map_gets_its_scan(sky):
    others = [pycore.simulate(sky, seed=seed) for seed in range(10, 14)]
    settings = DipoleSettings(lmax=6, scan=True, include_motion=True)
    scan = calibrate(sky, dipole=settings, simulations=[sky, *others]).scans["dipole_scan"]
    np.testing.assert_allclose(scan.null_values[0], scan.values, atol=0.01)


def test_our_motion_is_taken_from_the_map_alone(sky):
    settings = DipoleSettings(lmax=12, spectrum="fixed", scan={"lmax": 12}, boost_factor=20)
    moving = settings.model_copy(update={"include_motion": True})
    null_sky = NullSkies(sky.workspace.instrument, 0, "test").get(0)
    at_rest = view_of(motion.at_rest(sky, moving))

    pairs = zip(statistics(sky, settings, 0), statistics(sky, moving, 0), strict=True)
    for without, included in pairs:
        on_map = included.measure(view_of(sky))
        np.testing.assert_allclose(on_map, without.measure(at_rest), atol=1e-6)
        assert not np.allclose(on_map, without.measure(view_of(sky)), atol=1e-3)
        np.testing.assert_array_equal(included.measure(null_sky), without.measure(null_sky))
        np.testing.assert_array_equal(
            included.reduce_block([at_rest]), without.reduce_block([at_rest])
        )


@pytest.mark.parametrize(
    ("fwhm_arcmin", "lmax", "ends", "reason"),
    [(200, 8, (32, 32), "Nside"), (700, 8, (18, 26), "noise"), (700, 30, (30, 30), "own lmax")],
)
def test_by_default_the_scan_goes_as_far_as_the_map_allows(fwhm_arcmin, lmax, ends, reason):
    end = scan_end(make_sky(16, fwhm_arcmin=fwhm_arcmin), DipoleSettings(lmax=lmax, scan=True))
    assert ends[0] <= end.lmax <= ends[1]
    assert reason in end.reason


def test_default_bands_leave_no_sliver():
    settings = DipoleSettings(lmin=12, lmax=20, scan={"lmax": 70})
    end = scan_end(make_sky(8), settings)
    assert bands_to(settings, end) == [(12, 32), (33, 70)]


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        ({"lmax": 200}, "dipole.scan: .* only to l = "),
        ({"bands": [2, 8, 200]}, "dipole.scan: .* only to l = "),
        ({"lmax": 4}, "nothing to scan"),
        ({"first_lmax": 3}, "above lmin"),
        ({"bands": [2, 8, 9]}, "two multipoles"),
        ({"bands": [8]}, "edges"),
    ],
)
def test_a_scan_that_cannot_work_is_refused(sky, scan, words):
    with pytest.raises(InputError, match=words):
        check(sky, DipoleSettings(lmin=4, lmax=8, scan=scan))
