"""A file is read if it says what it is. If not, the refusal names a fix that works."""

import healpy
import numpy as np
import pytest
from astropy.io import fits

from pycore import InputError
from pycore.inputs.table_files import read_beam, read_spectrum
from pycore.inputs.units import parse_unit
from tests.inputs.files import CL, DATA, DL, ELL, load, write

RMS = 3 + np.cos(np.linspace(0, 3, DATA.size))
BEAM = healpy.gauss_beam(0.02, ELL[-1])


def tables(path, cards=(), **by_name):
    """Each table is a dictionary of its columns."""
    hdus = [
        fits.BinTableHDU.from_columns(
            [fits.Column(column, "D", array=values) for column, values in columns.items()],
            fits.Header(cards),
            name=name,
        )
        for name, columns in by_name.items()
    ]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


def text(path, *columns, title=""):
    np.savetxt(path, np.column_stack(columns), header=title, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("spellings", "meaning"),
    [
        (
            ["µK", "μK_CMB", r"$\mu$K", "micro-Kelvin", "uK-CMB", "10^-6 K", "1e-6 K", "[uK]"],
            (1, 1),
        ),
        (["K_CMB^2", "(K_CMB)^2", "Kcmb2", "K**2", "K²", "K-CMB^2"], (1e6, 2)),
        (["mK^-2", "1/mK^2", "mK-2", "mK^{-2}", "mK⁻²", "1/(mK_CMB)^2"], (1e3, -2)),
        (["dT/T", "ΔT/T_CMB", "dimensionless"], (2.7255e6, 1)),
        (["counts", "10^6 K", "", "2"], None),
    ],
)
def test_units(spellings, meaning):
    assert [parse_unit(each) for each in spellings] == [meaning] * len(spellings)


@pytest.mark.parametrize("header", [0, 1])
@pytest.mark.parametrize(
    ("card", "value", "frame"),
    [
        ("COORD", "C", "equatorial"),
        ("COORDSYS", "Equatorial (J2000)", "equatorial"),
        ("SKYCOORD", "ecl", "ecliptic"),
    ],
)
def test_unit_and_frame_in_other_cards(tmp_path, header, card, value, frame):
    path = write(tmp_path / "m.fits", DATA / 1e3, "unknown")
    fits.setval(path, "BUNIT", value="mK", ext=header)
    fits.setval(path, card, value=value, ext=header)
    np.testing.assert_allclose(load(path).data, DATA)
    assert load(path).frame == frame


@pytest.mark.parametrize("cards", [[("COORDSYS", "LOCAL")], [("COORDSYS", "G"), ("COORD", "C")]])
def test_unclear_frame_must_be_given(tmp_path, cards):
    path = write(tmp_path / "m.fits", extra_header=cards)
    with pytest.raises(InputError, match=r"set sky\.frame"):
        load(path)
    assert load(path, frame="ecliptic").frame == "ecliptic"


def test_mask_and_noise_with_no_frame_on_an_equatorial_map(tmp_path):
    path = write(tmp_path / "m.fits", coord="C")
    north = 1.0 * (np.arange(DATA.size) < 400)
    mask = write(tmp_path / "k.fits", north, "")
    noise = {"variance_map": write(tmp_path / "v.fits", RMS, "uK")}
    with pytest.raises(InputError, match=r"set sky\.mask_frame"):
        load(path, mask=mask, frame="equatorial")
    np.testing.assert_array_equal(load(path, mask=mask, mask_frame="equatorial").mask, north)
    labelled = load(path, mask=write(tmp_path / "g.fits", north, "", coord="G"))
    np.testing.assert_array_equal(load(path, mask=mask, mask_frame="galactic").mask, labelled.mask)
    with pytest.raises(InputError, match=r"set sky\.frame: equatorial"):
        load(path, noise=noise)
    np.testing.assert_allclose(load(path, noise=noise, frame="equatorial").noise.variance, RMS**2)


