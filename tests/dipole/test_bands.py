"""The vector in bands of ℓ."""

import json
from dataclasses import replace

import healpy
import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import kstest

import pycore
from pycore import dipole
from pycore.dipole import Bands, DipoleSettings
from pycore.dipole.scan.response import band_response
from pycore.sky.geometry import from_galactic
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky


def exact_fisher(sky, limits):
    """½ tr(C⁻¹ ∂C C⁻¹ ∂C) between all components of all bands."""
    exact = dense.Likelihood(sky, limits[-1][1])
    variances = exact.spectrum[exact.degrees]
    inverse = np.linalg.solve(np.eye(variances.size) + exact.precision * variances, exact.precision)
    products = []
    for lowest, highest in limits:
        in_band = (exact.degrees >= lowest) & (exact.degrees <= highest)
        for direction in exact.directions:
            half = direction * in_band * variances
            products.append(inverse @ (half + half.T))
    return np.einsum("iab,jba->ij", products, products, optimize=True) / 2


def gaussian_bands(vectors, rng, sd=0.05):
    """Bands about these true vectors, with independent errors."""
    noise = sd * rng.standard_normal((61, *np.shape(vectors)))
    noise -= noise[1:].mean(axis=0)
    limits = 2 + np.arange(2 * len(vectors)).reshape(-1, 2)
    return Bands(limits, vectors + noise[0], noise[1:], np.zeros(np.shape(vectors)), nside=16)


def test_the_response_equals_dense_algebra_with_its_leakage():
    sky = dirty_sky(8, fwhm_arcmin=500)
    limits = [(2, 5), (6, 7), (8, 11)]
    exact = exact_fisher(sky, limits)
    sd = np.sqrt(exact.diagonal())
    assert np.all(np.diagonal(exact / np.outer(sd, sd), offset=3) > 0.07)

    response = band_response(sky.workspace.inverse, limits, None, seed=0)
    np.testing.assert_allclose((response - exact) / np.outer(sd, sd), 0, atol=0.06)


@pytest.mark.parametrize("spectrum", ["fixed", "sampled"])
def test_a_planted_band_is_recovered_in_galactic_axes_and_stays_out_of_the_others(spectrum):
    heights = healpy.pix2vec(8, np.arange(768))[2]
    blank = pycore.Observation.from_arrays(
        np.zeros(768), mask=heights > -0.5, fwhm_arcmin=500, noise_rms_uK=5, frame="equatorial"
    )
    settings = DipoleSettings(lmax=14, spectrum=spectrum, scan={"bands": [2, 8, 10, 14]})
    planted = {"amplitude": 0.1, "lmin": 9, "lmax": 10}

    # Opposite modulations of one sky share its scatter.
    changes = []
    for seed in range(24):
        skies = [
            dipole.simulate(blank, lon_deg=lon, lat_deg=lat, seed=seed, **planted)
            for lon, lat in ((200, -30), (20, 30))
        ]
        ahead, behind = (dipole.measure_bands(sky, settings).vectors for sky in skies)
        changes.append((ahead - behind) / 2)

    truth = np.outer([0, 0.1, 0], from_galactic(200, -30))
    # The response has an error of its own, of about 2% of what is planted.
    errors = np.hypot(np.std(changes, axis=0) / np.sqrt(len(changes)), 0.002)
    assert errors.max() < 0.012
    np.testing.assert_array_less(np.abs(np.mean(changes, axis=0) - truth), 3 * errors)


def test_the_bands_statistics_are_fair_about_a_common_vector():
    rng = np.random.default_rng(0)
    found = [gaussian_bands(np.tile([0.06, 0, 0.08], (4, 1)), rng) for _ in range(400)]
    p_values = np.array([bands.agreement_p_value for bands in found])
    assert kstest(p_values - 0.5 / 61, "uniform").pvalue > 0.01
    assert np.mean([bands.agreement_chi_squared for bands in found]) == pytest.approx(9, abs=0.75)

    assert np.mean([np.sum(bands.vectors**2, axis=1) for bands in found]) > 1.6 * 0.1**2
    assert np.mean([bands.amplitudes**2 for bands in found]) == pytest.approx(0.1**2, rel=0.12)
    pulls = [(bands.common_vector - [0.06, 0, 0.08]) / bands.common_sd for bands in found]
    assert np.std(pulls) == pytest.approx(1, abs=0.12)


def test_the_words_say_what_the_bands_show():
    rng = np.random.default_rng(0)
    apart = gaussian_bands(np.array([[0.5, 0, 0], [0, 0, 0]]), rng)
    assert "do not agree" in repr(apart)
    assert "motion" not in repr(apart)
    moved = replace(apart, motion_shifts=np.array([[0, 0, 0.002], [0, 0, 0.02]]))
    sigmas = 0.02 * np.sqrt(np.linalg.inv(moved.covariances[1])[2, 2])
    assert f"vector by 0.0200 ({sigmas:.1f}σ) at ℓ = 4–5." in moved.summary()["caveats"][0]

    for blind in (gaussian_bands(np.zeros((count, 3)), rng, sd=3) for count in (1, 2)):
        assert "not measured" in repr(blind)
        assert "agree" not in repr(blind)
        assert blind.figure().axes


def test_a_strong_band_stands_out_with_the_fewest_null_skies():
    blank = make_sky(8, fwhm_arcmin=500, masked=False)
    sky = dipole.simulate(blank, amplitude=0.6, lon_deg=0, lat_deg=20, lmax=16, seed=1)
    bands = dipole.measure_bands(sky, DipoleSettings(lmax=16, null_skies=20))
    assert "≲ 0.024" in repr(bands)
    assert "No band's vector stands out" not in repr(bands)


def test_a_run_writes_the_bands_that_a_script_gets(tmp_path):
    sky = make_sky(8, fwhm_arcmin=500)
    settings = DipoleSettings(lmax=6, spectrum="fixed", target_ess=50, scan={"bands": [2, 8, 16]})
    result = dipole.infer(sky, settings)
    bands = dipole.measure_bands(sky, settings)
    np.testing.assert_array_equal(result.bands.vectors, bands.vectors)
    assert "9–16" in str(result)
    assert result.data_sha256 == sky.data_sha256

    pycore.write_results(tmp_path / "out", sky, dipole=result)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["dipole"]["bands"] == bands.summary()
    table = Table.read(tmp_path / "out" / "dipole_bands.ecsv")
    np.testing.assert_allclose(table["vector_z"], bands.vectors[:, 2])
    assert "The vector in bands" in (tmp_path / "out" / "report.html").read_text()
    assert pycore.open_run(tmp_path / "out").dipole.bands.summary() == bands.summary()
