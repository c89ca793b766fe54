"""The share of F that the mask and the noise leave, at every centre, measured on null skies.

Each sky is seen by us and by a better experiment, whose q is ours plus an independent remainder r.
We keep ⟨q²⟩/(⟨q²⟩ + ⟨r²⟩) of its F, and the error of that falls to nothing away from the mask.
The skies also show what marginalised foregrounds take.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import healpy
import numpy as np

from pycore.arrays import Indices, Real, Single
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_own_nsides
from pycore.sky.instrument import Instrument, once_per_instrument, without_templates
from pycore.sky.null_skies import NullSkies, NullSky, Pair, best_weights
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.foregrounds import Foregrounds, foregrounds_of
from pycore.sources.grid.mask_gains import measure_mask_gains
from pycore.sources.grid.square_sums import sum_squares
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.resolutions import Resolutions

GRID_LMAX = 384
# With no mask and even noise the share is the same everywhere, so pixels stand in for skies.
ISOTROPIC_SKIES = 8
# The foregrounds' exact loss is then taken from that, unless it is more of F than this somewhere.
LARGEST_SUBTRACTED_LOSS = 0.8
# Fine pixels matter to the maps if they win back so much of F from the foregrounds.
NOTABLE_RECOVERY = 0.02
SMALLEST = np.float32(1e-12)
# The share varies on the scale of the source, so large sources need few pixels.
PIXELS_PER_SIZE = 4
COARSEST_NSIDE = 32
FINEST_SHARE_NSIDE = 128
# Sizes with a map lie at most this factor apart.
SIZE_RATIO = 1.2
# A profile that ends within so many sizes has a sharp rim. That feels the mask's edge to within a
# few degrees, however large the source is.
SHARP_RIM_FOOTPRINT = 1.1
SHARP_RIM_STEP_DEG = 2.5


@dataclass(frozen=True, eq=False, kw_only=True)
class ShareMaps:
    """For one model, F over its value with no mask and typical noise.

    Attributes
    ----------
    maps : sequence of ndarray
        One for each size, at an Nside that suits it.
    ceilings : ndarray
        [size]: the share with no mask and the lowest noise.
    skies : int
        The number of null skies that measured them.
    gain_maps : sequence of ndarray or None
        From `measure_mask_gains`, if there is a noise floor and the sky is not seen evenly.
    foregrounds : Foregrounds or None
        Any that are marginalised.
    loss_maps : sequence of ndarray or None
        The share that they have taken from each of `maps`.
    is_loss_subtracted : bool
        Whether that was done exactly, and not by the null skies.
    """

    sizes_deg: Real
    maps: Sequence[Single]
    ceilings: Real
    skies: int
    gain_maps: Sequence[Single] | None = None
    foregrounds: Foregrounds | None = None
    loss_maps: Sequence[Single] | None = None
    is_loss_subtracted: bool = False

    def at(self, sizes_deg: Real, directions: Real) -> Single:
        """The share [size, direction], interpolated linearly."""
        return np.maximum(self._interpolated(self.maps, sizes_deg, directions), SMALLEST)

    def lost(self, sizes_deg: Real, directions: Real) -> Single:
        """[size, direction]: the share that the foregrounds have taken."""
        if self.loss_maps is None:
            return np.broadcast_to(np.float32(0), (len(sizes_deg), len(directions)))
        return self._interpolated(self.loss_maps, sizes_deg, directions)

    def mask_gains(self, sizes_deg: Real, directions: Real) -> Single:
        """[size, direction]: the gain from a noise floor, over the full sky's."""
        if self.gain_maps is None:
            return np.broadcast_to(np.float32(1), (len(sizes_deg), len(directions)))
        return self._interpolated(self.gain_maps, sizes_deg, directions)

    def relative_error(self, size_deg: float, shares: Real) -> Real:
        """The null skies' sampling error in these shares, over the shares."""
        if self.is_loss_subtracted:
            return np.zeros(shares.shape)
        ceiling = np.interp(size_deg, self.sizes_deg, self.ceilings)
        return 2 * np.maximum(1 - shares / ceiling, 0) / np.sqrt(self.skies)

    def _interpolated(self, maps: Sequence[Single], sizes_deg: Real, directions: Real) -> Single:
        count = self.sizes_deg.size
        places = np.interp(sizes_deg, self.sizes_deg, np.arange(count))
        below = np.minimum(places.astype(int), max(count - 2, 0))
        above = np.minimum(below + 1, count - 1)

        angles = healpy.vec2ang(directions)
        stencils: dict[int, tuple[Indices, Real]] = {}
        values = {}
        for index in np.union1d(below, above):
            nside = healpy.get_nside(maps[index])
            if nside not in stencils:
                stencils[nside] = healpy.get_interp_weights(nside, *angles)
            pixels, weights = stencils[nside]
            values[index] = np.einsum("np,np->p", maps[index][pixels], weights).astype(np.float32)

        steps = (places - below).astype(np.float32)
        ends = zip(below, above, steps, strict=True)
        return np.array(
            [(1 - step) * values[low] + step * values[high] for low, high, step in ends]
        )


