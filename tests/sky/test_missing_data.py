"""Every mark of a missing pixel does what a mask does, and no real pixel is lost."""

import healpy
import numpy as np
import pytest
from astropy.io import fits

from pycore import InputError, Observation, galactic_mask
from tests.inputs.files import load, write
from tests.skies import make_sky

SKY = make_sky(32, masked=False).data
KEEP = galactic_mask(32, cut_deg=15, holes=20, hole_radius_deg=3)
ALL_BUT_THREE = np.arange(SKY.size) % 4000 != 1500
NO_MARKS = np.ones(SKY.size)


def observe(data, **keys):
    return Observation.from_arrays(data, **{"fwhm_arcmin": 250, "noise_rms_uK": 5, **keys})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("keep", [KEEP, ALL_BUT_THREE, ~KEEP])
@pytest.mark.parametrize(
    "fill", [0, -999, -999.9, 9999, -32768, 1e20, healpy.UNSEEN * 1e6, healpy.UNSEEN * 1e-12]
)
def test_fill_values_are_masked(fill, keep, dtype):
    np.testing.assert_array_equal(observe(np.where(keep, SKY, fill).astype(dtype)).mask, keep)


@pytest.mark.parametrize("offset", [-3.7, 2.7255e6])
def test_map_times_its_mask_with_an_offset(offset):
    np.testing.assert_array_equal(observe(SKY * KEEP + offset).mask, KEEP)


def test_map_times_one_mask_and_given_another():
    other = galactic_mask(32, cut_deg=15, holes=20, hole_radius_deg=3, seed=1)
    np.testing.assert_array_equal(observe(SKY * KEEP, mask=other).mask, KEEP & other)


def test_what_lies_under_the_mask_decides_nothing():
    real_value = SKY[KEEP][0]
    noise = np.where(KEEP, 5, np.linspace(-1, 1e-9, SKY.size))
    sky = observe(np.where(KEEP, SKY, real_value), mask=KEEP, noise_rms_uK=noise)
    np.testing.assert_array_equal(sky.mask, KEEP)


@pytest.mark.parametrize("step", [0.01, 0.1, 1, 10, 40, 100])
@pytest.mark.parametrize("rounded", [np.round, np.trunc])
def test_rounded_map_keeps_its_zeros(step, rounded):
    assert observe(rounded(SKY / step) * step).mask.all()


def test_fill_in_a_rounded_map():
    integers = np.round(SKY).astype(np.int16)
    for keep in KEEP, ALL_BUT_THREE:
        np.testing.assert_array_equal(observe(np.where(keep, integers, -32768)).mask, keep)
    with pytest.raises(InputError, match=r"exactly zero.*give that mask"):
        observe(integers * KEEP)
    np.testing.assert_array_equal(observe(integers * KEEP, mask=KEEP).mask, KEEP)


def test_bright_pixel_and_repeated_pixels_are_no_fill():
    assert observe(SKY + 5000 * (np.arange(SKY.size) == 77)).mask.all()
    assert observe(healpy.ud_grade(SKY, 128)).mask.all()


@pytest.mark.parametrize("mark", [0, -1, np.nan, np.inf, 1e30, healpy.UNSEEN * 1e-6])
def test_marks_in_the_noise_or_the_mask(tmp_path, mark):
    np.testing.assert_array_equal(observe(SKY, noise_rms_uK=np.where(KEEP, 5, mark)).mask, KEEP)
    np.testing.assert_array_equal(observe(SKY, mask=np.where(KEEP, 1, mark)).mask, KEEP)
    noise = {
        "hits_map": write(tmp_path / "hits.fits", np.where(KEEP, 9.0, mark), ""),
        "sigma0_uK": 15,
    }
    found = load(write(tmp_path / "m.fits", SKY), noise=noise)
    np.testing.assert_allclose(found.noise.variance, np.where(KEEP, 25, np.inf))


@pytest.mark.parametrize("mask", [KEEP * np.uint8(255), KEEP + 0.2 * np.sin(np.arange(SKY.size))])
def test_mask_saved_as_an_image_or_ringing(mask):
    np.testing.assert_array_equal(observe(SKY, mask=mask).mask, KEEP)


@pytest.mark.parametrize("header", [0, 1])
@pytest.mark.parametrize("marked", ["map", "mask", "noise"])
def test_bad_data_card_in_any_file_and_header(tmp_path, marked, header):
    for name, values in {"map": SKY, "mask": NO_MARKS, "noise": 25 * NO_MARKS}.items():
        values = np.where(ALL_BUT_THREE | (name != marked), values, 7.7)
        healpy.write_map(tmp_path / f"{name}.fits", values, dtype=np.float32)
    fits.setval(tmp_path / f"{marked}.fits", "BAD_DATA", value=7.7, ext=header)
    noise = {"variance_map": tmp_path / "noise.fits"}
    found = load(tmp_path / "map.fits", unit="uK", mask=tmp_path / "mask.fits", noise=noise)
    np.testing.assert_array_equal(found.mask, ALL_BUT_THREE)


def test_null_of_a_scaled_integer_column(tmp_path):
    raw = np.where(ALL_BUT_THREE, 2 * np.round(SKY), 7)
    path = tmp_path / "m.fits"
    healpy.write_map(path, raw, dtype=np.int16, column_units="uK")
    for card, value in {"TNULL1": 7, "TSCAL1": 0.5}.items():
        fits.setval(path, card, value=value, ext=1)
    np.testing.assert_array_equal(load(path).data, np.round(SKY) * ALL_BUT_THREE)
    np.testing.assert_array_equal(load(path).mask, ALL_BUT_THREE)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"data": healpy.reorder(SKY, r2n=True)}, "map"),
        ({"data": healpy.reorder(SKY, n2r=True)}, "map"),
        ({"mask": healpy.reorder(1.0 * KEEP, r2n=True)}, "mask"),
        ({"noise_rms_uK": healpy.reorder(make_sky(32).noise.variance, r2n=True)}, "noise map"),
    ],
)
def test_wrong_ordering_is_refused(keys, name):
    with pytest.raises(InputError, match=f"the {name} looks scrambled"):
        observe(**{"data": SKY, **keys})
    assert observe(**{"data": SKY, **keys}, check_power=False).nside == 32


@pytest.mark.parametrize("cut_deg", [1, 2.5, 5, 10, 30])
def test_thin_cuts_are_not_taken_for_scrambled(cut_deg):
    keep = galactic_mask(32, cut_deg=cut_deg, holes=5, hole_radius_deg=2)
    np.testing.assert_array_equal(observe(SKY, mask=keep).mask, keep)
