"""Small discs of pixels, whose dense covariances are cheap enough to check a map with."""

import healpy
import numpy as np

from pycore.arrays import Flags, Indices, Real
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import GOLDEN_RATIO, pixel_directions
from pycore_kernels import patch as kernels

TRIALS_PER_CENTRE = 8


def spread_centres(allowed: Flags, separation: float, most: int) -> Real:
    """[centre, axis]: up to `most` allowed pixels, spread out and `separation` radians apart."""
    nside = healpy.get_nside(allowed)
    # Pixels that are far apart in NESTED order are mostly far apart on the sky.
    nested = np.sort(healpy.ring2nest(nside, np.flatnonzero(allowed)))
    trial_count = min(TRIALS_PER_CENTRE * most, nested.size)
    quantiles = GOLDEN_RATIO * np.arange(trial_count) % 1
    trials = nested[(quantiles * nested.size).astype(int)]

    centres = np.empty((0, 3))
    for direction in pixel_directions(nside, healpy.nest2ring(nside, trials)):
        if len(centres) < most and np.all(centres @ direction < np.cos(separation)):
            centres = np.vstack([centres, direction])
    return centres


def disc_within(allowed: Flags, centre: Real, radius: float) -> Indices:
    """The allowed RING pixels whose centres lie within `radius` radians of a direction."""
    pixels = healpy.query_disc(healpy.get_nside(allowed), centre, min(radius, np.pi))
    return pixels[allowed[pixels]]


def radial_matrix(table: Real, rows: Real, columns: Real) -> Real:
    """A `radial_table` at the angle between each pair of two lists of directions."""
    matrix = np.empty((len(rows), len(columns)))
    kernels.fill_templates(
        table, np.ascontiguousarray(rows), np.ascontiguousarray(columns.T), matrix, thread_count()
    )
    return matrix
