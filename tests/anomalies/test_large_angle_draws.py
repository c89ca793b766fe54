"""The kernel of the large-angle statistics, and their null skies without maps."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from scipy.stats import ks_2samp

from pycore.anomalies.large_angle import direct, projection
from pycore.anomalies.large_angle.measure import Cuts, LargeAngles
from pycore.sky.template_fit import fit_weights
from pycore_kernels import pixel_sums
from tests import reference
from tests.skies import dirty_sky


@pytest.mark.parametrize("level", range(pixel_sums.HIGHEST_LEVEL + 1))
@pytest.mark.parametrize(("precision", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("nside", [1, 16])
def test_the_kernel_sums_as_numpy_does(nside, precision, error, level):
    rows = np.random.default_rng(0).standard_normal((12, 12 * nside**2)).astype(precision)
    maps, vectors = rows[:5], rows[5:]
    products = np.empty((5, 7))
    antipodal = np.empty(5)
    pixel_sums.sum_over_pixels(maps, vectors, nside, products, antipodal, level)

    exact = maps.astype(float)
    lon, lat = healpy.pix2ang(nside, np.arange(maps.shape[1]), lonlat=True)
    opposite = healpy.ang2pix(nside, lon + 180, -lat, lonlat=True)
    np.testing.assert_allclose(products, exact @ vectors.T, atol=error)
    np.testing.assert_allclose(antipodal, np.sum(exact * exact[:, opposite], axis=1), atol=error)


def test_the_covariance_is_that_of_the_pixels_less_the_templates_fit():
    sky = dirty_sky(4, fwhm_arcmin=1200, frame="ecliptic")
    measure = LargeAngles(sky, ["s_half", "alignment"])
    weights = fit_weights(sky)
    units = np.eye(sky.mask.size)[sky.mask]
    seen = measure.projection(units - units @ weights.T @ sky.templates)
    rows = np.hstack([seen.modes[:, 4:], seen.filtered])
    expected = rows.T @ reference.covariance(sky) @ rows

    found = direct.covariance(measure.projection, weights)
    rms = np.sqrt(expected.diagonal())
    assert np.abs((found - expected) / np.outer(rms, rms)).max() < 1e-4


@pytest.fixture(scope="module")
def healpy_maps(masked_sky):
    rng = np.random.default_rng(5)
    ell, m = healpy.Alm.getlm(masked_sky.lmax)
    rms = np.sqrt(masked_sky.signal_spectrum[ell] / np.where(m > 0, 2, 1))
    alms = rms * rng.standard_normal((1500, 2 * ell.size)).view(complex)
    maps = np.array([healpy.alm2map(alm, masked_sky.nside) for alm in alms])
    maps += np.sqrt(masked_sky.white_variance) * rng.standard_normal(maps.shape)
    return np.where(masked_sky.mask, maps, 0).astype(np.float32)


def test_draws_are_distributed_as_healpys_skies(masked_sky, healpy_maps, monkeypatch):
    monkeypatch.setattr(projection, "MODES_LMAX", 24)
    measure = LargeAngles(masked_sky, cuts=Cuts(parity_lmax=15), scans=False)
    draws = direct.direct_draws(measure, fit_weights(masked_sky), [healpy_maps[:500]])
    normals = np.random.default_rng(6).standard_normal((3000, draws.size), np.float32)
    drawn = draws.measure_normals(normals)

    assert ks_2samp(drawn, measure.measure_maps(healpy_maps[500:])).pvalue.min() > 1e-3
    np.testing.assert_allclose(draws.measure_normals(normals[7:8]), drawn[7:8], rtol=1e-10)


def test_no_draws_if_a_statistic_rests_on_higher_multipoles(masked_sky, healpy_maps, monkeypatch):
    monkeypatch.setattr(projection, "MODES_LMAX", 12)
    measure = LargeAngles(masked_sky, ["parity"], Cuts(parity_lmax=20))
    assert direct.direct_draws(measure, fit_weights(masked_sky), [healpy_maps[:500]]) is None


def test_a_mask_with_no_opposite_pixels_has_draws(masked_sky, healpy_maps, monkeypatch):
    monkeypatch.setattr(projection, "MODES_LMAX", 24)
    north = masked_sky.mask & (np.arange(masked_sky.mask.size) < masked_sky.mask.size // 3)
    sky = replace(masked_sky, mask=north)
    measure = LargeAngles(sky, ["northern_variance"], scans=False)
    maps = healpy_maps * north
    draws = direct.direct_draws(measure, fit_weights(sky), [maps[:500]])
    normals = np.random.default_rng(6).standard_normal((1000, draws.size), np.float32)
    assert ks_2samp(draws.measure_normals(normals), measure.measure_maps(maps[500:])).pvalue > 1e-3
