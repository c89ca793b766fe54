"""The share of F that the mask and the noise leave, at every centre, measured on null skies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import healpy
import numpy as np

from pycore.arrays import Indices, Real, Single
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.null_skies import NullSkies, NullSky, best_weights
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.mask_gains import measure_mask_gains
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows

# Up to their product, a longer run of skies starts with the same tasks as a shorter one, and shares its checkpoint.
SKIES_PER_TASK, MOST_TASKS = 16, 12
ISOTROPIC_SKIES = 8
SMALLEST = np.float32(1e-12)
# The share varies on the scale of the source, so large sources need few pixels.
PIXELS_PER_SIZE, COARSEST_NSIDE, FINEST_SHARE_NSIDE = 4, 32, 128


@dataclass(frozen=True, eq=False)
class ShareMaps:
    """F over its value with no mask and typical noise."""

    sizes_deg: Real
    maps: Sequence[Single]
    """One for each size, at an Nside that suits it."""
    ceilings: Real
    """The share at each size with no mask and the lowest noise."""
    skies: int
    gain_maps: Sequence[Single] | None = None
    """From `measure_mask_gains`, if there is a noise floor and the sky is not seen evenly."""

    def at(self, sizes_deg: Real, directions: Real) -> Single:
        """[size, direction], interpolated linearly."""
        return np.maximum(self._interpolated(self.maps, sizes_deg, directions), SMALLEST)

    def mask_gains(self, sizes_deg: Real, directions: Real) -> Single:
        """[size, direction]: the gain from a noise floor, over the full sky's."""
        if self.gain_maps is None:
            return np.broadcast_to(np.float32(1), (len(sizes_deg), len(directions)))
        return self._interpolated(self.gain_maps, sizes_deg, directions)

    def _interpolated(self, maps: Sequence[Single], sizes_deg: Real, directions: Real) -> Single:
        angles = healpy.vec2ang(directions)
        places = np.interp(sizes_deg, self.sizes_deg, np.arange(self.sizes_deg.size))
        below = np.minimum(places.astype(int), max(self.sizes_deg.size - 2, 0))
        above = np.minimum(below + 1, self.sizes_deg.size - 1)
        stencils: dict[int, tuple[Indices, Real]] = {}
        values = {}
        for index in np.union1d(below, above):
            if (nside := healpy.get_nside(maps[index])) not in stencils:
                stencils[nside] = healpy.get_interp_weights(nside, *angles)
            pixels, weights = stencils[nside]
            values[index] = np.einsum("np,np->p", maps[index][pixels], weights).astype(np.float32)
        steps = (places - below).astype(np.float32)
        ends = zip(below, above, steps, strict=True)
        return np.array([(1 - t) * values[low] + t * values[high] for low, high, t in ends])

    def relative_error(self, size_deg: float, shares: Real) -> Real:
        ceiling = np.interp(size_deg, self.sizes_deg, self.ceilings)
        return 2 * np.maximum(1 - shares / ceiling, 0) / np.sqrt(self.skies)


def finest_nside(lmax: int) -> int:
    return min(int(2 ** np.ceil(np.log2(lmax / 2))), FINEST_SHARE_NSIDE)


def simulate_shares(
    inverse: InverseCovariance,
    models: Sequence[SourceModel],
    sizes_deg: Sequence[Real],
    lmax: int,
    *,
    skies: int,
    seed: int,
) -> list[ShareMaps]:
    """For each model at its sizes. Under MPI every rank calls it.

    Each sky is seen by us and by a better experiment, whose q is ours plus an independent remainder r. We keep
    ⟨q²⟩/(⟨q²⟩ + ⟨r²⟩) of its F, and the error of that falls to nothing away from the mask.
    """
    observation = inverse.instrument
    windows = np.concatenate(
        [template_windows(m, s, lmax)[:, :1] for m, s in zip(models, sizes_deg, strict=True)]
    )
    windows /= np.sqrt(isotropic_information(windows, observation.isotropic_weights()))
    wanted = 2 ** np.ceil(
        np.log2(PIXELS_PER_SIZE * np.degrees(healpy.nside2resol(1)) / np.concatenate(sizes_deg))
    )
    nsides = np.minimum(np.maximum(wanted, COARSEST_NSIDE), finest_nside(lmax)).astype(int)
    groups = {int(nside): windows[nsides == nside, 0] for nside in np.unique(nsides)}

    def sums_of_squares(batch: Iterator[NullSky]) -> dict[int, Single]:
        sums = {nside: np.zeros((2, len(group), 12 * nside**2)) for nside, group in groups.items()}
        for sky in batch:
            ours, better = sky.paired(inverse, lmax)
            for part, alm in enumerate((ours, better - ours)):
                for nside, group in groups.items():
                    maps = convolve_to_maps(alm, group, nside)
                    sums[nside][part] += np.square(maps, out=maps)
        return {nside: total.astype(np.float32) for nside, total in sums.items()}

    if observation.is_full_and_even:
        skies = (
            ISOTROPIC_SKIES  # the share is the same everywhere, so pixels can stand in for skies
        )
    step = max(SKIES_PER_TASK, -(-skies // MOST_TASKS))
    partial_sums = NullSkies(observation, seed, "filter variance").shared(
        sums_of_squares,
        skies,
        per_task=step,
        depends_on={"windows": groups},
        label="Batches of null skies for F",
    )

    rows = {}
    for nside in groups:
        total = np.sum([sums[nside] for sums in partial_sums], axis=0)
        if observation.is_full_and_even:
            total[:] = total.mean(axis=2, keepdims=True)
        rows[nside] = iter(total[0] / total.sum(axis=0))
    ceilings = isotropic_information(windows, best_weights(observation))[:, 0, 0]
    maps = [
        np.float32(ceiling) * next(rows[nside])
        for nside, ceiling in zip(nsides, ceilings, strict=True)
    ]
    gain_maps = None
    if observation.noise.floor is not None and not observation.is_full_and_even:
        gain_maps = measure_mask_gains(
            inverse, windows[:, 0], [np.maximum(each, SMALLEST) for each in maps], seed
        )
    parts = [
        slice(*ends) for ends in pairwise(np.cumsum([0, *(sizes.size for sizes in sizes_deg)]))
    ]
    return [
        ShareMaps(sizes, maps[part], ceilings[part], skies, gain_maps and gain_maps[part])
        for sizes, part in zip(sizes_deg, parts, strict=True)
    ]
