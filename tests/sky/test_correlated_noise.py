"""Correlated noise and marginalised templates in C⁻¹, the simulator and the averaging."""

import healpy
import numpy as np
import pytest

import pycore
from pycore.sky import harmonics
from pycore.sky.degrade import degrade
from pycore.sky.null_skies import NullSkies
from pycore.sky.solver.covariance import SignalCovariance
from pycore.sky.template_fit import fit_templates
from tests import reference
from tests.skies import dirty_sky, foregrounds, make_sky, red_noise


@pytest.fixture(scope="module", params=[True, False], ids=["masked", "full"])
def sky(request):
    return dirty_sky(8, masked=request.param)


def error_in_sigmas(sky, found, expected, covariance):
    miss = found[sky.mask] - expected
    return np.sqrt(miss @ covariance @ miss)


def test_the_solve_matches_dense_algebra(sky):
    expected = reference.precision(sky) @ sky.data[sky.mask]
    found = sky.workspace.inverse.solve(sky.data, accuracy=1e-3)
    assert error_in_sigmas(sky, found, expected, reference.covariance(sky)) < 1e-3


def test_another_covariance_of_the_cmb_leaves_the_noise_alone(sky):
    spectrum = 2 * sky.signal_spectrum
    signal = SignalCovariance(spectrum, 6, lambda alm: harmonics.scale(alm, 3 * spectrum))
    found = sky.workspace.inverse.solve(sky.data, accuracy=1e-3, signal=signal)

    vectors = reference.directions(sky)
    power = np.where(np.arange(spectrum.size) <= 6, 3, 1) * spectrum
    covariance = reference.series(power, vectors @ vectors.T) + reference.noise_covariance(sky)
    inverse = reference.marginalised_inverse(covariance, vectors, reference.kept_templates(sky))
    assert error_in_sigmas(sky, found, inverse @ sky.data[sky.mask], covariance) < 1e-3


def test_amplitudes_and_errors_match_dense_least_squares(sky):
    vectors = reference.directions(sky)
    inverse = reference.marginalised_inverse(reference.covariance(sky), vectors)
    templates = np.array(reference.kept_templates(sky))
    covariance = np.linalg.inv(templates @ inverse @ templates.T)
    amplitudes = covariance @ templates @ inverse @ sky.data[sky.mask]

    fit = fit_templates(sky)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-3)
    assert np.all(np.abs(fit.amplitudes - amplitudes) < 0.01 * np.sqrt(covariance.diagonal()))


def test_the_cleaned_map_ignores_how_much_foreground_there_was(sky):
    brighter = sky.with_data(sky.data + 1e4 * sky.templates[0] - 50 * sky.templates[1])
    cleaned = fit_templates(brighter).cleaned
    np.testing.assert_allclose(cleaned, fit_templates(sky).cleaned, atol=1e-6)


def test_null_skies_have_the_covariance(sky):
    inverse = reference.precision(sky)
    library = NullSkies(sky.workspace.instrument, 1, "test")
    maps = [each.pixels[sky.mask] for block in library.blocks(range(40)) for each in block]
    maps += [pycore.simulate(sky, seed=seed).data[sky.mask] for seed in range(40)]
    modes = np.count_nonzero(sky.mask) - 6
    for some in maps[:40], maps[40:]:
        chi_squared = np.mean([pixels @ inverse @ pixels for pixels in some])
        assert abs(chi_squared - modes) < 4 * np.sqrt(2 * modes / 40)


@pytest.mark.parametrize("pixel_window", [True, False])
def test_averaging_carries_the_noise_and_the_templates(pixel_window):
    """The coarse covariance is held against the exact average of the fine one."""
    fine = dirty_sky(16, masked=False, fwhm_arcmin=900, pixel_window=pixel_window)
    coarse = degrade(fine, 8)
    parents = healpy.vec2pix(8, *reference.directions(fine).T)
    average = (parents == np.arange(coarse.mask.size)[:, None]) / 4

    np.testing.assert_allclose(coarse.templates, fine.templates @ average.T)
    exact = average @ reference.noise_covariance(fine) @ average.T
    for ell in 3, 8, 14:
        vectors = reference.directions(coarse)
        shell = reference.series(np.eye(ell + 1)[ell], vectors @ vectors.T)
        modelled = np.sum(shell * reference.noise_covariance(coarse))
        assert modelled == pytest.approx(np.sum(shell * exact), rel=0.03)


def test_noise_is_modelled_past_the_end_of_the_beam():
    beam = healpy.gauss_beam(np.radians(20), 30)
    blank = np.zeros(12 * 16**2)
    sky = pycore.Observation.from_arrays(
        blank, beam=beam, noise_rms_uK=1, noise_spectrum_uK2=red_noise(16)
    )
    np.testing.assert_array_equal(sky.smooth_spectrum[31:], red_noise(16)[31:])
    assert sky.unresolved_variance == 0


def test_a_template_that_averaging_removes_is_dropped():
    ripple = healpy.reorder(np.tile([1.0, -1, 1, -1], 12 * 8**2), n2r=True)
    sky = make_sky(16, masked=False, marginalise={"ripple": ripple, **foregrounds(16, 1)})
    coarse = degrade(sky, 8)
    vectors = reference.directions(coarse)
    covariance = reference.covariance(coarse)
    expected = (
        reference.marginalised_inverse(covariance, vectors, coarse.templates[1:]) @ coarse.data
    )
    found = coarse.workspace.inverse.solve(coarse.data, accuracy=1e-3)
    assert error_in_sigmas(coarse, found, expected, covariance) < 1e-3


DUST, SPUR = foregrounds(8).values()
HEIGHTS = healpy.pix2vec(8, np.arange(768))[2]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (np.zeros(768), "'last' is zero in every pixel"),
        (1.0 * (np.abs(HEIGHTS) < 0.1), "'last' is zero in every pixel"),
        (3 + HEIGHTS, "'last' is a monopole and dipole"),
        (np.float32(1e-6 * (SPUR + 2)), "'last' repeats 'spur'"),
        (DUST - 3 * SPUR, "'last' is a sum of the templates before it"),
        (np.ones(3072), "'last' has Nside 16 and the map 8"),
    ],
)
def test_a_useless_template_is_named(last, message):
    with pytest.raises(pycore.InputError, match=message):
        make_sky(8, marginalise={"dust": DUST, "spur": SPUR, "last": last})
