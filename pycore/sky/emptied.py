"""Regions that a mask emptied before a dipole was removed or added, so that they hold no single fill value."""

import healpy
import numpy as np

from pycore.errors import InputError
from pycore.sky.geometry import pixel_directions, to_galactic
from pycore.sky.observation import Observation
from pycore.sky.pixels import OVERRIDE

# The sky is cut into cells at this Nside or lower, and each is sampled on a square grid of this side.
FINEST_CELLS, SIDE = 16, 4
# A cell is empty if a monopole and dipole leave less than this share of the rms that they leave in others.
EMPTY = 1e-3
MIN_EMPTY_CELLS = 3


def require_sky_everywhere(observation: Observation) -> None:
    if observation.nside < SIDE:
        return
    cells = 12 * min(observation.nside // SIDE, FINEST_CELLS) ** 2
    nested = np.arange(0, observation.data.size, observation.data.size // (cells * SIDE**2))
    pixels = healpy.nest2ring(observation.nside, nested).reshape(cells, -1)
    # In a rounded map a cell can be level by chance.
    pixels = pixels[observation.mask[pixels].all(axis=1) & (np.ptp(observation.data[pixels], axis=1) > 0)]
    if not pixels.size:
        return

    values, directions = observation.data[pixels], pixel_directions(observation.nside, pixels)
    modes = np.linalg.qr(np.dstack([np.ones(pixels.shape), directions])).Q
    left = np.std(values - np.einsum("cpm,cqm,cq->cp", modes, modes, values), axis=1)
    usual = min(np.quantile(left, 0.9), np.sqrt(observation.signal_variance))
    empty = np.flatnonzero(left < EMPTY * usual)
    if empty.size >= MIN_EMPTY_CELLS:
        lon, lat = to_galactic(directions[empty[empty.size // 2], 0], observation.frame)
        raise InputError(
            f"{empty.size / cells:.1%} of the sky or more holds only a monopole and dipole, as at (l, b) = "
            f"({lon:.0f}, {lat:+.0f}): the map was set to zero under a mask; give that mask as sky.mask. {OVERRIDE}"
        )
