"""The six large-angle statistics, against slow and direct calculations."""

import healpy
import numpy as np
import pytest
from numpy.polynomial.legendre import legvander

import pycore
from pycore.anomalies.large_angle import hemisphere
from pycore.anomalies.large_angle.alignment import multipole_vectors
from pycore.anomalies.large_angle.kinematic import kinematic_quadrupole
from pycore.anomalies.large_angle.measure import NAMES, Cuts, LargeAngles, skipped
from pycore.sky import modes, windows
from pycore.sky.geometry import frame_rotation, from_galactic, pixel_directions
from pycore.sky.low_multipoles import LowMultipoles

NSIDE = 16
CENTRES = pixel_directions(NSIDE, np.arange(12 * NSIDE**2))
CUTS = Cuts(parity_lmax=15)


def values_of(measure, pixels):
    names = [each.name for each in measure.descriptions]
    return dict(zip(names, measure.measure_maps(pixels[None])[0], strict=True))


def without_dipole(sky):
    low = np.c_[np.ones(len(CENTRES)), CENTRES] * sky.mask[:, None]
    return sky.data - low @ np.linalg.lstsq(low, sky.data)[0]


def blank(nside=NSIDE, *, mask=None, fwhm_arcmin=300, rms=5.0, **options):
    return pycore.Observation.from_arrays(
        np.zeros(12 * nside**2),
        fwhm_arcmin=fwhm_arcmin,
        noise_variance_uK2=rms**2,
        mask=mask,
        **options,
    )


@pytest.fixture(scope="module")
def measure(masked_sky):
    return LargeAngles(masked_sky, cuts=CUTS)


@pytest.fixture(scope="module")
def values(measure, masked_sky):
    return values_of(measure, masked_sky.data)


@pytest.fixture(scope="module")
def correlation(masked_sky):
    """C(θ) on a fine grid, from sums of P_ℓ over all kept pairs, to the grid's last multipole."""
    centres = CENTRES[masked_sky.mask]
    kept = without_dipole(masked_sky)[masked_sky.mask]
    cosines = np.clip(centres @ centres.T, -1, 1).ravel()
    # Pairs within a thousandth of a radian of one angle share their polynomials.
    groups = (1000 * np.arccos(cosines)).astype(int)
    weights = [cosines, np.outer(kept, kept).ravel(), None]
    cosine_sums, *sums = (np.bincount(groups, each) for each in weights)
    polynomials = legvander(cosine_sums / np.maximum(sums[1], 1), 47)
    series = np.array(sums) @ polynomials * (2 * np.arange(48) + 1)
    angles_deg = np.linspace(0, 180, 3601)
    products, pairs = series @ legvander(np.cos(np.radians(angles_deg)), 47).T
    return angles_deg, products / pairs


def integral(angles_deg, integrand):
    return np.trapezoid(integrand, -np.cos(np.radians(angles_deg)))


def test_s_half_is_the_integral_over_pairs_of_pixels(measure, values, correlation):
    angles_deg, means = correlation
    scan = {each.scan.value: each.name for each in measure.descriptions if "s_half_" in each.name}
    for name, angle in ("s_half", 60), (scan[40], 40), (scan[120], 120):
        wide = angles_deg >= angle
        assert values[name] == pytest.approx(integral(angles_deg[wide], means[wide] ** 2), rel=2e-3)


def test_the_drawn_curve_is_the_mean_over_pairs(measure, masked_sky, correlation):
    _, means = correlation
    curve = measure.details(masked_sky.data, masked_sky.data[None])["correlation"]
    np.testing.assert_allclose(curve["values"], means[::20], atol=0.01 * means[0])
    np.testing.assert_allclose(curve["null_bands"][2], curve["values"], atol=1e-6)


def test_quadrupole_and_parity_are_from_the_legendre_transform(values, masked_sky, correlation):
    angles_deg, means = correlation
    ell = np.arange(16)
    polynomials = legvander(np.cos(np.radians(angles_deg)), 15).T
    powers = ell * (ell + 1) * integral(angles_deg, polynomials * means)
    powers /= masked_sky.transfer[:16] ** 2
    assert values["quadrupole"] == pytest.approx(powers[2], rel=2e-3)
    assert values["parity"] == pytest.approx(powers[2::2].mean() / powers[3::2].mean(), rel=2e-3)


