"""What a mask adds to the gain from a noise floor (see `model/floor.py`), at every centre.

A source that is mostly hidden is seen through the finest modes beside the mask, where the floor is
most of the covariance. So V/F falls with the share of F that the mask leaves, and a few null skies
measure how, size by size.
"""

import math
from collections.abc import Sequence

import healpy
import numpy as np

from pycore.arrays import Real, Single
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import filter_sky
from pycore.sky.workspace import shared_sum
from pycore.sources.model import floor

# The null skies hold this many pixels in all, within the counts below.
TOTAL_PIXELS = 2e5
FEWEST_SKIES = 16
MOST_SKIES = 128
SKIES_PER_TASK = 8
# Centres are pooled between these shares of F.
SHARE_EDGES = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.1, 1.5])
POOLS = SHARE_EDGES.size + 1


def measure_mask_gains(
    inverse: InverseCovariance, windows: Real, shares: Sequence[Single], seed: int
) -> list[Single]:
    """For each of the windows [size, ℓ] and its map of the share, a map of g over the full sky's g.

    Every MPI rank calls it.
    """
    pools = [np.digitize(share, SHARE_EDGES).astype(np.uint8) for share in shares]
    held, absent = _pooled_variances(inverse, windows, shares, pools, seed)
    full_sky_gains = floor.gains(inverse.instrument, windows)

    maps = []
    for row, share in enumerate(shares):
        used = held[row] > 0
        ln_share = np.log(share)
        counts = np.bincount(pools[row], minlength=POOLS)
        mean_ln_shares = np.bincount(pools[row], ln_share, POOLS)[used] / counts[used]
        gains = np.sqrt(1 + absent[row, used] / held[row, used]) / full_sky_gains[row]
        maps.append(np.interp(ln_share, mean_ln_shares, gains).astype(np.float32))
    return maps


def _pooled_variances(
    inverse: InverseCovariance,
    windows: Real,
    shares: Sequence[Single],
    pools: Sequence[np.ndarray],
    seed: int,
) -> Real:
    """[part, size, pool]: sums of q²/F, from what null skies hold and from the floor they lack."""
    instrument = inverse.instrument
    assert instrument.noise.floor is not None
    floor_rms = np.sqrt(np.where(instrument.mask, instrument.noise.floor, 0.0))
    lmax = windows.shape[1] - 1
    nsides = np.array([healpy.get_nside(share) for share in shares])

    def pooled(pixels: Real) -> Real:
        alm = harmonics.truncate(filter_sky(inverse, pixels), lmax)
        sums = np.zeros((len(windows), POOLS))
        for nside in np.unique(nsides).tolist():
            rows = np.flatnonzero(nsides == nside)
            maps = convolve_to_maps(alm, windows[rows], nside)
            for row, q in zip(rows.tolist(), maps, strict=True):
                sums[row] = np.bincount(pools[row], q**2 / shares[row], POOLS)
        return sums

    def both_parts(sky: NullSky) -> Real:
        floor_noise = floor_rms * sky.rng.standard_normal(floor_rms.size)
        return np.array([pooled(sky.pixels), pooled(floor_noise)])

    wanted = int(np.clip(TOTAL_PIXELS / instrument.mask.size, FEWEST_SKIES, MOST_SKIES))
    return NullSkies(instrument, seed, "noise floor").shared(
        lambda skies: np.sum([both_parts(sky) for sky in skies], axis=0),
        math.ceil(wanted / SKIES_PER_TASK) * SKIES_PER_TASK,
        per_task=SKIES_PER_TASK,
        depends_on={"windows": windows, "shares": shares},
        label="Batches of null skies for the noise floor",
        gather=shared_sum,
    )
