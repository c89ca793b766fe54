from dataclasses import replace

import healpy
import numpy as np
import pytest

from pycore import InputError, Observation
from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search, texture
from pycore.sources.detection.sensitivity import sensitivity
from pycore.sources.evidence import quadrature
from pycore.sources.model.templates import source_map
from pycore.sources.population import from_candidates
from tests import reference
from tests.skies import make_sky

AT_THE_EDGE = Limits(100, 18, 9, 16, 34)


def measure(observation, model, limits, **settings):
    results = search(
        observation, [model], candidates={model.name: [limits]}, settings=SearchSettings(**settings)
    )
    return results[model.name].candidates[0]


def assert_agrees(candidate, expected, largest_error=0.1):
    assert candidate.ln_evidence_ratio_error < largest_error
    assert candidate.ln_evidence_ratio == pytest.approx(
        expected, abs=2 * candidate.ln_evidence_ratio_error
    )


@pytest.fixture(scope="module")
def planted(masked_sky):
    return plant(masked_sky, [Source(bubble(), 100, 18, 24, 8e-5)])


@pytest.fixture(scope="module")
def planted_evidence(planted, masked_precision):
    return reference.ln_bubble_evidence(planted, masked_precision, AT_THE_EDGE)


def test_kronrod_rule_is_exact_to_degree_eleven():
    for degree in range(0, 12, 2):
        assert quadrature.WEIGHTS @ quadrature.NODES**degree == pytest.approx(
            2 / (degree + 1), abs=1e-14
        )


@pytest.mark.parametrize("memory", [None, 1])
def test_bubble_cut_by_the_mask_equals_dense_algebra(planted, planted_evidence, memory):
    assert_agrees(measure(planted, bubble(), AT_THE_EDGE, patch_memory_mb=memory), planted_evidence)


@pytest.mark.parametrize(
    "limits", [Limits(0, 90, 10, 12, 40), Limits(359, 0, 12, 8, 18), Limits(200, -40, 20, 70, 90)]
)
def test_null_bubbles_at_the_pole_under_the_mask_and_large(masked_sky, masked_precision, limits):
    expected = reference.ln_bubble_evidence(masked_sky, masked_precision, limits)
    assert_agrees(measure(masked_sky, bubble(), limits), expected)


def test_bubble_with_an_edge(masked_sky, masked_precision):
    sky = plant(masked_sky, [Source(bubble(edge=True), 100, 25, 24, 6e-5, 2e-5)])
    limits = Limits(100, 25, 6, 19, 29)
    assert_agrees(
        measure(sky, bubble(edge=True), limits),
        reference.ln_bubble_evidence(sky, masked_precision, limits, edge=True),
    )


def test_significance_with_an_edge_counts_both_terms():
    model = bubble(edge=True)
    sky = plant(make_sky(8, masked=False), [Source(model, 100, 25, 40, 0.0, -1e-4)])
    found = measure(sky, model, Limits(100, 25, 3, 38, 42), tolerance=0.5)
    template = source_map(sky, [Source(model, 100, 25, 40, 0.0, -1e-4)])
    expected = np.sqrt(template @ reference.precision(sky) @ template)
    assert expected > 10
    assert found.significance == pytest.approx(-expected, abs=3)


@pytest.mark.parametrize("model", [bubble(), texture()])
def test_no_filter_never_beats_the_matched_one(model):
    curves = sensitivity(make_sky(8, masked=False), model)
    assert np.all(curves.unfiltered < curves.matched)
    assert np.all(curves.unfiltered > 0.02 * curves.matched)


def test_texture_and_its_amplitude_curve(masked_sky, masked_precision):
    sky = plant(masked_sky, [Source(texture(), 250, -20, 12, -8e-5)])
    limits = Limits(250, -20, 10, 6, 25)
    expected, at_amplitude = reference.ln_texture_evidence(sky, masked_precision, limits)
    found = measure(sky, texture(), limits)
    assert_agrees(found, expected)
    curve = [
        at_amplitude(epsilon) - expected for epsilon in from_candidates.magnitudes(texture())[::100]
    ]
    np.testing.assert_allclose(found.ln_magnitude_ratio[::100], curve, atol=0.1)