def test_c180_is_the_mean_over_opposite_pixels(values, masked_sky):
    kept = without_dipole(masked_sky)[masked_sky.mask]
    centres = CENTRES[masked_sky.mask]
    first, second = np.nonzero(centres @ centres.T < -1 + 1e-9)
    assert values["c180"] == pytest.approx(np.mean(kept[first] * kept[second]), rel=1e-9)


def multipole_of(vectors):
    """The modes of the top multipole of Π (v·n), by a fit on the pixels."""
    ell = len(vectors)
    alm = healpy.map2alm(np.prod(CENTRES @ vectors.T, axis=1), lmax=ell, iter=8)
    return modes.from_alm(alm)[None, ell**2 :]


@pytest.mark.parametrize(
    "vectors",
    [
        [[1, 2, 3], [-2, 1, 0.5]],
        [[1, 2, 3], [-2, 1, 0.5], [0.3, -1, 2]],
        [[0, 0, 1], [1, 0, 0]],
        [[1, 0, 0], [1, 1, 0], [-1, 2, 0]],
    ],
)
def test_multipole_vectors_are_the_factors_of_their_multipole(vectors):
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    [found] = multipole_vectors(multipole_of(vectors))
    np.testing.assert_allclose(np.abs(vectors @ found.T).max(axis=1), 1, atol=1e-8)


def test_alignment_is_that_of_a_dense_wiener_filter(measure, values, masked_sky, masked_precision):
    patterns = LowMultipoles(masked_sky, 3).unit_maps(range(4, 16))[:, masked_sky.mask]
    filtered = patterns @ masked_precision @ masked_sky.data[masked_sky.mask]
    [quadrupole] = multipole_vectors(filtered[None, :5])
    [octopole] = multipole_vectors(filtered[None, 5:])
    normal = np.cross(*quadrupole)
    dots = [normal @ np.cross(octopole[i], octopole[j]) for i, j in [(0, 1), (0, 2), (1, 2)]]

    assert values["alignment"] == pytest.approx(np.abs(dots).mean(), abs=2e-3)
    axis = from_galactic(*measure.directions(masked_sky.data)["alignment"])
    assert abs(axis @ normal) == pytest.approx(np.linalg.norm(normal), rel=1e-4)


def test_the_variance_is_that_of_the_masked_map_smoothed_by_healpy(measure, values, masked_sky):
    def smoothed(pixels, window):
        return healpy.alm2map(healpy.almxfl(healpy.map2alm(pixels, iter=0), window), NSIDE)

    mask = masked_sky.mask.astype(float)
    beam = windows.gaussian_beam(640, 47)
    extra = beam / masked_sky.beam[:48]
    assert masked_sky.pixel_window
    is_kept = smoothed(mask, beam * windows.pixel_window(NSIDE, 47)) >= 0.9
    pixels = smoothed(without_dipole(masked_sky), extra) / smoothed(mask, extra)

    north = CENTRES @ frame_rotation("galactic", "ecliptic")[2] > 0
    assert values["northern_variance"] == pytest.approx(pixels[north & is_kept].var(), rel=1e-6)
    points = [each for each in measure.descriptions if each.name.startswith("northern_variance_")]
    for point, pole in zip(points, measure.scan_directions["northern_variance_scan"], strict=True):
        inside = is_kept & (CENTRES @ from_galactic(*pole) > 0)
        assert values[point.name] == pytest.approx(pixels[inside].var(), rel=1e-6)


def test_the_scanned_poles_spread_evenly():
    poles = hemisphere._poles_about(from_galactic(10, 20))
    nearest = np.degrees(np.arccos(np.sort(poles @ poles.T)[:, -2]))
    np.testing.assert_allclose(nearest, 37.377, atol=1e-3)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("monopole", [30.0, 2.7e4])
def test_a_monopole_and_dipole_change_nothing(measure, values, masked_sky, precision, monopole):
    shifted = masked_sky.data + monopole * masked_sky.mask * (1 + CENTRES @ [0.3, -1, 2])
    found = values_of(measure, shifted.astype(precision))
    assert found == pytest.approx(values, rel=2e-4 if precision is np.float32 else 1e-8)


