"""The Wiener filter, constrained realisations and C⁻¹, against dense algebra."""

import json
from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore import InputError
from pycore.algebra import constrained_realisations, inverse_covariance, wiener, wiener_filter
from pycore.run import main
from pycore.sky.noise import WhiteNoise
from tests import reference
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky

DRAWS = 200


@pytest.fixture(scope="module")
def sky():
    return dirty_sky(8)


@pytest.fixture(scope="module")
def precision(sky):
    return reference.precision(sky)


@pytest.fixture(scope="module")
def posterior(sky, precision):
    """The rms of each mode's prior, and in those units the posterior's mean and covariance."""
    degrees = dense.labels(sky.lmax)[0]
    rms = np.sqrt(sky.spectrum[degrees])
    response = dense.basis(sky.lmax, reference.directions(sky)) * rms * sky.transfer[degrees]
    weighted = response.T @ precision
    return rms, weighted @ sky.data[sky.mask], np.eye(rms.size) - weighted @ response


def standardised(fields, posterior):
    """Along the posterior's principal axes, from the narrowest, in its σ about its mean."""
    rms, mean, covariance = posterior
    variances, axes = np.linalg.eigh(covariance)
    values = np.array([dense.to_real(field.alm(beam=False)) for field in fields]) / rms
    return (values - mean) @ axes / np.sqrt(variances)


def test_wiener_filter_is_the_posterior_mean(sky, posterior):
    assert np.linalg.norm(standardised([wiener_filter(sky)], posterior)) < 0.1


def test_realisations_have_the_posterior_mean_and_covariance(sky, posterior):
    values = standardised(constrained_realisations(sky, DRAWS, seed=3), posterior)
    for part in np.array_split(values, 8, axis=1):
        assert np.mean(part**2) == pytest.approx(1, abs=4 * np.sqrt(2 / part.size))
        modes = part.shape[1]
        assert DRAWS * np.mean(part.mean(axis=0) ** 2) == pytest.approx(
            1, abs=4 * (2 / modes) ** 0.5
        )
        squares = (DRAWS - 1) * np.corrcoef(part.T)[np.triu_indices(modes, 1)] ** 2
        assert squares.mean() == pytest.approx(1, abs=4 * np.sqrt(2 / squares.size))


def test_realisations_of_a_map_with_a_floor_have_the_full_power():
    quiet = make_sky(8, masked=False, rms=0.1, check_noise=False, check_power=False)
    variance = np.full(quiet.mask.size, 30.0**2)
    sky = replace(quiet, noise=WhiteNoise(variance, floor=variance - quiet.noise.variance))
    seen_share = sky.isotropic_weights() * sky.spectrum[: sky.lmax + 1]
    near_floor = np.isin(dense.labels(sky.lmax)[0], np.flatnonzero(np.abs(seen_share - 0.5) < 0.3))
    rms = np.sqrt(sky.spectrum[dense.labels(sky.lmax)[0]])

    values = []
    for seed in range(20):
        [field] = constrained_realisations(pycore.simulate(sky, seed=seed), 1, seed=seed)
        values.append((dense.to_real(field.alm(beam=False)) / rms)[near_floor])
    assert np.size(values) > 1500
    assert np.mean(np.square(values)) == pytest.approx(1, abs=4 * np.sqrt(2 / np.size(values)))


def test_a_realisation_depends_only_on_the_seed_and_its_number(sky):
    among = constrained_realisations(sky, 18, seed=3)[17].coefficients
    [alone] = constrained_realisations(sky, [17], seed=3)
    [other] = constrained_realisations(sky, [17], seed=4)
    np.testing.assert_array_equal(alone.coefficients, among)
    assert not np.allclose(other.coefficients, among)


@pytest.mark.parametrize("numbers", [-1, 2.5, [0, -3], "4"])
def test_odd_numbers_are_refused(sky, numbers):
    with pytest.raises(InputError, match="whole numbers from 0"):
        constrained_realisations(sky, numbers)


