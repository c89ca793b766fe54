"""The local-variance dipole, against healpy."""

from functools import partial

import healpy
import numpy as np
import pytest

import pycore
from pycore.anomalies.local_variance import LocalVariance, resolution, statistic, why_skipped
from pycore.anomalies.local_variance.discs import Discs, KeptModes
from pycore.anomalies.skies import BulkSkies
from pycore.simulations.measuring import mean_of_others
from pycore.sky.geometry import from_galactic, separation
from pycore.sky.view import MapView
from pycore_kernels.disc_variance import HIGHEST_LEVEL
from tests.skies import make_sky

NAME = "local_variance_dipole"
CENTRES = np.transpose(healpy.pix2vec(16, np.arange(3072)))
FEW_SKIES = 64


def slow_variances(maps, mask, centres, radius_deg):
    """[sky, disc], and NaN for a disc that is dropped."""
    nside = healpy.npix2nside(mask.size)
    modes = np.column_stack([np.ones(mask.size), *healpy.pix2vec(nside, np.arange(mask.size))])
    rest = maps - (modes @ np.linalg.lstsq(modes[mask], maps[:, mask].T, rcond=None)[0]).T
    variances = np.full((len(maps), len(centres)), np.nan)
    for index, centre in enumerate(centres):
        disc = healpy.query_disc(nside, centre, np.radians(radius_deg))
        kept = disc[mask[disc]]
        if kept.size > 0.1 * disc.size and kept.size >= 3:
            variances[:, index] = rest[:, kept].var(axis=1)
    return variances


def blank(nside, fwhm_arcmin, mask=None):
    return pycore.Observation.from_arrays(
        np.zeros(12 * nside**2), fwhm_arcmin=fwhm_arcmin, noise_variance_uK2=4.0, mask=mask
    )


def modulated(pixels, amplitude, direction):
    nside = healpy.npix2nside(pixels.shape[-1])
    return pixels * (1 + amplitude * direction @ healpy.pix2vec(nside, np.arange(12 * nside**2)))


@pytest.fixture(scope="module", autouse=True)
def few_reference_skies():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistic, "REFERENCE_SKIES", FEW_SKIES)
        yield


@pytest.fixture(scope="module")
def sky():
    return make_sky(32, fwhm_arcmin=120, frame="ecliptic")


@pytest.fixture(scope="module")
def measure(sky, few_reference_skies):
    return LocalVariance(sky, seed=3, radius_deg=9)


@pytest.mark.parametrize("nside", [2, 16])
def test_the_kernel_gives_the_variance_in_each_disc(nside):
    rng = np.random.default_rng(0)
    mask = rng.random(12 * nside**2) < 0.7
    maps = 30 * rng.standard_normal((19, mask.size)) + 100
    centres = np.vstack([CENTRES[::97], [[0, 0, 1], [0, 0, -1], [1, 0, 0]]])
    radii = [7.3, 33.0, 89.0]
    discs = Discs(mask, np.tile(centres, (3, 1)), np.radians(radii).repeat(len(centres)))
    expected = np.hstack([slow_variances(maps, mask, centres, radius) for radius in radii])

    assert np.array_equal(discs.is_kept, ~np.isnan(expected[0]))
    for level in range(HIGHEST_LEVEL + 1):
        for kind, tolerance in (np.float64, 1e-9), (np.float32, 0.1):
            found = discs.variances(maps.astype(kind), KeptModes(mask), level)
            np.testing.assert_allclose(found, expected[:, discs.is_kept], atol=tolerance, rtol=0)


def test_it_matches_a_direct_fit_in_another_frame(sky, measure):
    nulls = BulkSkies(sky, 3, "local variance").maps(range(FEW_SKIES))
    centres = healpy.Rotator(coord="GE")(CENTRES.T).T
    [values] = measure.measure_maps(sky.data[None])
    scanned = [each.scan.value for each in measure.descriptions[1:]]
    assert scanned == [4, 6, 8, 9, 10, 12, 16, 20]
    assert values[0] == values[1 + scanned.index(9)]

    for radius in 16, 9:
        variances = slow_variances(np.vstack([sky.data, nulls]), sky.mask, centres, radius)
        excess = variances / variances[1:].mean(axis=0) - 1
        kept = ~np.isnan(excess[0])
        errors = excess[1:, kept].std(axis=0)
        design = np.column_stack([np.ones(3072), CENTRES])[kept] / errors[:, None]
        dipole = np.linalg.lstsq(design, excess[0, kept] / errors, rcond=None)[0][1:]
        assert values[1 + scanned.index(radius)] == pytest.approx(np.linalg.norm(dipole), abs=1e-5)

    assert separation(from_galactic(*measure.directions(sky.data)[NAME]), dipole) < 1e-3
    drawn = measure.details(sky.data, nulls)["local_variance"]["excess"]
    np.testing.assert_allclose(drawn, excess[0], atol=1e-3)