def finest_nside(lmax: int) -> int:
    """The Nside of the finest map that filters with this band limit get."""
    return min(int(2 ** np.ceil(np.log2(lmax / 2))), FINEST_SHARE_NSIDE)


def measure_shares(
    inverse: InverseCovariance, models: Sequence[SourceModel], *, skies: int, seed: int
) -> list[ShareMaps]:
    """Each model's maps, from one set of null skies. Every MPI rank calls it."""
    instrument = inverse.instrument
    lmax = min(instrument.lmax, GRID_LMAX)

    # All the models' sizes are the rows of one table.
    sizes = [_mapped_sizes(model) for model in models]
    windows = np.concatenate(
        [_unit_windows(instrument, *each, lmax) for each in zip(models, sizes, strict=True)]
    )
    nsides = _map_nsides(np.concatenate(sizes), lmax)

    foregrounds = foregrounds_of(inverse)
    losses = [] if foregrounds is None else _loss_maps(foregrounds, windows[:, 0], nsides)
    is_loss_subtracted = _can_subtract(instrument, losses)
    if is_loss_subtracted:
        inverse = _plain_inverse(instrument)
    if inverse.instrument.is_full_and_even:
        skies = ISOTROPIC_SKIES

    ceilings = isotropic_information(windows, best_weights(instrument))[:, 0, 0]
    kept = _kept_of_best(inverse, windows[:, 0], nsides, skies, seed)
    maps = [np.float32(ceiling) * each for ceiling, each in zip(ceilings, kept, strict=True)]
    if is_loss_subtracted:
        maps = [each - loss for each, loss in zip(maps, losses, strict=True)]

    gain_maps = None
    if instrument.noise.floor is not None and not inverse.instrument.is_full_and_even:
        positive = [np.maximum(each, SMALLEST) for each in maps]
        gain_maps = measure_mask_gains(inverse, windows[:, 0], nsides, positive, seed)

    row_ranges = pairwise(np.cumsum([0, *map(len, sizes)]))
    return [
        ShareMaps(
            sizes_deg=own_sizes,
            maps=maps[first:last],
            ceilings=ceilings[first:last],
            skies=skies,
            gain_maps=None if gain_maps is None else gain_maps[first:last],
            foregrounds=foregrounds,
            loss_maps=losses[first:last] or None,
            is_loss_subtracted=is_loss_subtracted,
        )
        for own_sizes, (first, last) in zip(sizes, row_ranges, strict=True)
    ]