@pytest.mark.parametrize(
    ("values", "name", "unit", "given"),
    [
        (RMS / 1e3, "T", "mK", None),
        (1e12 / RMS**2, "T", "K^-2", None),
        (1 / RMS, "T", "1/uK", None),
        (RMS, "RMS", "", None),
        (RMS**-2, "IVAR", "unknown", None),
        (RMS**2, "VARIANCE", "uK", "uK^2"),
        (RMS**2 / 1e6, "T", "", "mK^2"),
        (RMS**-2, "T", "counts", "uK^-2"),
    ],
)
def test_noise_map_in_any_power(tmp_path, values, name, unit, given):
    path = write(tmp_path / "m.fits")
    noise = write(tmp_path / "n.fits", values, unit, column_names=[name])
    if given:
        with pytest.raises(InputError, match=r"set sky\.noise\.unit"):
            load(path, noise={"variance_map": noise})
    sky = load(path, noise={"variance_map": noise, "unit": given})
    np.testing.assert_allclose(sky.noise.variance, RMS**2)


def test_hits_and_variances_are_not_taken_for_each_other(tmp_path):
    path = write(
        tmp_path / "m.fits",
        [DATA, RMS, RMS],
        ["uK", "", "uK^2"],
        column_names=["T", "HITS", "II_COV"],
    )
    with pytest.raises(InputError, match="holds hits"):
        load(path, noise={"variance_map": path, "field": 1})
    with pytest.raises(InputError, match="holds a variance"):
        load(path, noise={"hits_map": path, "sigma0_uK": 9, "field": 2})


def test_several_maps_in_a_file(tmp_path):
    cards = {"ORDERING": "RING", "BUNIT": "uK"}
    path = tables(tmp_path / "m.fits", cards, F100={"T": DATA}, F143={"T": 2 * DATA})
    with pytest.raises(InputError, match=r"sky\.field to one of F100/T, F143/T"):
        load(path)
    for field in "F143/T", "f143", "2/0":
        np.testing.assert_allclose(load(path, field=field).data, 2 * DATA)
    masks = tables(tmp_path / "k.fits", cards, A={"GAL40": DATA > 0}, B={"GAL60": DATA > -20})
    with pytest.raises(InputError, match=r"sky\.mask_field to one of A/GAL40, B/GAL60"):
        load(path, field="F100", mask=masks)
    sky = load(path, field="F100", mask=masks, mask_field="GAL60")
    np.testing.assert_array_equal(sky.mask, DATA > -20)


def test_map_behind_another_table_and_before_its_polarisation(tmp_path):
    pixels = {"PIXEL": np.arange(500), "SIGNAL": DATA[:500]}
    path = tables(
        tmp_path / "m.fits",
        {"NSIDE": 8},
        INFO={"GHZ": [143]},
        TEMPERATURE=pixels,
        Q_POLARISATION=pixels,
    )
    for extension in 2, 3:
        fits.setval(path, "ORDERING", value="RING", ext=extension)
    np.testing.assert_allclose(load(path, unit="uK").data, np.r_[DATA[:500], np.zeros(268)])


