"""Directions on the sphere. They are unit vectors along the last axis, and angles are radians unless named _deg."""

import ducc0
import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Indices, Real
from pycore.runtime.threads import thread_count

FRAME_CODES = {"galactic": "G", "equatorial": "C", "ecliptic": "E"}
CHUNK = 2**20
# Its multiples, modulo 1, spread evenly over 0 to 1 however many are taken.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def frame_rotation(source: str, target: str) -> Real:
    if source == target:
        return np.eye(3)
    return np.asarray(healpy.Rotator(coord=[FRAME_CODES[source], FRAME_CODES[target]]).mat)


def from_galactic(lon_deg: float, lat_deg: float, frame: str = "galactic") -> Real:
    return frame_rotation("galactic", frame) @ healpy.ang2vec(lon_deg, lat_deg, lonlat=True)


def to_galactic(direction: Real, frame: str = "galactic") -> tuple[float, float]:
    lon, lat = healpy.vec2ang(frame_rotation(frame, "galactic") @ direction, lonlat=True)
    return float(lon[0]), float(lat[0])


def pixel_directions(nside: int, pixels: Indices) -> Real:
    return np.stack(healpy.pix2vec(nside, pixels), axis=-1)


def disc_pixels(nside: int, centre: Real, radius_deg: float) -> Indices:
    """The RING pixels whose centres lie within `radius_deg` of a direction."""
    return healpy.query_disc(nside, centre, np.radians(min(radius_deg, 180.0)))


def nested_to_ring(values: Real) -> Real:
    base, ring = ducc0.healpix.Healpix_Base(healpy.get_nside(values), "NEST"), np.empty_like(values)
    for start in range(0, values.size, CHUNK):
        nested = np.arange(start, min(start + CHUNK, values.size))
        ring[base.nest2ring(nested, thread_count())] = values[start : start + CHUNK]
    return ring


def separation(first: Real, second: Real) -> Real:
    return np.arctan2(
        np.linalg.norm(np.cross(first, second), axis=-1), np.sum(first * second, axis=-1)
    )


def offset(centre: Real, radius: ArrayLike, azimuth: ArrayLike) -> Real:
    """The directions at polar coordinates about `centre`. Azimuth runs from south through east."""
    phi = np.arctan2(centre[1], centre[0])
    east = np.array([-np.sin(phi), np.cos(phi), 0.0])
    south = np.cross(east, centre)
    radius, azimuth = np.asarray(radius)[..., None], np.asarray(azimuth)[..., None]
    return np.cos(radius) * centre + np.sin(radius) * (
        np.cos(azimuth) * south + np.sin(azimuth) * east
    )


def random_direction(rng: np.random.Generator) -> Real:
    """A unit vector, uniform on the sphere."""
    direction = rng.standard_normal(3)
    return direction / np.linalg.norm(direction)
