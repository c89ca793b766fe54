"""Small discs of pixels, whose dense covariances are cheap enough to test a map against its description."""

import healpy
import numpy as np

from pycore.arrays import Flags, Indices, Real
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import GOLDEN_RATIO, pixel_directions
from pycore_kernels import patch as kernels


def spread_centres(allowed: Flags, separation: float, most: int) -> Real:
    """The directions of up to `most` allowed pixels, spread over them all, and at least `separation` radians apart."""
    nside = healpy.get_nside(allowed)
    nested = np.sort(healpy.ring2nest(nside, np.flatnonzero(allowed)))
    trials = nested[
        (GOLDEN_RATIO * np.arange(min(8 * most, nested.size)) % 1 * nested.size).astype(int)
    ]
    centres = np.empty((0, 3))
    for direction in pixel_directions(nside, healpy.nest2ring(nside, trials)):
        if len(centres) < most and np.all(centres @ direction < np.cos(separation)):
            centres = np.vstack([centres, direction])
    return centres


def disc_within(allowed: Flags, centre: Real, radius: float) -> Indices:
    pixels = healpy.query_disc(healpy.get_nside(allowed), centre, min(radius, np.pi))
    return pixels[allowed[pixels]]


def radial_matrix(table: Real, rows: Real, columns: Real) -> Real:
    """A `radial_table` at the angle between each pair of two lists of directions."""
    matrix = np.empty((len(rows), len(columns)))
    kernels.fill_templates(
        table, np.ascontiguousarray(rows), np.ascontiguousarray(columns.T), matrix, thread_count()
    )
    return matrix
