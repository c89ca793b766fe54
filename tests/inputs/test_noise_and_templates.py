"""Noise spectra, templates and lists of masks, from files as users save them."""

import healpy
import numpy as np
import pytest
from astropy.io import fits

import pycore
from pycore import InputError
from pycore.inputs.noise_spectra import read_noise_spectrum
from pycore.sky.windows import pixel_window
from tests.inputs.files import DATA, USUAL_KEYS, load, write

ELL = np.arange(2, 21)
NL = 300.0 / ELL**2
DL = NL * ELL * (ELL + 1) / (2 * np.pi)
X, Y, Z = healpy.pix2vec(8, np.arange(768))
DUST = 1 / (0.1 + Z**2) + X * Y


@pytest.fixture
def sky_file(tmp_path):
    return write(tmp_path / "map.fits")


def table(tmp_path, header, *columns):
    path = tmp_path / "nl.txt"
    np.savetxt(path, np.transpose(columns), header=header, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", [ELL, NL]),
        ("l  N_l [uK^2]", [ELL, NL]),
        ("ℓ  N_ℓ (µK²)", [ELL, NL]),
        ("ell nl", [np.arange(21), np.r_[-1, 1e9, NL]]),
        ("", [np.r_[0, 0, NL]]),
        ("l D_l", [ELL, DL]),
        ("l l(l+1)N_l/2pi [muK^2]", [ELL, DL]),
        (r"$\ell$ $\ell(\ell+1)N_\ell/2\pi$ [$\mu K^2$]", [ELL, DL]),
        ("D_l of the noise, in mK^2\nl TT EE", [ELL, DL / 1e6, DL]),
        ("D_l = l(l+1) N_l / 2pi\nl D_l N_l", [ELL, DL, NL]),
        ("l C_l N_l", [ELL, DL, NL]),
        ("l N_l [K^2]", [ELL, NL / 1e12]),
        ("l N_l [K_CMB**2 sr]", [ELL, NL / 1e12]),
        ("l N_l [K2]", [ELL, NL / 1e12]),
        ("l N_l in K²", [ELL, NL / 1e12]),
        (r"$\ell$ $D_{\ell}$ [$\mathrm{m K}^{2}$]", [ELL, DL / 1e6]),
        ("l N_l/(mK)^2", [ELL, NL / 1e6]),
        ("Planck 2018, depth 30 uK-arcmin, mask K2\nl N_l", [ELL, NL]),
    ],
)
def test_noise_table_is_read_by_its_header(tmp_path, header, columns):
    spectrum = read_noise_spectrum(table(tmp_path, header, *columns))
    np.testing.assert_allclose(spectrum, np.r_[0, 0, NL])


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("", [NL], "no column of l"),
        ("l N_l", [5 * ELL, NL], "binned"),
        ("l N_l", [ELL, np.where(ELL == 7, -NL, NL)], "negative at l = 7"),
        ("l N_l", [ELL, np.where(ELL == 7, np.nan, NL)], "no finite value at l = 7"),
        ("l N_l", [ELL, NL / 1e12], "probably in K"),
        ("l l(l+1)N_l", [ELL, DL], "leaves open"),
        ("times l(l+1)/2pi\nl N_l", [ELL, DL], "leaves open"),
        ("l N_l [uK-arcmin]", [ELL, NL], "no squared temperature"),
        ("l N_l [uK_RJ^2]", [ELL, NL], "no squared temperature"),
        ("from K^2 to uK^2\nl N_l", [ELL, NL], "several units"),
    ],
)
def test_unclear_noise_table_is_refused(tmp_path, header, columns, cause):
    with pytest.raises(InputError, match=f"the noise spectrum .*nl.txt: .*{cause}"):
        read_noise_spectrum(table(tmp_path, header, *columns))


def test_noise_table_in_fits(tmp_path):
    healpy.write_cl(tmp_path / "plain.fits", np.r_[4, 4, NL], dtype=np.float64)
    columns = [
        fits.Column("ELL", "J", array=ELL),
        fits.Column("D_ELL", "D", "K^2", array=DL / 1e12),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "titled.fits")
    for name in "plain.fits", "titled.fits":
        np.testing.assert_allclose(read_noise_spectrum(tmp_path / name), np.r_[0, 0, NL])


def test_smoothed_noise_adds_to_the_table_under_a_chosen_floor(tmp_path, sky_file):
    smoothed = {"cl_uK2": 2.0, "native_fwhm_arcmin": 300}
    sky = load(sky_file, noise={"spectrum": table(tmp_path, "", ELL, NL), "smoothed": smoothed})

    kernel = healpy.gauss_beam(np.radians(np.sqrt(900**2 - 300**2) / 60), 30)
    expected = 2 * (kernel * pixel_window(8, 30)) ** 2
    expected[ELL] += NL
    np.testing.assert_allclose(sky.noise_spectrum[2:31], expected[2:], rtol=1e-6)
    assert not sky.noise.held_variance.any()
    assert 0 < sky.noise.variance.max() < 1e-3 * sky.smooth_variance