def test_what_lies_under_the_mask_changes_nothing(masked_sky, values):
    sky = masked_sky.with_data(np.where(masked_sky.mask, masked_sky.data, 1e6))
    assert values_of(LargeAngles(sky, cuts=CUTS), sky.data) == pytest.approx(values, rel=1e-9)


def test_a_value_depends_neither_on_the_block_nor_on_the_other_statistics(measure, masked_sky):
    maps = np.array([pycore.simulate(masked_sky, seed=seed).data for seed in range(5)], "f4")
    together = measure.measure_maps(maps, scans=False)
    for column, name in enumerate(NAMES):
        alone = LargeAngles(masked_sky, [name], CUTS, scans=False).measure_maps(maps[3:4])
        assert alone.item() == pytest.approx(together[3, column], rel=1e-11)


def test_another_frame_gives_the_same_values_and_directions():
    rng = np.random.default_rng(3)
    alm = modes.to_alm(rng.standard_normal(16**2) * 30 / (1 + modes.degrees(15)))
    found = []
    for frame in "galactic", "equatorial":
        sky = blank(32, frame=frame)
        pixels = healpy.alm2map(modes.to_alm(modes.from_alm(alm), frame), 32).astype(np.float32)
        measure = LargeAngles(sky, cuts=CUTS)
        found.append((values_of(measure, pixels), measure.directions(pixels)["alignment"]))
    # The two grids sample the sky at other places.
    assert found[1][0] == pytest.approx(found[0][0], rel=5e-3, abs=5e-4 * float(pixels.var()))
    for name in "parity", "alignment":
        assert found[1][0][name] == pytest.approx(found[0][0][name], rel=5e-3)
    assert found[1][1] == pytest.approx(found[0][1], abs=0.1)


def test_a_lack_of_odd_power_is_never_an_excess(measure, masked_sky):
    even = (CENTRES[:, 2] ** 2 + CENTRES[:, 0] ** 4) * 100 * masked_sky.mask
    found = values_of(measure, even)
    assert min(value for name, value in found.items() if name.startswith("parity")) > 10


def test_the_kinematic_quadrupole_is_the_second_order_of_the_doppler_shift():
    sky = blank(frame="ecliptic", fwhm_arcmin=0, pixel_window=False)
    cosines = CENTRES @ from_galactic(264.0, 48.3, "ecliptic")
    seen = 2.7255e6 * np.sqrt(1 - 0.00123**2) / (1 - 0.00123 * cosines)
    expected = healpy.remove_dipole(seen)
    np.testing.assert_allclose(kinematic_quadrupole(sky), expected, atol=0.01)


ECLIPTIC_HEIGHTS = CENTRES @ frame_rotation("galactic", "ecliptic")[2]
OF_PAIRS = dict.fromkeys(["s_half", "c180", "quadrupole", "parity"], "pairs of pixels")


@pytest.mark.parametrize(
    ("options", "reasons"),
    [
        ({"nside": 8}, {"parity": "too coarse", "northern_variance": "needs Nside 16"}),
        ({"fwhm_arcmin": 640, "rms": 0.1}, {}),
        (
            {"fwhm_arcmin": 1200},
            {"parity": "beam has removed", "northern_variance": "beam is wider"},
        ),
        ({"rms": 1e4}, dict.fromkeys(NAMES, "noise outweighs")),
        (
            {"mask": ECLIPTIC_HEIGHTS < -0.2},
            OF_PAIRS | {"alignment": "the prior", "northern_variance": "of the hemisphere"},
        ),
        (
            {"mask": np.abs(ECLIPTIC_HEIGHTS) > 0.8},
            dict.fromkeys(["s_half", "quadrupole", "parity"], "pairs") | {"alignment": "the prior"},
        ),
    ],
)
def test_a_map_that_does_not_allow_a_statistic_says_why(options, reasons):
    sky = blank(**options)
    measure = LargeAngles(sky)
    assert measure.skipped.keys() == reasons.keys()
    for name, words in reasons.items():
        assert words in measure.skipped[name]
    assert reasons.keys() - skipped(sky, NAMES, Cuts()).keys() <= {"alignment"}

    found = measure.measure_maps(pycore.simulate(sky, seed=1).data[None])
    assert found.shape == (1, len(measure.descriptions))
    assert np.isfinite(found).all()