def test_whole_map_marked_explicit(tmp_path):
    path = write(tmp_path / "m.fits", [DATA, RMS, RMS])
    fits.setval(path, "INDXSCHM", value="EXPLICIT", ext=1)
    np.testing.assert_allclose(load(path).data, DATA)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: healpy.write_alm(path, healpy.map2alm(DATA)), "alm2map"),
        (lambda path: np.save(path, DATA) or path.with_suffix(".fits.npy").rename(path), "NumPy"),
        (
            lambda path: path.write_text("<!DOCTYPE html>\n" * 300),
            "not a FITS file: it begins with '<!DOCTYPE",
        ),
        (lambda path: write(path, unit="MJy/sr"), "intensity"),
        (lambda path: write(path, unit="K^2"), "no temperature"),
        (lambda path: write(path, extra_header=[("TEMPTYPE", "ANTENNA")]), "Rayleigh"),
    ],
)
def test_other_things_given_as_a_map(tmp_path, make, cause):
    make(tmp_path / "m.fits")
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "m.fits")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: text(path, BEAM),
        lambda path: text(path, BEAM, BEAM**2, BEAM**2),
        lambda path: text(path, ELL, 100 * BEAM),
        lambda path: text(path, ELL, 3e-5 * BEAM),
        lambda path: text(path, ELL, BEAM**2, title="l B_l^2"),
        lambda path: text(path, ELL, BEAM**2, title="ell  W_l = B_l**2"),
        lambda path: text(path, ELL, BEAM, BEAM**2, title="l B_l B_l^2"),
        lambda path: text(path, ELL, BEAM, title="B_l = exp(-l(l+1) sigma^2/2)"),
        lambda path: text(path, ELL[2:], BEAM[2:]),
        lambda path: tables(
            path.with_suffix(".fits"), TT={"TT_2_TT": BEAM**2}, EE={"EE_2_EE": BEAM}
        ),
    ],
)
def test_beams_as_people_save_them(tmp_path, make):
    found = read_beam(make(tmp_path / "b.txt"))
    np.testing.assert_allclose(found[2:], BEAM[2:])
    np.testing.assert_allclose(found[:2], 1, atol=1e-3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: text(path, BEAM[2:]), "starts at l = 2"),
        (lambda path: text(path, ELL, 1.1 * BEAM), "not normalised: it tends to 1.1 "),
        (lambda path: text(path, ELL, BEAM**2, title="l W_l"), "or its square"),
        (
            lambda path: text(path, ELL, BEAM**2, title="the squared beam of our telescope"),
            "or its square",
        ),
        (lambda path: path.write_text("1\n1\n1\n#N/A\n0.9\n0.8\n") and path, "gap near line 3"),
        (lambda path: text(path, [ELL], [BEAM]), "only 1 rows"),
        (lambda path: tables(path.with_suffix(".fits"), BEAM={"INT_BEAM": []}), "fwhm_arcmin"),
        (
            lambda path: tables(path.with_suffix(".fits"), BEAM={"INT_BEAM": 0 * BEAM}),
            "fwhm_arcmin",
        ),
    ],
)
def test_unclear_beams_are_refused(tmp_path, make, cause):
    with pytest.raises(InputError, match=cause):
        read_beam(make(tmp_path / "b.txt"))


@pytest.mark.parametrize(
    "make",
    [
        lambda path: text(path, CL),
        lambda path: text(path, DL, DL / 100, 0 * DL),
        lambda path: text(
            path, ELL[2:], DL[2:] / 2.7255e6**2, DL[2:] * 1e-17, title="1:l 2:TT 3:EE"
        ),
        lambda path: text(path, ELL, CL / 2.7255e6**2),
        lambda path: text(path, DL / 1e5, DL, ELL, title="EE TT ell"),
        lambda path: text(path, ELL, 2 * DL, DL, title="L total TT [uK^2]"),
        lambda path: tables(path.with_suffix(".fits"), CL={"D_ELL": DL[2:], "ELL": ELL[2:]}),
    ],
)
def test_spectra_with_other_columns_and_units(tmp_path, make):
    np.testing.assert_allclose(read_spectrum(make(tmp_path / "s.txt")), CL)


@pytest.mark.parametrize("values", [CL[1:], CL[2:], DL[2:]])
def test_spectrum_that_does_not_say_where_it_starts(tmp_path, values):
    with pytest.raises(InputError, match="not at l = 0"):
        read_spectrum(tables(tmp_path / "s.fits", CL={"TEMPERATURE": values}))


def test_several_beams_and_spectra_in_a_file(tmp_path):
    beams = tables(tmp_path / "b.fits", B100={"BL": BEAM**2}, B143={"BL": BEAM})
    spectra = tables(tmp_path / "s.fits", LENSED={"TT": CL}, UNLENSED={"TT": 1.1 * CL})
    with pytest.raises(InputError, match=r"sky\.beam\.field to one of B100/BL, B143/BL"):
        read_beam(beams)
    with pytest.raises(InputError, match=r"sky\.spectrum_field to one of LENSED/TT, UNLENSED/TT"):
        read_spectrum(spectra)
    beam = {"file": beams, "field": "B143/BL"}
    found = load(write(tmp_path / "m.fits"), beam=beam, spectrum=spectra, spectrum_field="LENSED")
    np.testing.assert_allclose(found.beam, BEAM)
    np.testing.assert_allclose(found.spectrum, CL)
