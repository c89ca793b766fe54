import healpy
import numpy as np
import pytest
from scipy.special import exprel

import pycore
from pycore import dipole
from pycore.dipole import DipoleSettings
from pycore.dipole.model import derived
from pycore.sky import harmonics
from pycore.sky.geometry import from_galactic
from pycore.sky.spectrum import builtin_spectrum
from tests.dipole import dense
from tests.skies import make_sky

SPECTRUM = builtin_spectrum("wmap7")[:8]
DEGREES = dense.labels(7)[0]


def covariance(vector):
    matrix = dense.operator(dense.direction_matrices(7), 6, 4, vector, -0.7)
    return matrix * SPECTRUM[DEGREES] @ matrix.T


def test_harmonic_dipole_is_the_transform_of_the_field():
    vector = np.array([0.1, -0.2, 0.3])
    alm = harmonics.analyse(vector @ np.array(healpy.pix2vec(8, np.arange(768))), 1)
    np.testing.assert_allclose(derived.harmonic_dipole(vector), alm[1:], atol=1e-7)


def test_second_order_correction_is_the_extra_power():
    variances = covariance(np.array([0.1, 0.2, -0.2])).diagonal()
    power = np.bincount(DEGREES, variances)[2:7] / (2 * np.arange(2, 7) + 1)
    correction = derived.second_order_correction(
        SPECTRUM, 0.3 * DipoleSettings(lmax=6, pivot=4).shape(-0.7)
    )
    np.testing.assert_allclose(correction[2:], power / SPECTRUM[2:7] - 1)


def test_biposh_coefficients_are_the_clebsch_gordan_sums():
    vector = np.array([0, 0, 0.2])
    ell = 4
    _, degrees, orders = dense.labels(7)
    orders = orders[degrees >= 2]
    degrees = degrees[degrees >= 2]
    rows = np.flatnonzero(degrees == ell)
    columns = np.flatnonzero((degrees == ell + 1) & (orders <= ell))
    pairs = covariance(vector)[rows, columns]

    # ⟨ℓ m, ℓ+1 −m | 1 0⟩, and a_ℓ,−m = (−1)^m a*_ℓm.
    m = np.arange(ell + 1)
    squares = 3 * ((ell + 1) ** 2 - m**2) / ((ell + 1) * (2 * ell + 1) * (2 * ell + 3))
    clebsch = (-1.0) ** (ell - m) * np.sqrt(squares)
    expected = np.sum(np.where(m, 2, 1) * (-1.0) ** m * clebsch * pairs)
    factor = derived.biposh_shape_factor(SPECTRUM, DipoleSettings(lmax=6, pivot=4).shape(-0.7))[ell]
    assert factor * derived.harmonic_dipole(vector)[0].real == pytest.approx(expected)
    assert derived.biposh_isotropic(SPECTRUM)[3] == pytest.approx(-np.sqrt(7) * SPECTRUM[3])


def test_forecast_is_that_of_shaikh_et_al():
    sky = pycore.Observation.from_arrays(np.zeros(12 * 128**2), fwhm_arcmin=10, noise_rms_uK=2)
    for lmax, pivot, alpha, sd in (64, 16, 0, 0.039), (256, 32, -0.7, 0.023):
        forecast = derived.forecast_sd(
            sky, DipoleSettings(lmax=lmax, pivot=pivot).shape(alpha)
        ) * np.sqrt(4 * np.pi / 3)
        assert forecast == pytest.approx(sd, abs=0.001)


@pytest.mark.parametrize("centre", [0, 0.03, 2])
def test_amplitude_density_is_noncentral_chi(centre):
    values = np.linspace(0.001, centre + 0.1, 200)
    gaussian = np.exp(-((values - centre) ** 2) / (2 * 0.02**2))
    over_directions = exprel(-2 * values * centre / 0.02**2)
    expected = np.sqrt(2 / np.pi) * values**2 / 0.02**3 * gaussian * over_directions
    np.testing.assert_allclose(derived.amplitude_density(values, centre, 0.02), expected, atol=1e-9)


def test_simulated_modulation_multiplies_the_sky():
    blank = make_sky(
        16,
        masked=False,
        fwhm_arcmin=0,
        rms=1e-3,
        pixel_window=False,
        spectrum=np.r_[SPECTRUM, np.full(60, 1e-12)],
    )
    plain = pycore.simulate(blank, seed=3).data
    factor = 1 + 0.3 * from_galactic(70, 20) @ np.array(healpy.pix2vec(16, np.arange(3072)))
    modulated = dipole.simulate(blank, amplitude=0.3, lon_deg=70, lat_deg=20, lmax=7, seed=3).data
    np.testing.assert_allclose(healpy.remove_dipole(modulated - plain * factor), 0, atol=0.01)
