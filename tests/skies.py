"""Small observations for the tests."""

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
