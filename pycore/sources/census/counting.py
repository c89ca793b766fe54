"""The evidence for each number of sources, from batches of the chain.

With the strong sources turned down to nothing, the chain comes back to n = 0, where the likelihood
ratio is 1. That fixes the evidence. Each batch then turns them up slowly, and the weight that it
gains is their part of it (annealed importance sampling: Neal 2001).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError
from pycore.sources.census.chain import (
    Chain,
    Draw,
    jumps_tried,
    ln_probabilities,
    ln_rises,
    new_tallies,
)
from pycore.sources.census.nodes import Nodes
from pycore.sources.census.number_prior import NumberPrior

BATCHES = 16
DRAWS_PER_BATCH = 200
# The first batches take this many steps, and some more for each source that is likely.
FIRST_STEPS = 8000
STEPS_PER_SOURCE = 100
# From one set of batches to the next, the steps grow by a factor between these.
LEAST_GROWTH = 2
MOST_GROWTH = 4
# In terms of a Legendre series. No longer run is started that would pass it.
MOST_COST = 2e10

FEWEST_TUNING_ROUNDS = 3
MOST_TUNING_ROUNDS = 40
# Z_(n+1)/Z_n is known once so many jumps have been tried each way.
TRUSTED_TRIALS = 20

# The strong sources' strength at the start and the end of a run.
OFF = (0.0, 0.0)
ON = (1.0, 1.0)
# Turning them up takes this many times a batch's steps.
ANNEALING_LENGTH = 4
STAGES = 40
# No stage is starved: each counts as scattering by this fraction of the mean, besides its own.
LEAST_SCATTER = 1 / 4

# Above this ln B, the error that is aimed at grows in proportion.
DECISIVE = 10.0
# The relative error that is aimed at in the limit on N̄, for each unit of that in ln B.
LIMIT_TOLERANCE = 0.4
# The chain had enough room if its largest n is this far below the likeliest, in ln probability.
LN_ROOM_MARGIN = 10
# An unseen tail is taken to move ln B by at most so many standard deviations of the ln weights.
TAIL_SIGMAS = 3


class Batch(NamedTuple):
    """One stretch of the chain.

    Attributes
    ----------
    quiet_tallies : ndarray
        Its jumps with the strong sources off.
    ln_weights : ndarray
        Gained in each stage of turning them up.
    loud_tallies : ndarray or None
        Its jumps with them on. None if there are none.
    draws : list of Draw
        With them on.
    """

    quiet_tallies: Real
    ln_weights: Real
    loud_tallies: Real | None
    draws: list[Draw]


@dataclass(frozen=True)
class Estimate:
    """ln of each n's part of the Bayes factor, and the errors of ln B and of the limit on N̄."""

    ln_parts: Real
    ln_bayes_factor_error: float
    upper95_error: float

    def excess(self, prior: NumberPrior, tolerance: float) -> float:
        """The larger of the two errors, each over what is aimed at."""
        in_evidence = self.ln_bayes_factor_error / max(logsumexp(self.ln_parts) / DECISIVE, 1)
        in_limit = self.upper95_error / prior.upper95(self.ln_parts) / LIMIT_TOLERANCE
        return max(in_evidence, in_limit) / tolerance


@dataclass(frozen=True)
class Counts(Estimate):
    """The chain's estimate and its draws. Those with the same n follow the posterior given n."""

    draws: list[Draw]


def count_sources(
    nodes: Nodes, prior: NumberPrior, rng: np.random.Generator, *, tolerance: float
) -> Counts:
    """Lengthen the batches until ln B has an error under `tolerance`, or they cost too much."""
    chain = Chain(nodes, prior.ln_odds.size, rng)
    ln_odds, typical_count = _tune(chain, prior)
    steps = _first_steps(typical_count)
    schedule = np.full(STAGES, 1 / STAGES)
    while True:
        chain.cost = 0
        batches = [_batch(chain, prior, ln_odds, steps, schedule) for _ in range(BATCHES)]
        counts = _combine(batches, prior, ln_odds)
        excess = counts.excess(prior, tolerance)
        affordable_growth = MOST_COST / chain.cost
        if excess <= 1 or affordable_growth < LEAST_GROWTH:
            break
        wanted_growth = max(excess**2, LEAST_GROWTH)
        steps = int(steps * min(wanted_growth, affordable_growth, MOST_GROWTH))
        schedule = _improved(schedule, batches)

    if not np.isfinite(counts.ln_bayes_factor_error):
        raise ConvergenceError(
            "the chain did not pass through every number of sources up to the most likely one"
        )
    if counts.ln_parts[-1] > counts.ln_parts.max() - LN_ROOM_MARGIN:
        raise ConvergenceError(
            f"over {prior.ln_odds.size} sources of this kind are needed to fit the map"
        )
    return counts


def scatter_of(estimates: Sequence[Real], prior: NumberPrior) -> Real:
    """The standard deviations of ln B and of the limit on N̄, over several `ln_parts`."""
    values = [(logsumexp(ln_parts), prior.upper95(ln_parts)) for ln_parts in estimates]
    return np.asarray(np.std(values, axis=0))


def _first_steps(typical_count: int) -> int:
    return FIRST_STEPS + STEPS_PER_SOURCE * typical_count


