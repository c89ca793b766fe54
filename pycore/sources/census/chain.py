"""One birth-and-death chain, and the ratios Z_(n+1)/Z_n that its jumps measure.

Z_n is the likelihood ratio of n sources, averaged over their prior.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Real
from pycore.sources.census.nodes import Nodes

SUMS = np.dtype(
    [
        *((name, float) for name in ("magnitude", "linear", "pulled", "norm", "ln_weight")),
        ("terms", np.int64),
        ("count", np.int32),
        ("dying", np.int32),
    ],
    align=True,
)
# A step costs about as much as this many terms of a Legendre series, besides its own.
TERMS_PER_STEP = 1000


@dataclass
class State:
    """The kernel's own; see csrc/birth_death.h."""

    sums: NDArray[np.void]
    members: NDArray[np.int32]
    amplitudes: Real
    features: Real

    @classmethod
    def empty(cls, nodes: Nodes, capacity: int) -> "State":
        sums = np.zeros(1, SUMS)
        sums["magnitude"] = np.mean(nodes.model.amplitude_range)
        return cls(
            sums, np.zeros(capacity, np.int32), np.zeros(capacity), np.zeros(2 * nodes.rank + 1)
        )


class Draw(NamedTuple):
    """One set of sources."""

    members: NDArray[np.int32]
    """Their nodes."""
    amplitudes: Real
    q: float
    """Of their sum, as one template."""
    information: float

    @classmethod
    def of(cls, state: State) -> "Draw":
        sums, count = state.sums[0], state.sums["count"][0]
        return cls(
            state.members[:count].copy(),
            state.amplitudes[:count].copy(),
            sums["linear"],
            sums["norm"],
        )


def weigh(nodes: Nodes, members: NDArray[np.int32], amplitudes: Real) -> Draw:
    """These sources' q and F, as the chain has them."""
    state = State.empty(nodes, members.size + 1)
    for member, amplitude in zip(members, amplitudes, strict=True):
        nodes.table.add(state, member, amplitude)
    return Draw.of(state)


class Chain:
    def __init__(self, nodes: Nodes, capacity: int, rng: np.random.Generator) -> None:
        self.nodes, self._rng = nodes, rng
        self.state = State.empty(nodes, capacity)
        self.cost = 0
        """Of all its steps, in terms of a Legendre series."""

    def branch(self) -> "Chain":
        """A chain that goes on from this one's state."""
        other = Chain(self.nodes, self.state.members.size, self._rng)
        other.state = deepcopy(self.state)
        return other

    def run(
        self, ln_odds: Real, steps: int, strengths: tuple[float, float], tallies: Real | None = None
    ) -> float:
        """The strong sources go from one strength to the other. Gives the logarithm of the weight that this gains.

        n + 1 sources have the prior odds exp(ln_odds[n]) over n. The jumps that are tried are added to `tallies`.
        """
        sums, seed = self.state.sums, int(self._rng.integers(2**63))
        sums["ln_weight"] = sums["terms"] = 0
        self.nodes.table.run(
            self.state, ln_odds, *strengths, steps, seed, new_tallies(ln_odds, tallies)
        )
        self.cost += int(sums["terms"][0]) + TERMS_PER_STEP * steps
        return float(sums["ln_weight"][0])


def new_tallies(ln_odds: Real, given: Real | None = None) -> Real:
    """[n, (births tried, the sum of their chances, deaths tried, the sum of theirs)]."""
    return np.zeros((ln_odds.size + 1, 4)) if given is None else given


def ln_rises(tallies: Real) -> Real:
    """The logarithm of the chain's share at n + 1 over its share at n, or NaN where it has not gone both ways.

    By detailed balance that is a birth's mean chance from n over a death's from n + 1, which is far steadier than a
    count of visits.
    """
    births, birth_chances, deaths, death_chances = tallies.T
    with np.errstate(divide="ignore", invalid="ignore"):
        rises = np.log(birth_chances / births)[:-1] - np.log(death_chances / deaths)[1:]
    return np.where(np.isfinite(rises), rises, np.nan)


def ln_shares(tallies: Real) -> Real:
    """The chain's share at each n, up to a factor, over the unbroken range about the n that it was most often at."""
    rises, busiest = ln_rises(tallies), np.argmax(tallies[:, 0] + tallies[:, 2])
    above, below = np.cumsum(rises[busiest:]), -np.cumsum(rises[:busiest][::-1])[::-1]
    return np.nan_to_num(np.concatenate([below, [0.0], above]), nan=-np.inf)