@pytest.mark.parametrize("beam", [True, False])
def test_a_file_holds_the_map_and_says_what_it_is(beam, tmp_path):
    sky = make_sky(16, frame="ecliptic", check_power=False)
    field = wiener_filter(sky, nside=8)
    field.write(tmp_path / "map.fits", beam=beam)
    pixels, cards = healpy.read_map(tmp_path / "map.fits", h=True)
    wanted = {"ORDERING": "RING", "COORDSYS": "E", "TUNIT1": "uK", "NSIDE": 8, "BEAMED": beam}
    wanted |= {"MIN-LPOL": 2, "MAX-LPOL": field.lmax}
    assert wanted.items() <= dict(cards).items()

    alm = healpy.almxfl(field.coefficients, field.transfer if beam else field.transfer**0)
    np.testing.assert_allclose(pixels, healpy.alm2map(alm, 8), atol=1e-4)
    with pytest.raises(InputError, match="overwrite=True"):
        field.write(tmp_path / "map.fits")
    with pytest.raises(InputError, match="cannot be written"):
        field.write(tmp_path / "absent" / "map.fits")


def test_inverse_matches_dense_algebra_at_any_scale(sky, precision):
    inverse = inverse_covariance(sky)
    noise = np.random.default_rng(0).standard_normal(sky.mask.size)
    maps = np.array([sky.data, 1e-12 * noise, 0 * noise])
    expected = maps[:, sky.mask] @ precision
    maps[:, ~sky.mask] = np.nan

    found = inverse(maps)
    for row, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(row[sky.mask], wanted, atol=1e-5 * np.abs(wanted).max())
    assert not found[:, ~sky.mask].any()
    assert np.isnan(maps[:, ~sky.mask]).all()
    np.testing.assert_array_equal(inverse(maps[1]), found[1])
    np.testing.assert_array_equal(inverse.operator @ maps.T, found.T)
    np.testing.assert_array_equal(inverse.operator.T @ maps[0], found[0])


def test_inverse_ignores_what_is_marginalised(sky):
    inverse = inverse_covariance(sky)
    found = inverse([sky.templates[0], np.ones(sky.mask.size)])
    assert np.abs(found).max() < 1e-12


def test_inverse_checks_its_input(sky):
    inverse = inverse_covariance(sky)
    with pytest.raises(InputError, match="works at Nside 8"):
        inverse(np.zeros(3072))
    with pytest.raises(InputError, match="no value in"):
        inverse(np.full(768, healpy.UNSEEN))
    with pytest.raises(InputError, match="nside"):
        inverse_covariance(sky, nside=12)
    with pytest.raises(InputError, match="rms is"):
        inverse_covariance(sky.with_data(1e3 * sky.data))


def test_the_section_stands_alone_and_resumes_with_more_realisations(tmp_path):
    sky = {
        "simulate": {"nside": 8, "galactic_cut_deg": 15},
        "beam": {"fwhm_arcmin": 900},
        "noise": {"rms_uK": 5},
    }
    config = tmp_path / "config.yaml"
    for count, options in (1, []), (2, ["--resume"]):
        section = {"realisations": count}
        config.write_text(json.dumps({"output": "out", "seed": 5, "sky": sky, "maps": section}))
        main([str(config), *options])

    run = pycore.open_run(tmp_path / "out")
    assert run.summary["maps"]["realisations"] == 2
    first, second = constrained_realisations(run.observation, 2, seed=run.maps.seed)
    np.testing.assert_array_equal(run.maps.first_realisation.coefficients, first.coefficients)
    for name, field in {
        "wiener": wiener_filter(run.observation),
        "realisation_001": second,
    }.items():
        pixels = healpy.read_map(tmp_path / "out" / f"{name}.fits")
        np.testing.assert_allclose(pixels, field.map(), atol=1e-4)


def test_realisations_are_drawn_once_and_kept_only_in_their_files(tmp_path, monkeypatch):
    sky = {"simulate": {"nside": 16}, "beam": {"fwhm_arcmin": 900}, "noise": {"rms_uK": 5}}
    drawn = []
    draw = wiener._drawn

    def counted(sky, numbers, seed):
        drawn.extend(numbers)
        return draw(sky, numbers, seed)

    monkeypatch.setattr(wiener, "_drawn", counted)
    config = tmp_path / "config.yaml"
    sizes = []
    for count, options in (20, []), (1, ["--resume"]):
        section = {"realisations": count, "nside": 8}
        config.write_text(json.dumps({"output": "out", "sky": sky, "maps": section}))
        main([str(config), *options])
        assert len(list(tmp_path.glob("out/realisation_*.fits"))) == count
        sizes.append((tmp_path / "out" / "results.npz").stat().st_size)
    assert sorted(filter(None, drawn)) == list(range(1, 20))
    assert sizes[0] == pytest.approx(sizes[1], abs=100)
