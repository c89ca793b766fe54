from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore import bianchi, dipole, sources
from pycore.sky import harmonics
from pycore.sky.checks.foregrounds import find_foreground
from pycore.sky.checks.screening import screen, screened
from pycore.sky.geometry import from_galactic
from tests.skies import make_sky

BUBBLE = sources.bubble(edge=True)
TEXTURE = sources.texture()


def with_points(sky, places, peak_uK):
    alm = sum(
        harmonics.radial_alm(sky.transfer, from_galactic(*place, sky.frame)) for place in places
    )
    pixels = harmonics.synthesise(alm, sky.nside)
    return sky.with_data(sky.data + peak_uK * pixels / pixels.max())


@pytest.fixture(scope="module")
def sky():
    return make_sky(64, fwhm_arcmin=130, masked=False)


@pytest.mark.parametrize("frame", ["galactic", "equatorial"])
def test_clumps_on_the_plane_are_refused_and_located(sky, frame):
    places = [(0, 0), (25, 1), (80, -1), (290, 0), (330, 0)]
    dirty = with_points(replace(sky, frame=frame), places, 500)
    dirty = with_points(dirty, [(80, -1)], 300)
    with pytest.raises(
        pycore.InputError,
        match=r"foreground.*Galactic plane.*\(l, b\) = \((79|80|81), (-1|-2|\+0)\)",
    ):
        screened(dirty)
    assert "foreground" in screen(replace(dirty, check_power=False)).caveats[0]


def test_masked_foreground_changes_nothing(sky):
    masked = make_sky(64, fwhm_arcmin=130)
    assert find_foreground(with_points(masked, [(0, 0), (25, 1), (80, -1)], 5000)) is None


def test_point_sources_are_refused_off_the_plane_and_a_faint_one_is_noted():
    sharp = make_sky(128, fwhm_arcmin=60, masked=False)
    with pytest.raises(pycore.InputError, match=r"as sharp as the beam.*\(280, -33\)"):
        screened(with_points(sharp, [(280, -33)], 3000))
    assert "(280, -33)" in screen(with_points(sharp, [(280, -33)], 600)).caveats[0]
    small = [
        sources.Source(model, 100 * place, 40, 2, 5e-4)
        for place, model in enumerate((BUBBLE, TEXTURE))
    ]
    assert find_foreground(sources.plant(sharp, small)) is None


@pytest.mark.parametrize(
    "anomaly",
    [
        lambda sky: sources.plant(sky, [sources.Source(TEXTURE, 10, 0, 5, 1e-3)]),
        lambda sky: sources.plant(sky, [sources.Source(BUBBLE, 10, 20, 20, 1e-3, 1e-3)]),
        lambda sky: sources.plant(
            sky, [sources.Source(TEXTURE, 40 * i, 15 * i - 60, 4, 2e-4) for i in range(9)]
        ),
        lambda sky: dipole.simulate(sky, amplitude=0.8, lon_deg=0, lat_deg=0, lmax=128, seed=0),
        lambda sky: bianchi.plant(
            sky,
            bianchi.Pattern(
                handedness="left", omega_m=0.2, omega_lambda=0.1, x=0.6, vorticity=5e-9, beta_deg=90
            ),
        ),
    ],
)
def test_strong_anomaly_is_no_foreground(sky, anomaly):
    found = find_foreground(anomaly(sky))
    assert found is None or found.severity == 0


def test_smooth_galaxy_is_refused(sky):
    latitude = healpy.pix2ang(64, np.arange(sky.data.size), lonlat=True)[1]
    with pytest.raises(pycore.InputError, match="Galactic plane"):
        screened(sky.with_data(sky.data + 200 * np.exp(-((latitude / 1.5) ** 2))))


def test_wide_beam_does_not_hide_the_galaxy():
    blurred = make_sky(16, fwhm_arcmin=640, masked=False, rms=2)
    with pytest.raises(pycore.InputError, match="Galactic plane"):
        screened(with_points(blurred, [(0, 0), (40, 1), (80, -1), (280, 0), (320, 0)], 70))