def _tune(chain: Chain, prior: NumberPrior) -> tuple[Real, int]:
    """Odds that make the chain as often at each n below the likeliest; and the posterior mean n."""
    ln_odds = prior.ln_odds
    ln_ratios = np.zeros(ln_odds.size)  # of Z_(n+1) to Z_n
    known = np.zeros(ln_odds.size, bool)
    typical_count = 0
    for finished in range(1, MOST_TUNING_ROUNDS + 1):
        tallies = new_tallies(ln_odds)
        chain.run(ln_odds, 2 * _first_steps(typical_count), OFF, tallies)

        rises = ln_rises(tallies)
        births, deaths = jumps_tried(tallies)
        measured = np.isfinite(rises)
        trusted = measured & (np.minimum(births[:-1], deaths[1:]) >= TRUSTED_TRIALS)
        fresh = trusted | (measured & ~known)
        ln_ratios[fresh] = (rises - ln_odds)[fresh]
        known |= trusted
        if known.any():  # the ratios further up are guessed from the top quarter of those below
            top = np.flatnonzero(known)[-1]
            ln_ratios[top + 1 :] = np.median(ln_ratios[3 * top // 4 : top + 1])

        ln_parts = np.append(0, np.cumsum(ln_ratios + prior.ln_odds))
        likeliest = np.argmax(ln_parts)
        typical_count = int(np.exp(ln_parts - logsumexp(ln_parts)) @ prior.counts)
        ln_odds = np.where(prior.counts[:-1] < likeliest, -ln_ratios, prior.ln_odds)
        if finished >= FEWEST_TUNING_ROUNDS and known[: likeliest + 1].all():
            break
    return ln_odds, typical_count


def _improved(schedule: Real, batches: Sequence[Batch]) -> Real:
    """Each stage's fraction of the steps. Most scatter arises where a source first appears."""
    scatter = np.std([batch.ln_weights for batch in batches], axis=0) * np.sqrt(schedule)
    wanted = scatter + LEAST_SCATTER * scatter.mean()
    return wanted / wanted.sum() if wanted.any() else schedule


def _batch(chain: Chain, prior: NumberPrior, ln_odds: Real, steps: int, schedule: Real) -> Batch:
    quiet_tallies = new_tallies(ln_odds)
    if not chain.nodes.has_strong_sources:
        draws = _draws(chain, ln_odds, steps, quiet_tallies)
        return Batch(quiet_tallies, np.zeros(STAGES), loud_tallies=None, draws=draws)

    chain.run(ln_odds, steps, OFF, quiet_tallies)

    # Annealing must start from the posterior, so a branch first settles under the prior's own odds.
    branch = chain.branch()
    branch.run(prior.ln_odds, steps // 2, OFF)
    ln_weights = []
    stages = pairwise(np.linspace(0, 1, STAGES + 1))
    for fraction, strengths in zip(schedule, stages, strict=True):
        stage_steps = 1 + int(ANNEALING_LENGTH * steps * fraction)
        ln_weights.append(branch.run(prior.ln_odds, stage_steps, strengths))

    loud_tallies = new_tallies(ln_odds)
    draws = _draws(branch, prior.ln_odds, steps, loud_tallies)
    chain.cost += branch.cost
    return Batch(quiet_tallies, np.array(ln_weights), loud_tallies, draws)


def _draws(chain: Chain, ln_odds: Real, steps: int, tallies: Real) -> list[Draw]:
    draws = []
    for _ in range(DRAWS_PER_BATCH):
        chain.run(ln_odds, steps // DRAWS_PER_BATCH, ON, tallies)
        draws.append(Draw.of(chain.state))
    return draws


def _combine(batches: Sequence[Batch], prior: NumberPrior, ln_odds: Real) -> Counts:
    """The errors are the jackknife's. They are infinite if the evidence is not fixed."""
    draws = [draw for batch in batches for draw in batch.draws]
    unfixed = Counts(prior.ln_probabilities, np.inf, np.inf, draws)
    ln_parts = _ln_parts(batches, prior, ln_odds)
    if ln_parts is None:
        return unfixed

    estimates = []
    for left_out in batches:
        estimate = _ln_parts([each for each in batches if each is not left_out], prior, ln_odds)
        if estimate is None:
            return unfixed
        estimates.append(estimate)
    error, upper95_error = scatter_of(estimates, prior) * np.sqrt(len(batches) - 1)

    ln_weights = np.array([batch.ln_weights.sum() for batch in batches])
    return Counts(ln_parts, max(error, _rare_path_error(ln_weights)), upper95_error, draws)


def _ln_parts(batches: Sequence[Batch], prior: NumberPrior, ln_odds: Real) -> Real | None:
    """None if the chain did not come back to n = 0."""
    quiet = ln_probabilities(np.sum([batch.quiet_tallies for batch in batches], axis=0))
    if not np.isfinite(quiet[0]):
        return None
    # Z_0 = 1, and the prior takes the place of the tuned odds.
    quiet += prior.ln_probabilities - quiet[0] - np.append(0, np.cumsum(ln_odds))

    loud_tallies = [batch.loud_tallies for batch in batches if batch.loud_tallies is not None]
    if not loud_tallies:
        return quiet
    loud = ln_probabilities(np.sum(loud_tallies, axis=0))
    ln_mean_weight = logsumexp([batch.ln_weights.sum() for batch in batches], b=1 / len(batches))
    return loud - logsumexp(loud) + logsumexp(quiet) + ln_mean_weight


def _rare_path_error(ln_weights: Real) -> float:
    """Where the batches' weights scatter widely, their mean rests on paths too rare to be taken.

    Its logarithm may then be off by their variance, which the jackknife does not see.
    """
    variance = np.var(ln_weights, ddof=1)
    return float(min(variance**2 / (1 + variance), TAIL_SIGMAS * np.sqrt(variance)))
