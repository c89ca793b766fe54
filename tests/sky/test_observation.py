from operator import attrgetter

import healpy
import numpy as np
import pytest

from pycore import InputError, Observation, galactic_mask, simulate
from pycore.sky.checks.plausibility import require_plausible_power
from pycore.sky.degrade import degrade
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.spectrum import BUILTIN_SPECTRA, builtin_spectrum
from tests.skies import make_sky

BLANK = np.zeros(768)
USUAL = {"fwhm_arcmin": 900, "noise_rms_uK": 3}


def test_noise_forms_agree():
    forms = (
        {"noise_rms_uK": 3},
        {"noise_variance_uK2": BLANK + 9},
        {"noise_cl_uK2": 9 * 4 * np.pi / 768},
    )
    for form in forms:
        observation = Observation.from_arrays(BLANK, fwhm_arcmin=900, **form)
        np.testing.assert_allclose(observation.noise.variance, 9)


def test_missing_values_are_masked_and_the_input_is_left_alone():
    data = np.ma.masked_array(np.ones(2 * 768, ">f4")[::2])
    data[0] = healpy.UNSEEN
    data[1] = np.nan
    data[2] = np.ma.masked
    observation = Observation.from_arrays(data, **USUAL)
    assert np.flatnonzero(~observation.mask).tolist() == [0, 1, 2]
    assert observation.data.sum() == 765
    assert np.isnan(data[1])


