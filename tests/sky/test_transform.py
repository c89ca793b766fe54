import healpy
import numpy as np
import pytest
from scipy.special import sph_harm_y

from pycore.runtime import threads
from pycore.sky import harmonics
from pycore.sky.transform import Transform
from pycore_kernels.transform import HIGHEST_LEVEL

LEVELS = range(HIGHEST_LEVEL + 1)
ROUNDING = {True: 1e-6, False: 1e-12}


def random_alm(count, lmax, seed=0):
    rng = np.random.default_rng(seed)
    return np.array([harmonics.draw_alm(np.ones(lmax + 1), rng) for _ in range(count)])


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("single", [True, False])
def test_synthesis_equals_the_sum_over_harmonics(single):
    alm = random_alm(1, 13)
    ell, m = harmonics.degrees_and_orders(13)
    theta, phi = healpy.pix2ang(4, np.arange(192))
    terms = sph_harm_y(ell, m, theta[:, None], phi[:, None]) * harmonics.multiplicities(13)
    found = Transform(4, 13, single=single).synthesise(alm)[0]
    assert relative_error(found, (terms @ alm[0]).real) < ROUNDING[single]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize(
    ("nside", "lmax"), [(1, 0), (1, 5), (2, 8), (6, 20), (16, 3), (16, 64), (32, 31), (64, 225)]
)
def test_both_directions_equal_ducc(nside, lmax, single, level):
    transform = Transform(nside, lmax, single=single, vector_level=level)
    alm = random_alm(2, lmax)
    expected = [harmonics.synthesise(each, nside) for each in alm]
    assert relative_error(transform.synthesise(alm), expected) < ROUNDING[single]

    maps = np.random.default_rng(1).standard_normal((2, 12 * nside**2))
    expected = [harmonics.synthesise_adjoint(each, lmax) for each in maps]
    assert relative_error(transform.adjoint(maps), expected) < ROUNDING[single]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("single", [True, False])
def test_masked_pixels_are_neither_read_nor_written(single, level):
    keep = np.random.default_rng(0).random(12 * 16**2) > 0.03
    keep[:600] = False
    whole = Transform(16, 40, single=single, vector_level=level)
    masked = Transform(16, 40, single=single, keep=keep, vector_level=level)
    alm = random_alm(2, 40)
    expected = whole.synthesise(alm)

    maps = masked.synthesise(alm, out=np.full_like(expected, np.nan))
    assert np.isnan(maps[:, ~keep]).all()
    assert relative_error(maps[:, keep], expected[:, keep]) < ROUNDING[single]
    assert relative_error(masked.adjoint(maps), whole.adjoint(expected * keep)) < ROUNDING[single]


def test_high_orders_do_not_underflow():
    """sin^m θ is below the range of a double on rings where λ_ℓm later matters."""
    alm = random_alm(1, 2048)
    pixels = healpy.ang2pix(512, np.linspace(0.01, 0.5, 50), 1.0)
    found = Transform(512, 2048, pixels=pixels).synthesise(alm)[0]
    assert relative_error(found, harmonics.synthesise(alm[0], 512)[pixels]) < 1e-11


@pytest.mark.parametrize("nside", [2, 4, 8])
def test_a_coarse_grid_is_right_up_to_its_limit(nside):
    alm = random_alm(1, 1800)
    found = Transform(nside, 1800, single=True).synthesise(alm)[0]
    assert relative_error(found, harmonics.synthesise(alm[0], nside)) < 3e-6
    with pytest.raises(ValueError, match="cannot reach"):
        Transform(nside, 1801)


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize("pixels", [np.arange(0, 12288, 3), np.r_[3:9, 6000:6100], [12287]])
def test_some_pixels_in_any_order_with_their_adjoint(pixels, single):
    rng = np.random.default_rng(2)
    pixels = rng.permutation(pixels)
    transform = Transform(32, 90, single=single, pixels=pixels)
    alm = random_alm(1, 90)
    seen = transform.synthesise(alm)[0]
    whole = harmonics.synthesise(alm[0], 32)
    np.testing.assert_allclose(seen, whole[pixels], atol=10 * ROUNDING[single] * whole.std())

    values = rng.standard_normal(pixels.size)
    back = transform.adjoint(values[None])[0].astype(complex)
    scale = np.linalg.norm(values) * whole.std()
    assert harmonics.to_real(back) @ harmonics.to_real(alm[0]) == pytest.approx(
        values @ seen, abs=10 * ROUNDING[single] * scale
    )


def test_one_row_of_coefficients_or_windows_serves_all():
    transform = Transform(8, 20)
    alm = random_alm(11, 20)
    windows = np.random.default_rng(3).random((11, 25))
    for own_alm, own_windows in (alm, windows), (alm[:1], windows), (alm, windows[:1]):
        scaled = own_alm * own_windows[:, harmonics.degrees_and_orders(20)[0]]
        expected = [harmonics.synthesise(each, 8) for each in scaled]
        assert relative_error(transform.synthesise(own_alm, own_windows), expected) < 1e-13


@pytest.mark.parametrize("single", [True, False])
def test_a_map_has_the_same_bits_in_any_block_and_on_any_threads(single):
    transform = Transform(64, 150, single=single)
    alm = random_alm(11, 150)
    maps = transform.synthesise(alm)
    back = transform.adjoint(maps)
    usual = threads.thread_count()
    for count, rows in (1, slice(3, 4)), (3, slice(2, 7)), (usual, slice(10, 11)):
        threads.set_thread_count(count)
        np.testing.assert_array_equal(transform.synthesise(alm[rows]), maps[rows])
        np.testing.assert_array_equal(transform.adjoint(maps[rows]), back[rows])


def test_wrong_sizes_are_refused():
    transform = Transform(4, 8)
    with pytest.raises(ValueError, match="shapes differ"):
        transform.synthesise(random_alm(1, 9))
    with pytest.raises(ValueError, match="shapes differ"):
        transform.synthesise(random_alm(1, 8), np.ones((1, 8)))
    with pytest.raises(ValueError, match="shapes differ"):
        transform.adjoint(np.zeros((1, 191)))
