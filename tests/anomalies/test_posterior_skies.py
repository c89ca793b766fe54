"""Skies from the modulation's posterior, against dense algebra."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import healpy
import numpy as np
import pytest

import pycore
from pycore.anomalies import AnomalySettings
from pycore.anomalies.explanations.drawing import posterior_skies, skies_of
from pycore.anomalies.skies import BulkSkies
from pycore.dipole import DipoleSettings
from pycore.dipole.explanations import EXPLAINING
from tests import reference
from tests.dipole import dense
from tests.skies import make_sky, red_noise

STORED = Path(__file__).parents[1] / "stored" / "format-2" / "out"
VECTORS = np.array([[0.5, -0.3, 0.4], [0.1, 0.5, 0.3]])
SKIES = 4000


@pytest.fixture(scope="module")
def posterior():
    return pycore.open_run(STORED).dipole


def ensemble_of(posterior, settings, alphas):
    draws = {"vector": VECTORS[None], "alpha": np.array([alphas])}
    with patch.object(type(posterior), "findings", posterior.findings):  # they need many draws
        (ensemble,) = EXPLAINING.offers(replace(posterior, settings=settings, **draws))
    return ensemble


def drawn(ensemble, sky):
    return skies_of(ensemble, BulkSkies(sky, 0, "test"), seed=0)


def dense_covariance(sky, settings, vector, alpha):
    lmax = settings.lmax
    degrees = dense.labels(lmax + 1)[0]
    directions = dense.direction_matrices(lmax + 1)
    operator = dense.operator(directions, lmax, settings.pivot, vector, alpha, settings.lmin)
    seen = (dense.basis(lmax + 1, reference.directions(sky)) * sky.transfer[degrees]) @ operator
    return (seen * sky.spectrum[degrees]) @ seen.T + dense.unmodulated_covariance(sky, lmax)


def misfit(maps, covariance):
    """The whitened sample covariance's squared distance from 1, over that which chance gives."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), maps.T)
    size = len(white)
    return np.sum((white @ white.T / len(maps) - np.eye(size)) ** 2) * len(maps) / (size**2 + size)


@pytest.mark.parametrize(
    ("settings", "alphas", "frame"),
    [
        (DipoleSettings(lmax=6), [0.0, 0.0], "galactic"),
        (DipoleSettings(model="power_law", lmin=3, lmax=6, pivot=4), [-1.5, -0.2], "equatorial"),
    ],
)
def test_their_covariance_is_the_mean_of_the_draws(posterior, settings, alphas, frame):
    """The noise is strong, so that modulating it would show. So would the sampled spectrum."""
    sky = make_sky(4, fwhm_arcmin=900, rms=12.0, noise_spectrum_uK2=2 * red_noise(4), frame=frame)
    ensemble = ensemble_of(posterior, settings, alphas)
    maps = drawn(ensemble, sky).maps(range(SKIES))[:, sky.mask].astype(float)

    def expected(vectors, alphas):
        pairs = zip(vectors, alphas, strict=True)
        return np.mean([dense_covariance(sky, settings, *pair) for pair in pairs], axis=0)

    turned = VECTORS @ healpy.Rotator(coord=["G", "G" if frame == "galactic" else "C"]).mat.T
    assert misfit(maps, expected(turned, alphas)) == pytest.approx(1, abs=0.06)
    assert misfit(maps, expected(turned[:1], alphas[:1])) > 1.2
    assert misfit(maps, reference.covariance(sky)) > 1.2


def test_their_number_follows_the_null_skies_unless_it_is_set():
    counts = [posterior_skies(AnomalySettings(), nulls) for nulls in (40, 500, 20_000, 10**6)]
    assert counts == [40, 100, 2000, 5000]
    assert posterior_skies(AnomalySettings(posterior_skies=10**5), 500) == 10**5


def test_a_sky_is_the_same_in_any_block(posterior):
    ensemble = ensemble_of(posterior, DipoleSettings(lmax=6), [0.0, 0.0])
    skies = drawn(ensemble, make_sky(4))
    assert np.array_equal(skies.maps(range(3, 5)), skies.maps(range(9))[3:5])


@pytest.mark.parametrize("lmin", [2, 100])
def test_a_modulation_may_reach_past_the_skies(posterior, lmin):
    """The statistics may need a coarser map than the modulation was fitted to."""
    sky = make_sky(4, fwhm_arcmin=900)
    settings = DipoleSettings(lmin=lmin, lmax=200, spectrum="fixed")
    ensemble = ensemble_of(posterior, settings, [0.0, 0.0])
    maps = drawn(ensemble, sky).maps(range(2))
    plain = BulkSkies(sky, 0, "test").maps(range(2))
    assert np.allclose(maps, plain, atol=1e-3) == (lmin > sky.lmax)
