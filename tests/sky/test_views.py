"""Views of a sky, null skies and the low multipoles, against dense algebra."""

from dataclasses import replace
from unittest.mock import Mock

import healpy
import numpy as np
import pytest
from scipy.special import sph_harm_y

from pycore.runtime.streams import stream
from pycore.sky import modes
from pycore.sky.degrade import degrade
from pycore.sky.geometry import frame_rotation
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.marginalised import LOW_MODES
from pycore.sky.null_skies import NullSkies
from pycore.sky.simulate import draw_sky
from pycore.sky.view import MapView, PlantedView, SignalView
from tests import reference
from tests.skies import make_sky

LMAX = 6


@pytest.fixture(scope="module")
def sky():
    return make_sky(8)


def dense_filter(instrument, pixels):
    """transfer × Yᵀ C⁻¹ pixels."""
    ell, m = healpy.Alm.getlm(instrument.lmax)
    theta, phi = healpy.vec2ang(reference.directions(instrument))
    synthesis = sph_harm_y(ell, m, theta[:, None], phi[:, None])
    solution = reference.precision(instrument) @ pixels[instrument.mask]
    return instrument.transfer[ell] * (solution @ synthesis.conj())


def dense_map_matrix(instrument):
    """T [kept pixel, mode]."""
    rotation = frame_rotation(instrument.frame, "galactic")
    theta, phi = healpy.vec2ang(reference.directions(instrument) @ rotation.T)
    columns = []
    for ell in range(LMAX + 1):
        power = instrument.spectrum[ell] if ell >= 2 else 1.0
        rms = np.sqrt(power) * instrument.transfer[ell]
        waves = [rms * sph_harm_y(ell, m, theta, phi) for m in range(ell + 1)]
        columns.append(waves[0].real)
        columns += [np.sqrt(2) * wave.real for wave in waves[1:]]
        columns += [-np.sqrt(2) * wave.imag for wave in waves[1:]]
    return np.array(columns).T


def assert_close_in_sigma(instrument, filtered, expected, sigmas):
    ell, _ = healpy.Alm.getlm(instrument.lmax)
    errors = np.abs(filtered - expected) * np.sqrt(instrument.spectrum[ell])
    assert errors.max() < sigmas


def test_wiener_filter_equals_dense_algebra(sky):
    ell, _ = healpy.Alm.getlm(sky.lmax)
    expected = sky.spectrum[ell] * dense_filter(sky, sky.data)
    wiener = MapView(sky, sky.data).wiener(sky.workspace.inverse)
    assert np.all(np.abs(wiener - expected) <= 0.01 * np.sqrt(sky.spectrum[ell]))


def test_view_is_averaged_for_a_coarser_inverse(masked_sky):
    coarse = degrade(masked_sky, 8)
    view = MapView(masked_sky, masked_sky.data)
    filtered = view.filtered(coarse.workspace.inverse)
    assert_close_in_sigma(coarse, filtered, dense_filter(coarse, coarse.data), 0.01)
    assert view.filtered(coarse.workspace.inverse) is filtered


@pytest.mark.parametrize("amplitude", [0.0, -30.0, 300.0])
def test_planted_view_equals_dense_algebra(sky, amplitude):
    _, _, heights = healpy.pix2vec(8, np.arange(768))
    signal = SignalView(sky, heights**5, largest=300.0)
    planted = PlantedView(MapView(sky, sky.data), signal, amplitude)

    pixels = np.where(sky.mask, sky.data + amplitude * heights**5, 0.0)
    np.testing.assert_allclose(planted.pixels, pixels)
    filtered = planted.filtered(sky.workspace.inverse)
    assert_close_in_sigma(sky, filtered, dense_filter(sky, pixels), 0.03)


def test_null_sky_depends_on_its_seed_purpose_and_number_alone(sky):
    skies = NullSkies(sky, seed=1, purpose="one")
    firsts = skies.each(lambda null: null.pixels[0], 3, key="test", label="Test", per_task=2)
    assert firsts == [skies.get(index).pixels[0] for index in range(3)]

    others = [replace(skies, seed=2), replace(skies, purpose="two")]
    assert len({*firsts, *(each.get(0).pixels[0] for each in others)}) == 5


def test_a_block_takes_one_solve_and_changes_no_sky(sky, monkeypatch):
    inverse = sky.workspace.inverse
    skies = NullSkies(sky, seed=1, purpose="one")

    def forms(null):
        return np.concatenate([null.pixels, null.filtered(inverse), *null.paired(inverse, LMAX)])

    alone = [forms(skies.get(index)) for index in range(5)]
    counted = Mock(wraps=inverse.filter)
    monkeypatch.setattr(inverse, "filter", counted)
    np.testing.assert_array_equal(skies.each(forms, 5, key="test", label="Test"), alone)
    assert [len(call.args[0]) for call in counted.call_args_list] == [5, 5]


def test_null_sky_is_the_sky_that_its_stream_simulates(sky):
    null = NullSkies(sky, seed=1, purpose="one").get(3)
    pixels, cmb = draw_sky(sky, stream(1, "one", 3))
    np.testing.assert_allclose(null.pixels, pixels, atol=1e-3)
    np.testing.assert_array_equal(null.cmb, cmb)


@pytest.mark.parametrize("frame", ["galactic", "equatorial"])
def test_low_multipoles_equal_dense_algebra(sky, frame):
    seen = replace(sky, frame=frame)
    low = LowMultipoles(seen, LMAX)
    inverse = seen.workspace.inverse
    matrix = dense_map_matrix(seen)
    weighted = matrix.T @ reference.precision(seen)

    columns = low.unit_maps(range(low.size))[:, seen.mask]
    np.testing.assert_allclose(columns.T, matrix, atol=1e-6)
    y = low.filtered(inverse, seen.data)
    np.testing.assert_allclose(y, weighted @ seen.data[seen.mask], atol=1e-3)
    precision = low.precision(inverse, accuracy=1e-6)
    np.testing.assert_allclose(precision, weighted @ matrix, atol=1e-4)
    np.testing.assert_allclose(precision[:LOW_MODES], 0, atol=1e-12)


@pytest.mark.parametrize("frame", ["galactic", "ecliptic"])
def test_map_of_low_multipoles_and_its_adjoint(sky, frame):
    low = LowMultipoles(replace(sky, frame=frame), LMAX)
    rng = np.random.default_rng(0)
    values = rng.standard_normal(low.size)
    pixels = rng.standard_normal(sky.data.size)
    assert low.map(values) @ pixels == pytest.approx(values @ low.adjoint(pixels), rel=1e-10)


def test_real_modes_come_back_from_their_coefficients():
    values = np.random.default_rng(0).standard_normal((LMAX + 1) ** 2)
    np.testing.assert_allclose(modes.from_alm(modes.to_alm(values)), values)
