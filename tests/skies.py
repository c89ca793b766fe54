"""Small observations for the tests."""

import healpy
import numpy as np

import pycore


def make_sky(nside=16, *, seed=1, masked=True, fwhm_arcmin=None, rms=5.0, **options):
    """With `masked`: a cut, holes and uneven noise."""
    variance = rms**2
    mask = None
    if masked:
        variance = rms**2 * pycore.scan_variance(nside, contrast=6)
        mask = pycore.galactic_mask(nside, cut_deg=12, holes=12, hole_radius_deg=80 / nside)

    blank = pycore.Observation.from_arrays(
        np.zeros(12 * nside**2),
        fwhm_arcmin=8000 / nside if fwhm_arcmin is None else fwhm_arcmin,
        noise_variance_uK2=variance,
        mask=mask,
        **options,
    )
    return pycore.simulate(blank, seed=seed)


def red_noise(nside):
    """N_ℓ with a third of the CMB's power at low ℓ. It outlasts the beam, to 2.5 Nside."""
    ell = np.arange(2, 5 * nside // 2 + 1)
    return np.r_[0, 0, 2000 / (ell * (ell + 1)) / (1 + ell / nside) ** 2]


def foregrounds(nside, count=2):
    """Maps that are bright near the plane and near one spot, with structure down to a pixel."""
    x, y, z = healpy.pix2vec(nside, np.arange(12 * nside**2))
    grain = 1 + 0.02 * np.random.default_rng(0).standard_normal((3, x.size))
    shapes = [1 / (0.1 + z**2), np.exp(12 * (0.6 * x + 0.8 * z - 1)), (x * y) ** 2 + y**3]
    return dict(zip(["dust", "spur", "haze"][:count], shapes * grain, strict=False))


def dirty_sky(nside=16, *, templates=2, amplitude=300.0, **options):
    """As `make_sky`, with red noise and marginalised foregrounds of this amplitude."""
    maps = foregrounds(nside, templates)
    sky = make_sky(nside, noise_spectrum_uK2=red_noise(nside), marginalise=maps, **options)
    return sky.with_data(sky.data + amplitude * sum(maps.values()))
