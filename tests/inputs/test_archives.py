"""The archives' layouts, as their documentation gives them, and the limits on files."""

import gzip

import healpy
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from pycore import InputError
from pycore.inputs.table_files import read_beam, read_spectrum
from pycore.sky.spectrum import builtin_spectrum
from tests.inputs.files import CL, DATA, DL, ELL, load, write

KEEP = DATA > -40


def table(cards, **columns):
    """Each column is its values in RING order, its format and its unit."""
    made = [
        fits.Column(name, form, unit, array=healpy.reorder(ring, r2n=True))
        for name, (ring, form, unit) in columns.items()
    ]
    return fits.BinTableHDU.from_columns(made, fits.Header(cards))


@pytest.mark.parametrize("mask_column", ["TEMPERATURE", "N_OBS"])
def test_wmap(tmp_path, mask_column):
    header = fits.Header({"ORDERING": "NESTED", "NSIDE": 8, "SKYCOORD": "Galactic"})
    primary = fits.PrimaryHDU(header=header)
    hits = 9 + DATA**2
    columns = {"TEMPERATURE": (DATA / 1e3, "E", "mK,thermodynamic"), "N_OBS": (hits, "E", "counts")}
    weights = table({}, N_OBS=(2 * hits, "E", "counts"), M11=(hits, "E", "counts"))
    fits.HDUList([primary, table({}, **columns), weights]).writeto(tmp_path / "map.fits")
    columns = {name: (KEEP * (name == mask_column), "E", "") for name in columns}
    fits.HDUList([primary, table({}, **columns)]).writeto(tmp_path / "mask.fits")
    sky = load(
        tmp_path / "map.fits",
        mask=tmp_path / "mask.fits",
        noise={"hits_map": tmp_path / "map.fits", "sigma0_uK": 6549},
    )
    np.testing.assert_allclose(sky.data, KEEP * DATA, rtol=1e-6)
    np.testing.assert_allclose(sky.noise.variance[KEEP], 6549**2 / hits[KEEP], rtol=1e-6)


def test_planck(tmp_path):
    path = tmp_path / "smica.fits"
    beam = healpy.gauss_beam(0.1, 4096)
    stokes = {
        f"{name}_STOKES": (np.where(KEEP, DATA / 1e6, healpy.UNSEEN), "E", "K_CMB")
        for name in "IQU"
    }
    maps = table(
        {"ORDERING": "NESTED", "COORDSYS": "GALACTIC"},
        **stokes,
        TMASK=(DATA < 40, "B", ""),
        PMASK=(KEEP, "B", ""),
    )
    beams = fits.BinTableHDU.from_columns(
        [fits.Column("INT_BEAM", "E", array=beam), fits.Column("POL_BEAM", "E", array=beam**2)]
    )
    fits.HDUList([fits.PrimaryHDU(), maps, beams]).writeto(path)
    sky = load(path, mask=path, beam={"file": path})
    np.testing.assert_allclose(sky.data, (np.abs(DATA) < 40) * DATA, rtol=1e-6)
    np.testing.assert_allclose(sky.beam, beam, atol=1e-6)


def test_map_is_not_taken_for_a_beam(tmp_path):
    with pytest.raises(InputError, match="holds a map"):
        read_beam(write(tmp_path / "m.fits"))


@given(
    dtype=st.sampled_from([np.uint8, np.int16, np.int64, np.float32, np.float64]),
    nside=st.sampled_from([8, 16, 32]),
    nested=st.booleans(),
    suffix=st.sampled_from([".fits", ".fits.gz"]),
    junk=st.sampled_from([np.nan, healpy.UNSEEN, np.inf, 1e30]),
)
def test_any_form_of_mask_hides_any_junk(tmp_path_factory, dtype, nside, nested, suffix, junk):
    folder = tmp_path_factory.mktemp("forms")
    mask = healpy.ud_grade(1.0 * KEEP, nside, order_out="NEST" if nested else "RING")
    healpy.write_map(folder / f"mask{suffix}", mask.astype(dtype), nest=nested, dtype=dtype)
    kelvin = np.where(KEEP, DATA / 1e6, junk)
    healpy.write_map(folder / "map.fits", kelvin, column_units="K", dtype=np.float32)
    sky = load(folder / "map.fits", mask=folder / f"mask{suffix}")
    np.testing.assert_allclose(sky.data, KEEP * DATA, rtol=1e-6)


@given(st.integers(0, 14_000), st.binary(max_size=6), st.booleans())
def test_damaged_map_is_read_or_named(tmp_path_factory, place, noise, cut):
    path = write(tmp_path_factory.mktemp("damaged") / "m.fits")
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + noise + (b"" if cut else whole[place + len(noise) :]))
    try:
        assert np.sum(load(path).data != DATA) <= 2
    except InputError as error:
        assert "m.fits" in str(error)


@given(
    start=st.integers(0, 2),
    delimiter=st.sampled_from([" ", "\t", ",", ", ", ";", "    "]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    title=st.sampled_from(["", "\ufeff", "# ℓ TT\n", "Planck 2018 best fit\nl TT\n"]),
    form=st.sampled_from(["{:.9g}", "{:.8E}", "{:+.8e}"]),
    unit=st.sampled_from([1, 1e-6, 1e-12]),
    is_dl=st.booleans(),
)
def test_any_form_of_spectrum_is_the_same(
    tmp_path_factory, start, delimiter, newline, title, form, unit, is_dl
):
    path = tmp_path_factory.mktemp("forms") / "s.txt"
    values = unit * (DL if is_dl else CL)
    rows = [f"{ell}{delimiter}{form.format(values[ell])}" for ell in ELL[start:]]
    path.write_bytes((title + newline.join(rows)).encode())
    np.testing.assert_allclose(read_spectrum(path), builtin_spectrum("wmap7")[:200], rtol=1e-7)


@pytest.mark.parametrize("cards", [{"NSIDE": 8192}, {"NAXIS2": 12 * 8192**2}])
def test_huge_map_is_refused_by_its_header(tmp_path, cards):
    header = table({"ORDERING": "RING"}, T=(DATA, "E", "uK")).header
    header.update(cards)
    headers = fits.PrimaryHDU().header.tostring() + header.tostring()
    (tmp_path / "m.fits.gz").write_bytes(gzip.compress(headers.encode()))
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path / "m.fits.gz")


def test_endless_table_is_refused(tmp_path):
    with (tmp_path / "s.txt").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(InputError, match="past the limit"):
        read_spectrum(tmp_path / "s.txt")
