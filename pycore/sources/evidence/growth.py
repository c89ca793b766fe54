"""Growing a candidate's limits until they hold its peak."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pycore.arrays import Flags, Real
from pycore.sources.evidence.likelihood import BandLikelihood, Grid
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.limits import Limits, widest_radius_deg

MAX_STEPS = 6
# A limit moves if the outer part beside it holds this share of the evidence.
FACE_SHARE = 0.01


def grow(
    limits: Limits, room_deg: float, make_bands: Callable[[Limits], Sequence[BandLikelihood]]
) -> Limits:
    for _ in range(MAX_STEPS):
        bands = make_bands(limits)
        smallest, largest = bands[0].model.size_range_deg
        mass = _peak_mass(limits, bands)
        by_size, by_radius = mass.sum(axis=(1, 2)), mass.sum(axis=(0, 2))
        wider = by_radius[-max(by_radius.size // 6, 1) :].sum() > FACE_SHARE
        smaller, larger = by_size[:2].sum() > FACE_SHARE, by_size[-2:].sum() > FACE_SHARE
        size_min = max(limits.size_min_deg / (1.25 if smaller else 1), smallest)
        size_max = min(limits.size_max_deg * (1.25 if larger else 1), largest)
        radius = min(limits.radius_deg * (1.5 if wider else 1), room_deg)
        if radius > widest_radius_deg(size_min):
            radius, size_min = limits.radius_deg, limits.size_min_deg
        grown = replace(limits, radius_deg=radius, size_min_deg=size_min, size_max_deg=size_max)
        if grown == limits:
            break
        limits = grown
    return limits


def _peak_mass(limits: Limits, bands: Sequence[BandLikelihood]) -> Real:
    """The posterior on an even grid, and zero outside the highest peak."""
    rings = int(np.clip(6 * limits.radius_deg / limits.size_min_deg, 12, 24))
    radii = np.radians(limits.radius_deg) * (np.arange(rings) + 0.5) / rings
    azimuths = np.linspace(0, 2 * np.pi, 3 * rings, endpoint=False)
    sizes = np.geomspace(limits.size_min_deg, limits.size_max_deg, 8 + 8 * len(bands))
    by_band = np.split(
        sizes, np.searchsorted(sizes, [band.limits.size_max_deg for band in bands[:-1]])
    )
    model = bands[0].model
    ln_ratio = np.concatenate(
        [
            ln_mean_ratio(model, *band(Grid(part, radii, azimuths)))
            for band, part in zip(bands, by_band, strict=True)
        ]
    )
    ln_mass = (
        ln_ratio
        + (model.ln_size_density(sizes) + np.log(sizes))[:, None, None]
        + np.log(np.sin(radii))[:, None]
    )
    mass = np.exp(ln_mass - ln_mass.max())
    # The background's mean ratio is 1, so without this cut a weak candidate would spread through it for ever.
    return mass / mass.sum() * _highest_peak(ln_ratio, max(ln_ratio.max() / 2, 1.0))


def _highest_peak(values: Real, level: float) -> Flags:
    """The connected region above the level that holds the maximum. The last axis is periodic."""
    turn = values.shape[-1]
    regions = ndimage.label(np.tile(values > level, 3))[0]
    size, radius, azimuth = np.unravel_index(np.argmax(values), values.shape)
    peak = (regions == regions[size, radius, azimuth + turn]) & (regions > 0)
    return peak.reshape(*values.shape[:2], 3, turn).any(axis=2)
