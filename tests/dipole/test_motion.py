"""Our own motion, against a sky that is boosted point by point."""

import healpy
import numpy as np
import pytest

import pycore
from pycore import dipole
from pycore.dipole import DipoleSettings, infer
from pycore.dipole.model import motion
from pycore.dipole.report import screen, tables, words
from pycore.sky import view
from pycore.sky.geometry import from_galactic
from tests import reference
from tests.dipole import dense
from tests.skies import dirty_sky, make_sky

BOOST_FACTOR = 3.0
TOWARDS = np.asarray(from_galactic(264.0, 48.3, "galactic"))


def boost(lmax, velocity):
    """The matrix of (1 + b β·n) T(n′), where n′ is n without its aberration."""
    cosines, weights = reference.gauss(-1, 1, lmax + 4)
    longitudes = np.linspace(0, 2 * np.pi, 2 * lmax + 7, endpoint=False)
    theta, phi = np.meshgrid(np.arccos(cosines), longitudes, indexing="ij")
    seen = healpy.ang2vec(theta.ravel(), phi.ravel())
    areas = np.repeat(weights, longitudes.size) * 2 * np.pi / longitudes.size
    along = seen @ velocity
    emitted = seen - velocity + along[:, None] * seen
    gains = areas * (1 + BOOST_FACTOR * along)
    return dense.basis(lmax, seen).T * gains @ dense.basis(lmax, emitted)


def change_of_covariance(sky, velocity):
    """Between the kept pixels, to first order."""
    degrees = dense.labels(sky.lmax)[0]
    response = dense.basis(sky.lmax, reference.directions(sky)) * sky.transfer[degrees]
    ahead, behind = (
        response @ boost(sky.lmax, each) * np.sqrt(sky.spectrum[degrees])
        for each in (velocity, -velocity)
    )
    return (ahead @ ahead.T - behind @ behind.T) / 2


@pytest.fixture(scope="module")
def sky():
    # So steep a spectrum makes aberration as strong as the Doppler effect.
    ell = np.arange(60)
    return dirty_sky(4, fwhm_arcmin=900, spectrum=1e5 * (ell + 2.0) ** -4 * (ell > 1), rms=1)


def test_a_boosted_sky_at_rest_has_the_isotropic_covariance(sky, monkeypatch):
    monkeypatch.setattr(view, "MODE_ACCURACY", 1e-6)
    settings = DipoleSettings(lmax=7, include_motion=True, boost_factor=BOOST_FACTOR)
    units = np.eye(sky.mask.size)[sky.mask]
    columns = [motion.at_rest(sky.with_data(unit), settings).data[sky.mask] for unit in units]
    to_rest = np.transpose(columns)

    isotropic = reference.covariance(sky)
    change = change_of_covariance(sky, 0.00123 * TOWARDS)
    left = to_rest @ (isotropic + change) @ to_rest.T - isotropic

    def sigmas(difference):
        weighted = reference.precision(sky) @ difference
        return np.sqrt(np.trace(weighted @ weighted) / 2)

    assert sigmas(left) < 0.02 * sigmas(change)


def test_the_shift_is_the_mean_of_the_quadratic_estimate(sky):
    settings = DipoleSettings(lmin=4, lmax=7, boost_factor=BOOST_FACTOR)
    exact = dense.Likelihood(sky, 7, lmin=4)
    response = dense.basis(8, reference.directions(sky)) * sky.transfer[exact.degrees]
    weighted = reference.precision(sky) @ response
    seen = weighted.T @ change_of_covariance(sky, 0.00123 * TOWARDS) @ weighted
    isotropic = exact.root(np.zeros(3), 0)
    scores = [np.sum(seen * ((exact.root(axis, 0) - isotropic) @ isotropic)) for axis in np.eye(3)]
    expected = np.linalg.solve(exact.fisher(0), scores)

    shift = motion.expected_shift(sky, settings, settings.shape(0.0))
    assert np.linalg.norm(shift - expected) < 0.15 * np.linalg.norm(expected)


def test_a_planted_motion_is_taken_out_again():
    blank = make_sky(8, masked=False, fwhm_arcmin=1000, rms=0.1, frame="ecliptic")
    still = pycore.simulate(blank, seed=1)
    moving = dipole.simulate(
        blank, amplitude=0, lon_deg=0, lat_deg=0, lmax=3, boost_factor=2.5, seed=1
    )
    found = motion.at_rest(moving, DipoleSettings(lmax=8, include_motion=True))
    assert np.std(found.data - still.data) < 0.1 * np.std(moving.data - still.data)

    # The fluctuations grow towards the solar dipole, which is at ecliptic (172°, −11°).
    gains = (moving.data - still.data) * still.data
    towards = np.array(healpy.pix2vec(8, np.arange(768))) @ gains
    assert towards @ healpy.ang2vec(172, -11, lonlat=True) > 0.95 * np.linalg.norm(towards)


def test_a_shift_that_matters_is_reported_and_is_what_including_the_motion_removes():
    sky = make_sky(8, masked=False, fwhm_arcmin=500)
    quick = {"lmax": 16, "spectrum": "fixed", "prior": "flat", "target_ess": 50, "null_skies": 20}
    ignored = infer(sky, DipoleSettings(**quick, boost_factor=20))
    included = infer(sky, DipoleSettings(**quick, boost_factor=20, include_motion=True))

    found = tables.summarise(ignored)["motion"]
    assert found["shift_sigmas"] > 0.2
    assert "our own motion adds 0.02" in " ".join(screen.describe(ignored).split())
    assert not any("motion" in caveat for caveat in words.caveats(included))
    moved = ignored.quadratic.vector - included.quadratic.vector
    assert np.linalg.norm(moved - found["shift"]) < 0.3 * np.linalg.norm(moved)
    assert (ignored.mean_vector - included.mean_vector) @ TOWARDS > 0.01