@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        ({"smoothed": {"cl_uK2": 1, "native_fwhm_arcmin": 900}}, "was not smoothed"),
        ({"smoothed": {"cl_uK2": 1}, "rms_uK": 1, "cl_uK2": 1}, "exactly one"),
        ({"smoothed": {"cl_uK2": 1}, "field": 1}, "spectrum_field"),
        ({"rms_uK": 1, "spectrum_field": 1}, "belongs to a spectrum"),
    ],
)
def test_noise_keys_that_disagree(sky_file, noise, cause):
    with pytest.raises(InputError, match=cause):
        load(sky_file, noise=noise)


def test_templates_are_read_in_any_ordering_column_and_unit(tmp_path, sky_file):
    nested = healpy.reorder([X**2, DUST], r2n=True)
    both = write(tmp_path / "both.fits", nested, "MJy/sr", nest=True, column_names=["A", "B"])
    finer = write(tmp_path / "finer.fits.gz", healpy.ud_grade(Y**3, 16), None)

    sky = load(sky_file, marginalise=[{"file": both, "field": "B", "name": "dust"}, both, finer])

    assert sky.template_names == ("dust", "both", "finer")
    np.testing.assert_allclose(sky.templates, [DUST, X**2, Y**3])
    assert load(sky_file, marginalise=both).template_names == ("both",)


def test_template_masks_the_few_pixels_that_it_lacks(tmp_path, sky_file):
    holed = write(tmp_path / "holed.fits", np.where(np.arange(768) < 5, healpy.UNSEEN, DUST))
    sky = load(sky_file, marginalise=holed)
    assert np.flatnonzero(~sky.mask).tolist() == [0, 1, 2, 3, 4]
    assert np.isfinite(sky.templates).all()


@pytest.mark.parametrize(
    ("values", "options", "keys", "cause"),
    [
        (0 * DUST, {}, {}, "'other' is zero"),
        (2 * DUST + Z, {}, {}, "'other' repeats 'dust'"),
        (np.where(Z > 0, healpy.UNSEEN, X**2), {}, {}, "'other' has no value in 48%"),
        (healpy.reorder(X**3 + Y**2, r2n=True), {}, {}, "'other' looks scrambled"),
        (X**2, {"coord": "C"}, {}, "other.fits: it is in the equatorial frame"),
        (healpy.ud_grade(X**2, 4), {}, {}, "other.fits: it has Nside 4"),
        (healpy.ud_grade(X**2, 16), {}, {"pixel_window": False}, "how the map was sampled"),
    ],
)
def test_template_that_cannot_serve_is_named(tmp_path, sky_file, values, options, keys, cause):
    files = [write(tmp_path / "dust.fits", DUST), write(tmp_path / "other.fits", values, **options)]
    with pytest.raises(InputError, match=cause):
        load(sky_file, marginalise=files, **keys)


def test_file_that_is_listed_twice_repeats_itself(tmp_path, sky_file):
    dust = write(tmp_path / "dust.fits", DUST)
    with pytest.raises(InputError, match=r"'dust \(2\)' repeats 'dust \(1\)'"):
        load(sky_file, marginalise=[dust, dust])


def test_masks_are_multiplied(tmp_path, sky_file):
    plane = np.abs(Z) > 0.2
    cap = healpy.pix2vec(16, np.arange(3072))[2] < 0.8
    first = write(tmp_path / "plane.fits", plane)
    second = write(tmp_path / "cap.fits", [np.ones(3072), cap], column_names=["A", "B"])
    own_keys = {"file": second, "field": "B", "frame": "ecliptic"}
    alone = load(sky_file, mask=second, mask_field="B", mask_frame="ecliptic").mask

    assert np.array_equal(load(sky_file, mask=[first, own_keys]).mask, plane & alone)
    sky = pycore.Observation.from_arrays(DATA, fwhm_arcmin=900, noise_rms_uK=3, mask=[plane, cap])
    assert np.array_equal(sky.mask, plane & (healpy.ud_grade(1.0 * cap, 8) == 1))


def test_inverted_mask_in_a_list_is_named():
    masks = [np.abs(Z) > 0.1, np.abs(Z) < 0.5]
    with pytest.raises(InputError, match="mask 2 of 2 looks inverted"):
        pycore.Observation.from_arrays(DATA, fwhm_arcmin=900, noise_rms_uK=3, mask=masks)


def test_one_mask_is_recorded_as_a_path(tmp_path):
    keys = {"map": "map.fits", "mask": "mask.fits", **USUAL_KEYS}
    section = pycore.SkySettings.model_validate(keys, context={"folder": tmp_path})
    assert section.model_dump()["mask"] == tmp_path / "mask.fits"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mask": ["a.fits", {"fiel": "b.fits"}]}, "mask.1: unknown key 'fiel'"),
        ({"mask": 3}, "mask: Input is not a valid path"),
        ({"marginalise": [{"name": "dust"}]}, "marginalise.0.file: Field required"),
    ],
)
def test_mistake_in_a_list_names_its_entry(keys, message):
    with pytest.raises(InputError, match=message):
        pycore.SkySettings(map="map.fits", **USUAL_KEYS, **keys)
