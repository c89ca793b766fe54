"""The search with correlated noise and marginalised templates, against dense algebra."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from scipy.special import logsumexp, ndtr

from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import from_galactic
from pycore.sources import (
    Limits,
    SearchSettings,
    Source,
    bubble,
    plant,
    resolutions,
    search,
    texture,
)
from pycore.sources.census import solves
from pycore.sources.census.seen_templates import inner_product
from pycore.sources.evidence.exact_information import information_levels
from pycore.sources.grid.shares import ISOTROPIC_SKIES, for_fine_sky, measure_shares
from pycore.sources.model.templates import source_map, summed_alm, template_windows
from pycore.sources.report.cutouts import cutouts_figure
from tests import reference
from tests.skies import dirty_sky, foregrounds, make_sky, red_noise
from tests.sources.dense import bubble_population
from tests.sources.twins import twin_sky

TWIN = Source(bubble(), 100, 25, 35, 1e-4)
ABOUT_THE_TWIN = Limits(102, 24, 9, 27, 46)
LARGE_BUBBLE = replace(bubble(), size_range_deg=(25.0, 60.0), thresholds={30: 3.25, 45: 3.25})
WIDE_BUBBLE = replace(LARGE_BUBBLE, amplitude_range=(0, 2e-3))
AS_STATED = {"check_power": False, "check_noise": False}
FEW_NODES = (10, 8, 16)


def measure(sky, model, limits, **settings):
    settings = SearchSettings(information_skies=32, **settings)
    results = search(sky, [model], candidates={model.name: [limits]}, settings=settings)
    return results[model.name].candidates[0]


def assert_agrees(candidate, expected):
    error = candidate.ln_evidence_ratio_error
    assert error < 0.07
    assert candidate.ln_evidence_ratio == pytest.approx(expected, abs=2 * error)


def dense_information(sky, model, places):
    maps = [source_map(sky, [Source(model, *place, 1.0)])[sky.mask] for place in places]
    return np.sum(maps @ reference.precision(sky) * maps, axis=1)


@pytest.fixture(scope="module", params=[True, False], ids=["masked", "full"])
def sky(request):
    return twin_sky(TWIN, masked=request.param, rms=1.0, **AS_STATED)


@pytest.fixture(scope="module")
def precision(sky):
    return reference.precision(sky)


@pytest.mark.parametrize("limits", [ABOUT_THE_TWIN, Limits(100, 25, 1, 34, 36)])
def test_a_chance_feature_under_its_twin(sky, precision, limits):
    expected = reference.ln_bubble_evidence(sky, precision, limits, nodes=FEW_NODES)
    assert_agrees(measure(sky, bubble(), limits), expected)
    assert_agrees(measure(sky, bubble(), limits, method="paper", patch_radius_deg=180), expected)


def test_a_twin_and_an_edge_or_a_texture(sky, precision):
    nodes = (8, 5, 10)
    limits = Limits(101, 25, 4, 31, 39)
    expected = reference.ln_bubble_evidence(sky, precision, limits, edge=True, nodes=nodes)
    assert_agrees(measure(sky, bubble(edge=True), limits), expected)
    expected, _ = reference.ln_texture_evidence(sky, precision, limits, nodes=nodes)
    assert_agrees(measure(sky, texture(), limits), expected)


def test_a_strong_source_beside_its_twin(sky, precision):
    planted = plant(sky, [Source(bubble(), 103, 27, 36.5, 1.2e-3)])
    found = measure(planted, WIDE_BUBBLE, ABOUT_THE_TWIN, method="whole_sky")
    assert found.unmasked_share < 0.2
    assert found.significance > 15

    box = Limits(found.lon_deg, found.lat_deg, 3, 35.4, 38.4)
    sizes, weights, q, information = reference.statistics(
        planted, precision, [reference.bubble_profile], box, nodes=(14, 14, 28)
    )
    roots = np.sqrt(information[..., 0, 0])
    significances = q[..., 0] / roots
    weights *= np.exp(WIDE_BUBBLE.ln_size_density(sizes))[:, None] / (4 * np.pi * sky.f_sky)
    weights *= np.sqrt(2 * np.pi) / (4e-3 * roots) * ndtr(2e-3 * roots - significances)
    assert_agrees(found, logsumexp(significances**2 / 2, b=weights))


def test_papers_smoothed_patch_holds_the_noise_and_the_templates():
    sky = plant(dirty_sky(16, **AS_STATED), [Source(bubble(), 0, 50, 40, 1e-4)])
    limits = Limits(0, 50, 5, 36, 44)
    settings = {"method": "paper", "patch_memory_mb": 5, "patch_radius_deg": 180}
    found = measure(sky, bubble(), limits, **settings)
    assert found.patches[0].nside == 8

    more = sky.with_data(sky.data + 1e3 * sky.templates[1])
    again = measure(more, bubble(), limits, **settings)
    assert again.ln_evidence_ratio == pytest.approx(found.ln_evidence_ratio, abs=0.02)
    # A smoothed patch knows less than the sky. It would claim more if it lacked the red noise.
    whole = measure(sky, bubble(), limits)
    assert 1 < found.fitted_amplitude_error / whole.fitted_amplitude_error < 2


def test_the_full_sky_needs_few_null_skies():
    maps = foregrounds(8, 3)
    maps["spur"] **= 4  # or else it is nearly a large bubble
    sky = make_sky(8, masked=False, noise_spectrum_uK2=red_noise(8), marginalise=maps)
    [shares] = measure_shares(sky.workspace.inverse, [LARGE_BUBBLE], skies=96, seed=0)
    assert shares.skies == ISOTROPIC_SKIES

    places = [(0, 53, 30), (0, 0, 60), (200, -40, 30)]
    plain = make_sky(8, masked=False, noise_spectrum_uK2=red_noise(8))
    expected = dense_information(sky, bubble(), places) / dense_information(plain, bubble(), places)
    found = [shares.at([size], from_galactic(lon, lat)[None]).item() for lon, lat, size in places]
    assert found == pytest.approx(expected, abs=0.01)
    assert expected.min() < 0.97


def test_population_under_a_twin_equals_dense_algebra():
    sky = twin_sky(TWIN, **AS_STATED)
    settings = SearchSettings(expected_number_max=3, variance_skies=32, tolerance=0.1)
    found = search(sky, [LARGE_BUBBLE], settings=settings)["bubble"].population
    ln_bayes_factor, limit = bubble_population(sky, LARGE_BUBBLE.size_range_deg, 3, particles=1500)
    error = np.hypot(found.ln_bayes_factor_error, 0.015)
    assert found.ln_bayes_factor == pytest.approx(ln_bayes_factor, abs=3 * error)
    assert found.total_number_upper95 == pytest.approx(limit, abs=0.05)


def test_a_templates_echo_of_a_source_is_no_second_source():
    far = Source(bubble(), 250, -10, 35, 1e-4)
    sky = twin_sky(TWIN, echo=far, masked=False, **AS_STATED)
    sky = plant(sky, [replace(TWIN, amplitude=6e-4), replace(far, amplitude=-1e-4)])
    settings = SearchSettings(variance_skies=16, tolerance=0.5)
    result = search(sky, [WIDE_BUBBLE], settings=settings)["bubble"]
    assert sum(each.ln_evidence_ratio > 0 for each in result.candidates) == 1

    # The fit takes its echo with it.
    data, _, residual = cutouts_figure(sky, result).axes[:3]
    assert residual.images[0].get_array().std() < 0.3 * data.images[0].get_array().std()


def test_fine_pixels_tell_a_template_from_its_twin(monkeypatch):
    """The first template is the source itself on coarse pixels, and the second is nothing there."""
    monkeypatch.setattr(resolutions, "DETECTION_NSIDE", 4)
    checks = np.zeros(healpy.nside2npix(8))
    checks[child_pixels(8, 4)] = [1, -1, -1, 1]
    twin = source_map(make_sky(8, masked=False), [TWIN])
    stripes = np.zeros(checks.size)
    stripes[child_pixels(8, 4)] = [1, 1, -1, -1]
    maps = {"twin": twin + 3 * checks, "stripes": stripes}
    observation = make_sky(8, masked=False, noise_spectrum_uK2=red_noise(8), marginalise=maps)
    sky = resolutions.Resolutions(observation)

    place = (TWIN.lon_deg, TWIN.lat_deg, TWIN.size_deg)
    [exact] = dense_information(observation, bubble(), [place])
    sizes = np.array([TWIN.size_deg], float)
    centre = from_galactic(*place[:2])[None]
    coarse = information_levels(sky, bubble()).first(sizes, centre, 1e-4)
    alm = summed_alm(template_windows(bubble(), sizes, sky.lmax)[0], np.ones((1, 1)), centre)
    counted = solves.information(sky, alm[None], np.array([1e-4]), fine=False)
    [filtered], _ = solves.filtered(sky, alm[None], 1.0, fine=False)
    for found in coarse.information.item(), counted.value.item(), inner_product(alm, filtered):
        assert found == pytest.approx(exact, abs=1.5 * coarse.doubt.item())
    assert coarse.doubt.item() < 0.5 * exact

    [shares] = measure_shares(sky.coarse_inverse, [LARGE_BUBBLE], skies=16, seed=0)
    assert shares.at(sizes, centre) < 0.1
    assert for_fine_sky(sky, LARGE_BUBBLE, shares).at(sizes, centre) > 0.7