def test_it_ignores_a_monopole_a_dipole_and_what_is_masked(sky, measure):
    x, _, z = healpy.pix2vec(32, np.arange(sky.data.size))
    dirty = np.where(sky.mask, sky.data + 2.7e6 + 3000 * x - 1000 * z, 1e5)
    clean, found = measure.measure_maps(np.array([sky.data, dirty]))
    np.testing.assert_allclose(found, clean, atol=1e-9)


def test_a_sky_has_one_value_in_any_block_and_nearly_in_either_precision(sky, measure):
    maps = BulkSkies(sky, 0, "test").maps(range(19))
    together = measure.measure_maps(maps)
    for index in 0, 7, 18:
        assert np.array_equal(measure.measure_maps(maps[index : index + 1])[0], together[index])
    assert np.array_equal(measure.measure_maps(maps, scans=False), together[:, :1])
    np.testing.assert_allclose(measure.measure_maps(maps.astype(float)), together, atol=1e-5)


def test_a_planted_modulation_is_found_in_its_galactic_direction(sky, measure):
    pixels = modulated(sky.data, 0.4, from_galactic(230, -20, "ecliptic"))
    found = from_galactic(*measure.directions(pixels)[NAME])
    assert np.degrees(separation(found, from_galactic(230, -20))) < 15
    assert measure.measure_maps(pixels[None])[0, 0] == pytest.approx(0.8, abs=0.2)


def test_simulations_give_their_own_mean(sky, measure):
    """They share a level and a dipole of the variance, which the instrument does not know of."""
    plain = BulkSkies(sky, 0, "test").maps(range(40)).astype(float)
    uneven = 2 * modulated(plain, 0.3, np.array([1.0, 0.0, 0.0]))
    reduced = measure.reduce_block([MapView(sky, each) for each in uneven])
    values = measure.values_among(reduced, partial(mean_of_others, 0))
    usual = measure.measure_maps(plain)
    assert measure.measure_maps(uneven).min() > 1
    np.testing.assert_allclose(values.mean(axis=0), usual.mean(axis=0), rtol=0.2)


@pytest.mark.parametrize(
    ("nside", "fwhm_arcmin", "cap_deg", "words"),
    [(8, 300, 180, "holds 3.7 pixels"), (16, 640, 180, "beam, of 10.7°"), (16, 200, 30, "dipole")],
)
def test_a_map_that_does_not_allow_it_says_why(nside, fwhm_arcmin, cap_deg, words):
    colatitudes, _ = healpy.pix2ang(nside, np.arange(12 * nside**2))
    sky = blank(nside, fwhm_arcmin, colatitudes < np.radians(cap_deg))
    measure = LocalVariance(sky, seed=0)
    assert measure.descriptions == ()
    assert words in measure.skipped[NAME] == why_skipped(sky, 8.0)


def test_a_coarse_half_sky_is_used_as_it_is_with_the_radii_that_it_resolves():
    measure = LocalVariance(blank(16, 200, np.arange(3072) < 1536), seed=0)
    assert "as it is, at Nside 16 with a beam of 200′" in measure.descriptions[0].method
    assert measure.descriptions[1].scan.value == 8


def test_a_sharp_map_is_smoothed_from_its_kept_pixels_alone():
    mask = pycore.galactic_mask(128, cut_deg=15, holes=20, hole_radius_deg=2)
    sky = pycore.simulate(blank(128, 20, mask), seed=0)
    assert resolution.needs_smoothing(sky) and not resolution.needs_smoothing(blank(128, 60))

    def smoothed(pixels):
        return healpy.smoothing(pixels, np.radians(np.sqrt(60**2 - 20**2) / 60), iter=0)

    rest = healpy.remove_dipole(np.where(mask, sky.data, healpy.UNSEEN)) * mask
    expected = smoothed(rest)[mask] / smoothed(mask.astype(float))[mask]
    x, _, _ = healpy.pix2vec(128, np.arange(mask.size))
    dirty = np.where(mask, sky.data + 3000 * x, 1e5)
    [found] = resolution.Smoother(sky, KeptModes(mask))(dirty[None])
    np.testing.assert_allclose(found[mask], expected, atol=1e-3)
    assert not found[~mask].any()