def test_finer_byte_mask_keeps_only_whole_pixels():
    mask = np.ones(12 * 32**2, np.uint8)
    mask[healpy.ang2pix(32, 1.0, 2.0)] = 0
    masked = np.flatnonzero(~Observation.from_arrays(BLANK, mask=mask, **USUAL).mask)
    assert masked.tolist() == [healpy.ang2pix(8, 1.0, 2.0)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise_rms_uK": 0}, "positive"),
        ({"noise_rms_uK": -2}, "positive"),
        ({"noise_cl_uK2": 1}, "exactly one"),
        ({"noise_rms_uK": np.ones(48)}, "Nside"),
        ({"mask": BLANK}, "leave only 0"),
        ({"mask": BLANK + 2}, "between 0 and 1"),
        ({"mask": np.ones(100)}, "shape"),
        ({"spectrum": "wmap5"}, "built-in"),
        ({"spectrum": builtin_spectrum("wmap7")[:12]}, "spectrum ends at l = 11"),
        ({"fwhm_arcmin": None, "beam": np.ones(12)}, "beam ends at l = 11"),
        ({"fwhm_arcmin": None, "beam": np.full(99, 0.9)}, "not normalised"),
        ({"fwhm_arcmin": None, "beam": healpy.gauss_beam(0.2, 99)[2:]}, "beam starts at l = 2"),
        ({"fwhm_arcmin": None, "beam": healpy.gauss_beam(0.2, 99)[1:]}, "beam starts at l = 1"),
        ({"fwhm_arcmin": None, "beam": np.r_[np.ones(50), 1e200]}, "no B_l"),
        ({"fwhm_arcmin": None, "beam": builtin_spectrum("wmap7")}, "no B_l"),
        ({"fwhm_arcmin": 1e200}, "fwhm_arcmin"),
        ({"fwhm_arcmin": -900}, "fwhm_arcmin"),
        ({"fwhm_arcmin": "wide"}, "real numbers"),
        ({"noise_rms_uK": 1e200}, "rms_uK is 1e.200"),
        ({"noise_rms_uK": 1e-200}, "rms_uK is 1e-200"),
        ({"noise_rms_uK": BLANK + 1e200}, "leaves no pixel"),
        ({"noise_rms_uK": BLANK + 1e-7}, "check its unit"),
        ({"noise_rms_uK": np.linspace(-3, 3, 768)}, "of the noise itself"),
        ({"noise_rms_uK": None, "noise_cl_uK2": 1e308}, "cl_uK2"),
        ({"noise_rms_uK": None, "noise_cl_uK2": BLANK + 1}, "one number"),
        ({"mask": BLANK + 1j}, "real numbers"),
        ({"mask": ~galactic_mask(8, cut_deg=15)}, "inverted"),
        ({"spectrum": builtin_spectrum("wmap7")[2:]}, "starts at l = 2"),
        ({"spectrum": builtin_spectrum("wmap7") * 1e200}, "C_l in uK"),
        ({"frame": "icrs"}, "frame"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Observation.from_arrays(BLANK, **{**USUAL, **change})


@pytest.mark.parametrize("name", BUILTIN_SPECTRA)
def test_builtin_spectra_have_the_first_acoustic_peak(name):
    ell = np.arange(1000)
    d_ell = builtin_spectrum(name)[:1000] * ell * (ell + 1) / (2 * np.pi)
    assert 218 <= d_ell.argmax() <= 223
    assert 5600 < d_ell.max() < 5850


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_wrong_unit_is_caught(masked_sky, factor):
    require_plausible_power(masked_sky.with_data(masked_sky.data + 2.7e6))
    with pytest.raises(InputError, match="unit"):
        require_plausible_power(masked_sky.with_data(masked_sky.data * factor))


@pytest.mark.parametrize("pixel_window", [True, False])
def test_degraded_sky_follows_its_own_model(pixel_window):
    coarse = degrade(make_sky(128, fwhm_arcmin=60, rms=30, pixel_window=pixel_window), 32)
    count = coarse.mask.sum()
    chi_squared = InverseCovariance(coarse).norm(coarse.data, accuracy=1e-4)
    assert chi_squared / count == pytest.approx(1, abs=0.05)


def test_partly_masked_pixels_get_the_variance_that_they_have():
    mask = np.random.default_rng(0).random(12 * 64**2) > 0.3
    whole = make_sky(64, masked=False, rms=0.5)
    holed = Observation.from_arrays(whole.data, mask=mask, fwhm_arcmin=125, noise_rms_uK=0.5)
    exact = degrade(whole, 16)
    partial = degrade(holed, 16)
    used = partial.mask & (partial.noise.variance > 1.01 * exact.noise.variance)
    added_variance = partial.noise.variance[used] - exact.noise.variance[used]
    pulls = (partial.data - exact.data)[used] / np.sqrt(added_variance)
    assert pulls.std() == pytest.approx(1, abs=0.1)


def test_very_noisy_pixels_do_not_pass_for_a_wrong_unit():
    variance = np.where(np.arange(768) % 3, 4.0, 1e10)
    sky = simulate(
        Observation.from_arrays(BLANK, fwhm_arcmin=900, noise_variance_uK2=variance), seed=0
    )
    assert require_plausible_power(sky) is None


@pytest.mark.parametrize(
    "name", ["data", "mask", "noise.variance", "beam", "spectrum", "white_variance", "transfer"]
)
def test_arrays_cannot_be_edited(masked_sky, name):
    with pytest.raises(ValueError, match="read-only"):
        attrgetter(name)(masked_sky)[5] = 0


def test_short_beam_leaves_the_spectrum_whole():
    whole = Observation.from_arrays(BLANK, **USUAL)
    short = Observation.from_arrays(BLANK, beam=whole.beam[:60], noise_rms_uK=3)
    np.testing.assert_array_equal(short.spectrum, builtin_spectrum("planck2018"))
    np.testing.assert_allclose(short.signal_spectrum, whole.signal_spectrum)
    np.testing.assert_allclose(short.white_variance, whole.white_variance)


def test_builtin_spectrum_is_a_copy():
    builtin_spectrum("wmap7")[2] = 0.0
    assert builtin_spectrum("wmap7")[2] > 0


def test_with_data_copies_the_map_and_ignores_what_is_masked(masked_sky):
    pixels = np.where(masked_sky.mask, 1.0, np.nan)
    other = masked_sky.with_data(pixels)
    pixels[:] = 2.0
    np.testing.assert_array_equal(other.data, masked_sky.mask)


@pytest.mark.parametrize("shape", [(768,), (3, 3072), (1, 3072), ()])
def test_with_data_refuses_another_shape(masked_sky, shape):
    with pytest.raises(InputError, match="Nside 16"):
        masked_sky.with_data(np.zeros(shape))


@pytest.mark.parametrize("missing", [np.nan, np.inf, healpy.UNSEEN, np.ma.masked])
def test_with_data_refuses_a_missing_value_in_a_kept_pixel(masked_sky, missing):
    pixels = np.ma.masked_array(masked_sky.data.copy())
    pixels[np.argmax(masked_sky.mask)] = missing
    with pytest.raises(InputError, match="no value in 1 of the pixels"):
        masked_sky.with_data(pixels)
