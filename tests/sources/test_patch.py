import healpy
import numpy as np
import pytest

from pycore.sky import harmonics
from pycore.sky.geometry import disc_pixels, from_galactic
from pycore.sky.radial_table import radial_table
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.spectrum import builtin_spectrum
from pycore.sources.evidence.patch import Patch, covariance_bytes
from pycore.sources.paper import degraded_patch
from pycore_kernels import patch as kernels
from tests import reference
from tests.skies import make_sky


def test_covariance_kernel_equals_legendre_sums_from_pole_to_antipode():
    rng = np.random.default_rng(0)
    points = np.vstack(
        [rng.standard_normal((250, 3)), [0, 0, 1] + 0.01 * rng.standard_normal((50, 3)), np.eye(3)]
    )
    points = np.vstack([points, -points[-20:]])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    signal = builtin_spectrum("wmap7")[:500]
    noise = 0.02 * healpy.gauss_beam(0.03, 300) ** 2
    scale = rng.random(len(points))
    diagonal = rng.random(len(points))
    matrix = np.zeros((len(points), len(points)))
    kernels.fill_covariance(
        radial_table(signal), radial_table(noise), scale, diagonal, points.T.copy(), matrix, 2
    )
    cosines = points @ points.T
    scaled_noise = np.outer(scale, scale) * reference.series(noise, cosines)
    expected = reference.series(signal, cosines) + scaled_noise
    np.testing.assert_allclose(matrix, np.tril(expected + np.diag(diagonal)), atol=2e-4, rtol=0)


def test_patch_equals_dense_algebra(masked_sky, masked_precision):
    pixels = np.flatnonzero(masked_sky.mask)
    patch = Patch.of(masked_sky, pixels, masked_sky.white_variance[pixels])
    expected = masked_precision @ masked_sky.data[pixels]
    np.testing.assert_allclose(
        patch.solve(masked_sky.data[pixels]), expected, atol=1e-5 * np.abs(expected).max()
    )
    centre = from_galactic(40, 15)
    profiles = reference.bubble_profile, reference.edge_profile
    windows = np.array([reference.window(profile, 20, masked_sky.lmax) for profile in profiles])
    templates = np.array(
        [
            reference.series(each * masked_sky.transfer, patch.directions @ centre)
            for each in windows
        ]
    )
    np.testing.assert_allclose(
        patch.information(windows[None], centre[None])[0, 0],
        templates @ masked_precision @ templates.T,
        rtol=1e-5,
    )


def test_patch_stays_positive_definite_at_very_low_noise():
    sky = make_sky(64, masked=False, fwhm_arcmin=200, rms=0.01)
    pixels = disc_pixels(64, from_galactic(0, 0), 20)
    whitened = Patch.of(sky, pixels, sky.white_variance[pixels]).whiten(sky.data[pixels][None])
    assert np.mean(whitened**2) == pytest.approx(1, abs=0.15)


def test_smoothing_scales_are_those_of_table_2():
    widths = [degraded_patch.smoothing_fwhm_arcmin(nside) for nside in (256, 128, 64)]
    np.testing.assert_allclose(widths, [33.9, 67.7, 135.2], atol=0.05)


@pytest.mark.parametrize("budget", [1e6, 3e7, 1e9])
def test_memory_rule_takes_the_finest_resolution_that_fits(budget):
    sky = make_sky(128, masked=False)
    centre = from_galactic(10, 50)
    nside, pixels = degraded_patch.choose_pixels(sky, centre, 30, budget)
    assert (
        covariance_bytes(pixels.size)
        <= budget
        < covariance_bytes(disc_pixels(2 * nside, centre, 30).size)
    )


def test_degraded_patch_with_correlated_noise_is_whitened():
    sky = make_sky(128, fwhm_arcmin=30, rms=250)
    inverse = InverseCovariance(sky)
    rng = np.random.default_rng(0)
    nside, pixels = degraded_patch.choose_pixels(sky, from_galactic(90, 60), 40, 3e7)
    made = degraded_patch.make_patch(sky, inverse.filter(sky.data, accuracy=1), nside, pixels)
    data = made.data + rng.normal(0, np.sqrt(degraded_patch.REGULARISING_VARIANCE), pixels.size)
    assert nside == 32
    assert np.mean(made.patch.whiten(data[None]) ** 2) == pytest.approx(
        1, abs=4 * np.sqrt(2 / pixels.size)
    )


def test_mask_is_filled_with_the_conditional_mean(masked_sky, masked_precision):
    filled = degraded_patch.fill_mask(
        masked_sky, InverseCovariance(masked_sky).filter(masked_sky.data, accuracy=1e-6)
    )
    hidden = np.array(healpy.pix2vec(16, np.flatnonzero(~masked_sky.mask))).T
    cross = reference.series(
        masked_sky.signal_spectrum, hidden @ reference.directions(masked_sky).T
    )
    np.testing.assert_allclose(
        filled[~masked_sky.mask],
        cross @ masked_precision @ masked_sky.data[masked_sky.mask],
        atol=1e-3,
    )
    assert abs(harmonics.analyse(filled, 4)[0]) < 1
