"""A candidate's errors, its cut-out and its map."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from astropy.table import Table

import pycore
from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search, texture
from pycore.sources.detection.merging import _merged
from pycore.sources.report.cutouts import cutouts_figure
from pycore.sources.report.words import notable
from tests import reference
from tests.skies import make_sky
from tests.sources import brute_force

WIDE_BUBBLE = replace(bubble(), amplitude_range=(0, 4e-4))
PLANTED = Source(WIDE_BUBBLE, 100, 35, 40, 1.6e-4)
ROOMY = Limits(104, 33, 20, 24, 58)


def measure(sky, model, *limits, **settings):
    listed = {model.name: list(limits)}
    return search(sky, [model], candidates=listed, settings=SearchSettings(**settings))


@pytest.fixture(scope="module")
def sky():
    return plant(make_sky(8), [PLANTED])


@pytest.fixture(scope="module")
def results(sky):
    return measure(sky, WIDE_BUBBLE, Limits(104, 33, 3, 39, 42), ROOMY)


def assert_agrees(found, expected, accuracy):
    """In units of each error."""
    assert found.position_radius68_deg == pytest.approx(expected.radius_deg, rel=accuracy)
    pairs = [
        (found.size_interval68_deg, expected.sizes_deg),
        (found.amplitude_interval68, expected.amplitudes),
    ]
    for ours, (low, high) in pairs:
        assert ours == pytest.approx((low, high), abs=accuracy * (high - low) / 2)


def cuts(candidate):
    errors = candidate.errors
    return errors.position_cut_by, errors.size_cut_by, errors.amplitude_cut_by


@pytest.mark.parametrize(
    ("integrator", "accuracy"),
    [("quadrature", 0.05), pytest.param("multinest", 0.15, marks=pytest.mark.multinest)],
)
def test_errors_equal_brute_force(sky, integrator, accuracy):
    results = measure(sky, WIDE_BUBBLE, ROOMY, integrator=integrator, live_points=200)
    [found] = results["bubble"].candidates
    # The even grid needs a box that just holds the posterior.
    boxed = replace(found, limits=Limits(found.lon_deg, found.lat_deg, 6, 34, 45))
    narrow = replace(WIDE_BUBBLE, amplitude_range=(0.9e-4, 2.3e-4), signs=(1,))
    expected = brute_force.errors(sky, narrow, [reference.bubble_profile], boxed, sizes=40)
    assert_agrees(found.errors, expected, accuracy)
    assert cuts(found) == (None, None, None)


@pytest.mark.parametrize(
    ("model", "profiles"),
    [
        (texture(), [reference.texture_profile]),
        (bubble(edge=True), [reference.bubble_profile, reference.edge_profile]),
    ],
)
def test_a_chance_feature_has_the_errors_of_its_bounds(sky, model, profiles):
    [found] = measure(sky, model, Limits(250, -40, 6, 16, 24))[model.name].candidates
    assert_agrees(found.errors, brute_force.errors(sky, model, profiles, found), 0.05)
    assert cuts(found)[:2] == ("limits", "limits")


def test_errors_that_the_bounds_set_are_flagged(sky, results):
    tight, roomy = results["bubble"].candidates
    assert cuts(tight) == ("limits",) * 3
    assert cuts(_merged(roomy, tight)) == ("limits", "limits", None)

    short = replace(WIDE_BUBBLE, size_range_deg=(2, 38))
    assert cuts(measure(sky, short, ROOMY)["bubble"].candidates[0])[1] == "prior"
    faint = replace(bubble(), amplitude_range=(0, 6e-5))
    assert cuts(measure(sky, faint, ROOMY)["bubble"].candidates[0]) == ("prior",) * 3


@pytest.mark.parametrize("limits", [Limits(100, 47, 3, 24, 58), Limits(104, 33, 20, 24, 30)])
def test_a_bound_that_shuts_the_source_out_flags_every_error(sky, limits):
    [found] = measure(sky, WIDE_BUBBLE, limits)["bubble"].candidates
    assert found.errors.amplitude_interval68[1] < PLANTED.amplitude
    assert cuts(found) == ("limits",) * 3


def test_errors_reach_every_table(sky, results, tmp_path):
    pycore.write_results(tmp_path, sky, sources=results)
    run = pycore.open_run(tmp_path, models=[WIDE_BUBBLE])
    assert run.sources == results
    errors = results["bubble"].candidates[0].errors

    row = run.summary["sources"]["bubble"]["candidates"][0]
    assert row["errors"]["size_interval68_deg"] == list(errors.size_interval68_deg)
    catalogue = Table.read(tmp_path / "sources.ecsv")
    assert catalogue["amplitude_upper68"][0] == errors.amplitude_interval68[1]
    assert catalogue["position_radius68_deg"].unit == "deg"
    assert list(catalogue["size_cut_by"]) == ["limits", "none"]

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert row["errors_text"]["size"].endswith("(limits)")
    assert "bubble_cutouts.png" in page
    for text in row["errors_text"].values():
        assert text in page
        assert text in str(results)


def test_the_best_fits_map_removes_the_source(sky, results):
    result = results["bubble"]
    assert result.best_fit() == result.best_fit(2) != result.best_fit(1)
    fit = result.best_fit_map(sky)[sky.mask]
    inverse = reference.precision(sky)
    residual = sky.data[sky.mask] - fit
    assert fit @ inverse @ fit == pytest.approx(result.candidates[1].significance ** 2, rel=0.01)
    assert abs(fit @ inverse @ residual) < 0.01 * fit @ inverse @ fit
    with pytest.raises(pycore.InputError, match="from 1 to 2"):
        result.best_fit_map(sky, 0)


def test_cut_outs_show_the_best_few_or_the_best_one(results):
    def chosen(*ln_ratios):
        first = results["bubble"].candidates[0]
        candidates = tuple(replace(first, ln_evidence_ratio=each) for each in ln_ratios)
        return list(notable(replace(results["bubble"], candidates=candidates)))

    assert chosen(-3, -1, -2) == [2]
    assert chosen(1, -1, 5, 2, 3, 4) == [3, 6, 5, 4]


def test_a_cut_out_has_one_scale_and_north_up_in_any_frame(results):
    result = replace(results["bubble"], candidates=results["bubble"].candidates[1:])
    fit = result.best_fit()
    north_east = healpy.Rotator(coord="GC")((fit.lon_deg + 40, fit.lat_deg + 20), lonlat=True)
    mask = np.ones(768)
    mask[healpy.ang2pix(8, *north_east, lonlat=True)] = 0
    blank = pycore.Observation.from_arrays(
        np.zeros(768), mask=mask, fwhm_arcmin=1000, noise_rms_uK=5, frame="equatorial"
    )

    figure = cutouts_figure(plant(blank, [fit]), result)
    images = [axes.images[0] for axes in figure.axes[:3]]
    data, _, residual = (image.get_array() for image in images)
    assert len({image.get_clim() for image in images}) == 1
    assert data[100, 100] > 0.9 * data.max() > 200
    assert np.abs(residual).max() < 1e-6
    rows, columns = np.nonzero(residual.mask)
    assert rows.min() > 100 > columns.max()
