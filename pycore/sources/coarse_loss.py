"""What a solve for F loses on coarse pixels, and the few fine solves that measure it.

A coarse solve costs a twentieth of a fine one, and errs in two ways. It lacks the highest
multipoles, and its pixels stop short of the mask's edge. Both errors are small, and the solve
itself shows how large they can be. That is its doubt.

All of this is for F₀, with no foreground marginalised. Fine pixels may tell a foreground from a
source far better than coarse ones, so its loss is taken at the fine resolution.
"""

from collections.abc import Callable
from typing import NamedTuple

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.sky.averaging import child_pixels
from pycore.sky.instrument import Instrument

# A neighbour is as good as masked if its noise is this many times all that varies within a pixel.
BLINDING_NOISE = 2.0
# A few fine solves say little of their own scatter. So many are taken to scatter by this fraction
# of the doubt, and more by less and less.
FEW_SOLVES = 4
ASSUMED_SCATTER = 1 / 3


class CoarseLoss:
    """What averaging one instrument to another costs F.

    Attributes
    ----------
    lost_weights : ndarray
        [ℓ]: the fine instrument's isotropic weights less the coarse one's.
    doubtful_weights : ndarray
        [ℓ]: they give the isotropic F that is in doubt. That is all that is lost, since coarse
        pixels alias about as much again, and more if some of the sky has less noise than the rest.
    """

    def __init__(self, fine: Instrument, coarse: Instrument) -> None:
        self.lost_weights = _difference(fine.isotropic_weights(), coarse.isotropic_weights())
        where_quietest = _difference(
            fine.isotropic_weights(fine.white_variance.min()),
            coarse.isotropic_weights(coarse.white_variance.min()),
        )
        typical = np.abs(self.lost_weights)
        self.doubtful_weights = typical + np.maximum(where_quietest - typical, 0) / 2

        precisions = (1 / fine.white_variance[child_pixels(fine.nside, coarse.nside)]).sum(axis=1)
        kept = coarse.mask
        neighbours = healpy.get_all_neighbours(coarse.nside, np.arange(kept.size))
        self._stranded: Flags = (precisions > 0) & ~kept & ~kept[neighbours].any(axis=0)

        # Fine pixels gain F as less noise would. A plain mean wastes some of it everywhere.
        self._excess_variance = np.zeros(kept.size)
        self._excess_variance[kept] = coarse.noise.variance[kept] - 1 / precisions[kept]

        # At the mask's edge they see the sky up to a pixel further out: half of that is expected.
        seen_whole = coarse.smooth_variance + coarse.unresolved_variance
        within = max(fine.smooth_variance - seen_whole, 0.0) + coarse.white_variance
        noisiest = np.where(neighbours < 0, 0.0, coarse.white_variance[neighbours]).max(axis=0)
        on_edge = noisiest > BLINDING_NOISE * within
        self._excess_variance[on_edge] += within[on_edge] / 2

    def expected_gain(self, maps: Real, weighted: Real, isotropic: Real) -> Real:
        """The F [template, profile, profile] that fine pixels add, give or take as much again.

        Parameters
        ----------
        maps, weighted : ndarray
            [template, profile, pixel]: the templates t on the coarse pixels, and C⁻¹t.
        isotropic : ndarray
            [template, profile, profile]: their F on the full sky.
        """
        gain = np.einsum("tip,tjp->tij", weighted * self._excess_variance, weighted)
        if not self._stranded.any():
            return gain

        # Specks of sky that no coarse pixel keeps show nothing of themselves in C⁻¹t.
        squares = np.einsum("tip,tip->tp", maps, maps)
        fractions = squares[:, self._stranded].sum(axis=1) / squares.sum(axis=1)
        return gain + fractions[:, None, None] * isotropic


def _difference(fine_weights: Real, coarse_weights: Real) -> Real:
    shared = coarse_weights[: fine_weights.size]
    return fine_weights - np.pad(shared, (0, fine_weights.size - shared.size))


class Refinement(NamedTuple):
    """What the fine resolution adds to each of some ln likelihoods, and the error of their mean."""

    changes: Real
    error: float


def refine(
    doubts: Real,
    solve: Callable[[slice], Real],
    target_error: float,
    most_solves: int,
    agree: Callable[[Refinement], Refinement] = lambda refined: refined,
) -> Refinement:
    """Solve at the fine resolution for as few of the first ln likelihoods as the error allows.

    The rest are changed in proportion to their doubts.

    Parameters
    ----------
    doubts : ndarray
        How far each coarse ln likelihood may be from the fine one.
    solve : callable
        From some of them to the fine values less the coarse ones.
    target_error : float
        For the mean of the changes.
    most_solves : int
        It stops at so many, whatever the error.
    agree : callable
        For ranks that share the solves: `ranks.from_root`, so that rounding cannot split them.
    """
    most_solves = min(most_solves, doubts.size)
    refined = agree(Refinement(np.zeros(doubts.size), float(doubts.mean())))
    solved = np.empty(0)
    while refined.error > target_error and solved.size < most_solves:
        if solved.size:  # the error falls at least as the root of their number
            wanted = solved.size * min(refined.error / target_error, 2)
        else:
            wanted = min(ASSUMED_SCATTER * refined.error / target_error, FEW_SOLVES)
        end = min(int(np.ceil(wanted)), most_solves)
        solved = np.append(solved, solve(slice(solved.size, end)))
        refined = agree(_in_proportion(doubts, solved))
    return refined


def _in_proportion(doubts: Real, solved: Real) -> Refinement:
    count = solved.size
    mean_doubt = doubts.mean()
    own_doubt = max(doubts[:count].mean(), np.finfo(float).eps * mean_doubt)
    changes = doubts * solved.mean() / own_doubt
    misses = solved - changes[:count]
    changes[:count] = solved

    # A few solves can agree by chance, so one more is counted, which misses by a good deal.
    scatter = ASSUMED_SCATTER * min(FEW_SOLVES / count, 1)
    assumed_miss = max(abs(changes.mean()) / 2, scatter * mean_doubt)
    leverage = mean_doubt / own_doubt
    sum_of_squares = (max(leverage, 1) * assumed_miss) ** 2 + leverage**2 * misses @ misses
    return Refinement(changes, float(np.sqrt(sum_of_squares) / count))