def test_very_sharp_peak_in_wide_limits():
    model = replace(bubble(), amplitude_range=(0, 2e-3))
    sky = plant(make_sky(8, masked=False), [Source(model, 52, 33, 40, 6e-4)])
    found = measure(sky, model, Limits(50, 30, 20, 20, 70), tolerance=0.02)
    narrow = Limits(found.lon_deg, found.lat_deg, 3, found.size_deg - 3, found.size_deg + 3)
    sizes, weights, q, information = reference.statistics(
        sky, reference.precision(sky), [reference.bubble_profile], narrow, nodes=(30, 20, 16)
    )
    q = q[..., 0]
    information = information[..., 0, 0]
    density = (
        np.sin(np.radians(sizes))[:, None]
        * np.radians(1)
        / np.cos(np.radians(2))
        / (4 * np.pi * 4e-3)
    )
    expected = reference.logsumexp(
        q**2 / information / 2, b=weights * density * np.sqrt(2 * np.pi / information)
    )
    assert expected > 200
    assert_agrees(found, expected)
    assert (found.lon_deg, found.lat_deg, found.size_deg) == pytest.approx((52, 33, 40), abs=2)
    assert found.amplitude == pytest.approx(6e-4, rel=0.1)


def test_papers_method_on_the_whole_sky_is_exact(planted, planted_evidence):
    assert_agrees(
        measure(planted, bubble(), AT_THE_EDGE, method="paper", patch_radius_deg=180),
        planted_evidence,
    )


@pytest.mark.parametrize("settings", [{"patch_radius_deg": 30}, {"patch_memory_mb": 1}])
def test_papers_method_owns_up_to_a_small_or_coarse_patch(planted, planted_evidence, settings):
    found = measure(planted, bubble(), AT_THE_EDGE, method="paper", **settings)
    assert_agrees(found, planted_evidence, largest_error=np.inf)
    assert found.ln_evidence_ratio_error < abs(found.ln_evidence_ratio - planted_evidence) + 0.15


def test_what_lies_under_the_mask_changes_nothing(planted):
    def evidence(junk):
        sky = Observation.from_arrays(
            np.where(planted.mask, planted.data, junk),
            mask=planted.mask,
            fwhm_arcmin=500,
            noise_rms_uK=5,
        )
        return [
            measure(sky, bubble(), AT_THE_EDGE, method=each, patch_memory_mb=1)
            for each in ("corrected", "paper")
        ]

    assert evidence(0.0) == evidence(1e9)


def test_results_are_galactic_in_any_frame():
    source = Source(bubble(), 100, 18, 24, 2e-4)
    sky = make_sky(masked=False, frame="equatorial")
    hottest = healpy.pix2ang(16, source_map(sky, [source]).argmax(), lonlat=True)
    galactic = healpy.Rotator(coord="CG")(hottest, lonlat=True)
    assert healpy.rotator.angdist(galactic, (100, 18), lonlat=True) < 0.06
    found = measure(plant(sky, [source]), bubble(), AT_THE_EDGE)
    assert (found.lon_deg, found.lat_deg) == pytest.approx((100, 18), abs=4)
    assert found.ln_evidence_ratio > 10


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ({"bubble": [Limits(0, 0, 1, 0.5, 2)]}, "outside the prior"),
        ({"bubble": [Limits(0, 0, 90, 2, 9)]}, "too wide"),
        ({"bubbles": [AT_THE_EDGE]}, "not among"),
        ({"bubble": []}, "no bubble is listed"),
    ],
)
def test_unusable_lists_are_refused(masked_sky, candidates, message):
    with pytest.raises(InputError, match=message):
        search(masked_sky, [bubble()], candidates=candidates)


@pytest.mark.multinest
@pytest.mark.parametrize(
    "model", [bubble(), bubble(edge=True), texture()], ids=["bubble", "edge", "texture"]
)
def test_multinest_agrees_with_quadrature(planted, model):
    exact = measure(planted, model, AT_THE_EDGE, integrator="quadrature")
    sampled = measure(planted, model, AT_THE_EDGE, integrator="multinest")
    assert sampled.ln_evidence_ratio_error < 0.2
    assert sampled.ln_evidence_ratio == pytest.approx(
        exact.ln_evidence_ratio, abs=3 * sampled.ln_evidence_ratio_error
    )
    assert (sampled.lon_deg, sampled.size_deg) == pytest.approx(
        (exact.lon_deg, exact.size_deg), abs=0.2
    )
    if model.shared_amplitude:
        np.testing.assert_allclose(
            np.exp(sampled.ln_magnitude_ratio), np.exp(exact.ln_magnitude_ratio), atol=0.15
        )