def for_fine_sky(sky: Resolutions, model: SourceModel, shares: ShareMaps) -> ShareMaps:
    """The maps for the fine C⁻¹d, whose pixels may tell a foreground from a source far better.

    If they do not, these are the very maps that were given.
    """
    foregrounds = sky.foregrounds_at(fine=True)
    if foregrounds is None or shares.loss_maps is None or not sky.has_two:
        return shares

    lmax = min(sky.coarse.lmax, GRID_LMAX)
    windows = _unit_windows(sky.observation, model, shares.sizes_deg, lmax)[:, 0]
    fine_losses = _loss_maps(foregrounds, windows, _map_nsides(shares.sizes_deg, lmax))
    losses = list(map(np.minimum, shares.loss_maps, fine_losses))
    recovered = list(map(np.subtract, shares.loss_maps, losses))
    if ranks.from_root(max(each.max() for each in recovered) < NOTABLE_RECOVERY):
        return shares
    maps = list(map(np.add, shares.maps, recovered))
    return replace(shares, maps=maps, foregrounds=foregrounds, loss_maps=losses)


def _unit_windows(instrument: Instrument, model: SourceModel, sizes_deg: Real, lmax: int) -> Real:
    """[size, 1, ℓ]: those of the first profile, with F = 1 on the full sky."""
    windows = template_windows(model, sizes_deg, lmax)[:, :1]
    return windows / np.sqrt(isotropic_information(windows, instrument.isotropic_weights()))


def _loss_maps(foregrounds: Foregrounds, windows: Real, nsides: Indices) -> list[Single]:
    """u·u for each of the windows [row, ℓ], at its own Nside."""
    maps = [np.zeros(12 * nside**2, np.float32) for nside in nsides]
    for alm in harmonics.truncate(foregrounds.filtered, windows.shape[1] - 1):
        for row, overlaps in convolve_to_own_nsides(alm, windows, nsides):
            maps[row] += np.square(overlaps, out=overlaps)
    return maps


def _can_subtract(instrument: Instrument, losses: Sequence[Single]) -> bool:
    if not losses or not without_templates(instrument).is_full_and_even:
        return False
    return bool(ranks.from_root(max(each.max() for each in losses) < LARGEST_SUBTRACTED_LOSS))


@once_per_instrument
def _plain_inverse(instrument: Instrument) -> InverseCovariance:
    return InverseCovariance(without_templates(instrument))


def _mapped_sizes(model: SourceModel) -> Real:
    smallest, largest = model.size_range_deg
    sizes = [float(smallest)]
    while sizes[-1] < largest:
        size = sizes[-1]
        has_sharp_rim = model.footprint_deg(size) < SHARP_RIM_FOOTPRINT * size
        widest_step = SHARP_RIM_STEP_DEG if has_sharp_rim else np.inf
        sizes.append(min(size * SIZE_RATIO, size + widest_step, largest))

    # The filters may reach past the prior.
    return np.union1d(sizes, [size for size in model.thresholds if not smallest <= size <= largest])


def _map_nsides(sizes_deg: Real, lmax: int) -> Indices:
    wanted = PIXELS_PER_SIZE * np.degrees(healpy.nside2resol(1)) / sizes_deg
    nsides = np.maximum(2 ** np.ceil(np.log2(wanted)), COARSEST_NSIDE)
    return np.minimum(nsides, finest_nside(lmax)).astype(int)


def _kept_of_best(
    inverse: InverseCovariance, windows: Real, nsides: Indices, skies: int, seed: int
) -> list[Single]:
    """For each of the windows [row, ℓ], a map of our F over the better experiment's."""
    lmax = windows.shape[1] - 1

    def ours_and_remainder(block: Sequence[NullSky]) -> Iterator[Pair]:
        for sky in block:
            ours, better = sky.paired(inverse, lmax)
            yield ours, better - ours

    library = NullSkies(inverse.instrument, seed, "filter variance")
    label = "Batches of null skies for F"
    rows = sum_squares(library, ours_and_remainder, skies, windows, nsides, label=label)
    if inverse.instrument.is_full_and_even:
        for sums in rows:
            sums[:] = sums.mean(axis=1, keepdims=True)
    return [ours / (ours + remainder) for ours, remainder in rows]
