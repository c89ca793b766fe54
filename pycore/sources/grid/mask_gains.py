"""What a mask adds to the gain from a noise floor (see `floor.py`), at every centre.

A source that is mostly hidden is seen through the finest modes beside the mask, where the floor is most of the
covariance. So V/F falls with the share of F that the mask leaves, and a few null skies measure how, size by size.
"""

from collections.abc import Sequence

import healpy
import numpy as np

from pycore.arrays import Real, Single
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import filter_sky
from pycore.sources.model import floor

# The null skies hold this many pixels in all, within these counts.
PIXELS, SKIES = 2e5, (16, 128)
SKIES_PER_TASK = 8
# Centres are pooled between these shares of F.
SHARE_EDGES = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.1, 1.5])


def measure_mask_gains(
    inverse: InverseCovariance, windows: Real, shares: Sequence[Single], seed: int
) -> list[Single]:
    """For each of the windows [size, ℓ] and its map of the share, a map of g over the full sky's g.

    Under MPI every rank calls it.
    """
    observation, lmax = inverse.instrument, windows.shape[1] - 1
    assert observation.noise.floor is not None
    absent_rms = np.sqrt(np.where(observation.mask, observation.noise.floor, 0.0))
    pools = [np.digitize(share, SHARE_EDGES).astype(np.uint8) for share in shares]
    nsides = np.array([healpy.get_nside(share) for share in shares])

    def pooled(row: int, values: Real | Single) -> Real:
        return np.bincount(pools[row], values, SHARE_EDGES.size + 1).astype(float)

    def variances(sky: NullSky) -> Real:
        """[part, size, pool]: of q/√F, from what the map holds and from the floor."""
        sums = np.zeros((2, len(windows), SHARE_EDGES.size + 1))
        parts = sky.pixels, absent_rms * sky.rng.standard_normal(absent_rms.size)
        for total, pixels in zip(sums, parts, strict=True):
            alm = harmonics.truncate(filter_sky(inverse, pixels), lmax)
            for nside in np.unique(nsides).tolist():
                rows = np.flatnonzero(nsides == nside)
                for row, q in zip(
                    rows.tolist(), convolve_to_maps(alm, windows[rows], nside), strict=True
                ):
                    total[row] = pooled(row, q**2 / shares[row])
        return sums

    tasks = -(-int(np.clip(PIXELS / observation.mask.size, *SKIES)) // SKIES_PER_TASK)
    batches = NullSkies(observation, seed, "noise floor").shared(
        lambda skies: np.sum([variances(sky) for sky in skies], axis=0),
        tasks * SKIES_PER_TASK,
        per_task=SKIES_PER_TASK,
        depends_on={"windows": windows, "shares": shares},
        label="Batches of null skies for the noise floor",
    )
    held, absent = np.sum(batches, axis=0)
    maps = []
    for row, (share, full_sky) in enumerate(
        zip(shares, floor.gains(observation, windows), strict=True)
    ):
        used = held[row] > 0
        middles = (
            pooled(row, np.log(share))[used] / np.bincount(pools[row], minlength=used.size)[used]
        )
        gains = np.sqrt(1 + absent[row, used] / held[row, used]) / full_sky
        maps.append(np.interp(np.log(share), middles, gains).astype(np.float32))
    return maps
