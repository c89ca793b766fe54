import healpy
import numpy as np
import pytest
from astropy.io import fits

from pycore import InputError
from pycore.inputs.table_files import read_beam, read_spectrum
from tests.inputs.files import CL, DATA, DL, ELL, load, write


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("K_CMB", 1e-6), ("Kcmb", 1e-6), ("mK, thermodynamic", 1e-3), ("muK", 1), ("uK_CMB", 1)],
)
def test_units_and_nested_order(tmp_path, unit, factor):
    path = write(tmp_path / "m.fits.gz", healpy.reorder(DATA * factor, r2n=True), unit, nest=True)
    np.testing.assert_allclose(load(path).data, DATA)


def test_config_overrides_the_header(tmp_path):
    path = write(tmp_path / "m.fits", DATA / 1000, coord="G")
    observation = load(path, unit="mK", frame="Ecliptic")
    np.testing.assert_allclose(observation.data, DATA)
    assert observation.frame == "ecliptic"


def test_partial_file_is_masked_where_absent(tmp_path):
    values = np.where(DATA > 0, DATA, healpy.UNSEEN)
    observation = load(write(tmp_path / "m.fits", values, partial=True))
    np.testing.assert_array_equal(observation.mask, DATA > 0)


def test_hits_and_variance_maps(tmp_path):
    hits = np.arange(768.0)
    path = write(
        tmp_path / "m.fits", [DATA, hits], ["uK", "counts"], column_names=["TEMPERATURE", "N_OBS"]
    )
    from_hits = load(path, noise={"hits_map": path, "sigma0_uK": 60})
    np.testing.assert_allclose(from_hits.noise.variance[1:], 3600 / hits[1:])
    assert not from_hits.mask[0]
    variance = write(tmp_path / "v.fits", np.full(768, 4e-6), "mK^2")
    np.testing.assert_allclose(load(path, noise={"variance_map": variance}).noise.variance, 4)


def test_mask_is_brought_to_the_frame_of_the_map(tmp_path):
    north = 1.0 * (healpy.pix2vec(64, np.arange(12 * 64**2))[2] > 0)
    mask = write(tmp_path / "k.fits", north, "", coord="G")
    observation = load(write(tmp_path / "m.fits", coord="C"), mask=mask)
    galactic_z = healpy.Rotator(coord="CG")(healpy.pix2vec(8, np.arange(768)))[2]
    assert observation.mask[galactic_z > 0.15].all()
    assert not observation.mask[galactic_z < 0].any()


def test_unusable_maps_are_named(tmp_path):
    def refused(path, message, **keys):
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            load(path, **keys)

    refused(tmp_path / "absent.fits", "No such file")
    refused(write(tmp_path / "rj.fits", unit="uK_RJ"), "Rayleigh")
    refused(write(tmp_path / "silent.fits", unit=""), "sky.unit")
    refused(write(tmp_path / "q.fits", column_names=["Q_STOKES"]), "polarisation")
    path = write(tmp_path / "m.fits")
    refused(path, "no column 3", field=3)
    (tmp_path / "short.fits").write_bytes(path.read_bytes()[:7000])
    refused(tmp_path / "short.fits", "cut short")
    fits.delval(path, "ORDERING", ext=1)
    refused(path, "sky.ordering")
    fits.writeto(tmp_path / "image.fits", np.zeros((4, 4)))
    refused(tmp_path / "image.fits", "image")


@pytest.mark.parametrize("values", [DL, CL, CL * 1e-12])
@pytest.mark.parametrize(
    ("start", "delimiter", "title"), [(0, " ", "# l TT"), (2, ",", "l,TT"), (2, "\t", "")]
)
def test_spectra_as_people_save_them(tmp_path, values, start, delimiter, title):
    np.savetxt(
        tmp_path / "s.txt",
        np.c_[ELL, values, values * 0][start:],
        delimiter=delimiter,
        header=title,
        comments="",
    )
    np.testing.assert_allclose(read_spectrum(tmp_path / "s.txt"), CL)


def test_fits_spectrum_and_text_beam(tmp_path):
    healpy.write_cl(tmp_path / "s.fits", CL, dtype=np.float64)
    np.testing.assert_allclose(read_spectrum(tmp_path / "s.fits"), CL)
    np.savetxt(tmp_path / "b.txt", np.c_[ELL, np.exp(-ELL / 99)])
    np.testing.assert_allclose(read_beam(tmp_path / "b.txt"), np.exp(-ELL / 99))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (DL[2:], "column of l"),
        (np.c_[ELL, DL][2::5], "steps of 1"),
        (np.c_[ELL, DL * 30], "factor"),
    ],
)
def test_ambiguous_spectra_are_refused(tmp_path, table, message):
    np.savetxt(tmp_path / "s.txt", table)
    with pytest.raises(InputError, match=message):
        read_spectrum(tmp_path / "s.txt")


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("0 n/a", "9 1", "line 2: 'n/a'"),
        ("0 1", "9 0,5", "line 11: '0,5'"),
        ("0 1", "9", "line 11 has 1"),
        ("0 1", "9 NaN", "l = 9"),
    ],
)
def test_damaged_row_is_named(tmp_path, first, last, message):
    whole_rows = [f"{ell} 1" for ell in range(1, 9)]
    (tmp_path / "b.txt").write_text("\n".join(["2018 beam", first, *whole_rows, last]))
    with pytest.raises(InputError, match=message):
        read_beam(tmp_path / "b.txt")


def test_quotes_and_a_column_of_remarks_are_read(tmp_path):
    (tmp_path / "b.csv").write_text(
        '"l","B","note"\n"0","1","fine"\n"1","0.97",""\n"2","0.9","fine"\n"3","0.8",""\n'
    )
    assert read_beam(tmp_path / "b.csv").tolist() == [1, 0.97, 0.9, 0.8]
