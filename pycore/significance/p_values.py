"""p-values from ranks, for statistics whose high values are the anomalous ones.

The map counts as one more sky, so on a null sky each p-value is exactly uniform on its steps.

Null skies may take `noise_count` maps of noise in turn, which widens an interval. Zero says that
each has its own.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv  # scipy.stats is slow to import

from pycore.arrays import Indices, Real
from pycore.significance.results import PValue

# A sky's excess is measured from the first of these quantiles, in units of the way to the second.
SCALE_QUANTILES = (0.5, 0.9)
# So that 0.05 × 20 counts as 1.
ROUNDING = 1e-9


def binomial_interval(count: int, total: int, worth: float = 1.0) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval on a probability, from `count` in `total` trials.

    Each trial is `worth` so much of an independent one.
    """
    hits = worth * count
    misses = worth * (total - count)
    low = betaincinv(hits, misses + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, misses, 0.975) if misses else 1.0
    return float(low), float(high)


def _worth_of_a_sky(null_values: np.ndarray, noise_count: int) -> float:
    """It is under 1 as far as the skies that share a map of noise rank alike."""
    skies = null_values.size
    if not 1 < noise_count < skies:
        return 1.0
    ranks = ranks_from_top(null_values)
    offsets = ranks - ranks.mean()
    sums = np.bincount(np.arange(skies) % noise_count, offsets)
    # Two estimates of the variance of the ranks' sum, of which only the second allows for sharing.
    if_independent = skies * offsets.var(ddof=1)
    as_shared = noise_count * sums.var(ddof=1)
    if as_shared <= if_independent:
        return 1.0
    return float(max(if_independent / as_shared, noise_count / skies))


def p_value(value: float, null_values: Real, noise_count: int = 0) -> PValue:
    """How often a null sky's value is at least the map's."""
    skies = null_values.size
    exceeding = int(np.sum(null_values >= value))
    interval = binomial_interval(exceeding, skies, _worth_of_a_sky(null_values, noise_count))
    return PValue((exceeding + 1) / (skies + 1), interval, exceeding)


def joint_p_value(values: Real, null_values: Real, noise_count: int = 0) -> PValue:
    """How often a null sky's smallest p-value is as small as the map's.

    `null_values` is [sky, statistic]. The skies that top different statistics tie, and are ordered
    by how far they stand out.
    """
    return _Standing.of(values, null_values).p_of_map(noise_count)


class Scanned(NamedTuple):
    """The map among null skies, by one statistic at many cuts.

    Attributes
    ----------
    local : list of PValue
        At each cut, as if no other had been tried.
    best : int
        The index of the cut where the map stands out most.
    p : PValue
        Allowing for the scan.
    least_p_values : ndarray
        The least local p-value of the map, and then of each null sky.
    scores : ndarray
        For the same skies, one number that orders them as `p` does. It stands for the whole scan
        in a joint p-value.
    """

    local: list[PValue]
    best: int
    p: PValue
    least_p_values: Real
    scores: Real


def scanned(
    values: Real, null_values: Real, noise_count: int = 0, *, is_standardised: bool = False
) -> Scanned:
    """From the map's values [cut] and the null skies' [sky, cut].

    A sky is ranked by its least local p-value, or by its highest value if all cuts share a scale.
    """
    standing = _Standing.of(values, null_values)
    if is_standardised:
        best = int(np.argmax(values))
        scores = np.r_[values[best], null_values.max(axis=1)]
    else:
        best = standing.best_of_map
        # The kth sky gets the kth largest excess, so a score is on the scale of one statistic.
        scores = np.sort(standing.excesses)[-standing.places()]

    p = p_value(scores[0], scores[1:], noise_count)
    # Where the map beats every sky, its excess shows how far it stands out. Else its rank must.
    if p.exceeding and not is_standardised:
        p = standing.p_of_map(noise_count)
    by_cut = zip(values, null_values.T, strict=True)
    return Scanned(
        local=[p_value(value, nulls, noise_count) for value, nulls in by_cut],
        best=best,
        p=p,
        least_p_values=standing.ranks / standing.ranks.size,
        scores=scores,
    )


class _Standing(NamedTuple):
    """Of the map and then each null sky, in the statistic in which that sky does best."""

    ranks: Indices
    """The number of skies that do at least as well in it."""
    excesses: Real
    best_of_map: int

    @classmethod
    def of(cls, values: Real, null_values: Real) -> "_Standing":
        """A statistic at a time, since there may be hundreds of them on many skies."""
        best_ranks = np.full(len(null_values) + 1, len(null_values) + 2)
        best_excesses = np.zeros(best_ranks.size)
        best_of_map = 0
        for index, (value, nulls) in enumerate(zip(values, null_values.T, strict=True)):
            pool = np.r_[value, nulls]
            ranks = ranks_from_top(pool)
            excesses = _excesses(pool)
            wins_tie = (ranks == best_ranks) & (excesses > best_excesses)
            is_better = (ranks < best_ranks) | wins_tie
            np.copyto(best_ranks, ranks, where=is_better)
            np.copyto(best_excesses, excesses, where=is_better)
            if is_better[0]:
                best_of_map = index
        return cls(best_ranks, best_excesses, best_of_map)

    def places(self) -> Indices:
        """For each sky, the number that do at least as well: by rank, and then by excess."""
        return ranks_from_top(-(self.ranks * (self.ranks.size + 1) + ranks_from_top(self.excesses)))

    def p_of_map(self, noise_count: int) -> PValue:
        null_ranks = self.ranks[1:]
        skies = null_ranks.size
        exceeding = int(self.places()[0]) - 1
        worth = _worth_of_a_sky(null_ranks, noise_count)

        # The map's smallest p-value rests on few skies, so its own interval is carried through too.
        own_interval = binomial_interval(int(self.ranks[0]) - 1, skies, worth)
        lowest_rank, highest_rank = np.multiply(own_interval, skies + 1)
        low, high = binomial_interval(exceeding, skies, worth)
        low = min(low, float(np.mean(null_ranks <= lowest_rank)))
        high = max(high, float(np.mean(null_ranks <= highest_rank)))
        return PValue((exceeding + 1) / (skies + 1), (low, high), exceeding)


def ranks_from_top(values: np.ndarray) -> Indices:
    """For each value, the number that are at least as high."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.cumsum(counts[::-1])[::-1][groups]


def _excesses(values: Real) -> Real:
    """How far each value stands out, on a scale that all statistics share."""
    middle, high = np.quantile(values, SCALE_QUANTILES)
    return (values - middle) / max(high - middle, np.finfo(float).eps)


def detection_threshold(null_values: Real, false_alarm: float) -> float:
    """A value above it has a p-value of at most `false_alarm`."""
    allowed = allowed_exceeding(null_values.size, false_alarm)
    return float(np.sort(null_values)[-allowed - 1])


def allowed_exceeding(skies: int, false_alarm: float) -> int:
    """How many null skies may beat a detection. Negative if so few cannot give so small a p."""
    return int(np.floor(false_alarm * (skies + 1) + ROUNDING)) - 1
