"""The evidence for each number of sources, from batches of the chain.

With the strong sources turned down to nothing, the chain comes back to n = 0, where the likelihood ratio is 1. That
fixes the evidence. Each batch then turns them up slowly, and the weight that it gains is their part of it (annealed
importance sampling: Neal 2001).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError
from pycore.sources.census.chain import Chain, Draw, ln_rises, ln_shares, new_tallies
from pycore.sources.census.nodes import Nodes
from pycore.sources.census.number_prior import NumberPrior

BATCHES, DRAWS_PER_BATCH = 16, 200
FIRST_STEPS, STEPS_PER_SOURCE = 8000, 100
TUNING_ROUNDS, FEWEST_TUNING_ROUNDS, TRUSTED_TRIALS = 40, 3, 20
# Turning the strong sources up takes this many times a batch's steps, in this many stages.
SLOWER, STAGES = 4, 40
MOST_GROWTH = 4
# In terms of a Legendre series. No longer run is started that would pass it.
MOST_COST = 2e10
# Above this ln B the error that is aimed at grows in proportion.
DECISIVE = 10.0
# The error that is aimed at in the limit, as a share of it, for each unit of that in ln B.
LIMIT_TOLERANCE = 0.4
OFF, ON = (0.0, 0.0), (1.0, 1.0)


class Batch(NamedTuple):
    quiet_tallies: Real
    """With the strong sources off."""
    ln_weights: Real
    """Gained in each stage of turning them up."""
    tallies: Real
    draws: list[Draw]


@dataclass(frozen=True)
class Estimate:
    ln_parts: Real
    """Each n's part of the Bayes factor."""
    ln_bayes_factor_error: float
    upper95_error: float

    def excess(self, prior: NumberPrior, tolerance: float) -> float:
        """The larger of the errors over what is aimed at."""
        in_evidence = self.ln_bayes_factor_error / max(logsumexp(self.ln_parts) / DECISIVE, 1)
        in_limit = self.upper95_error / prior.upper95(self.ln_parts) / LIMIT_TOLERANCE
        return max(in_evidence, in_limit) / tolerance


@dataclass(frozen=True)
class Counts(Estimate):
    draws: list[Draw]
    """For each n, they follow its posterior."""


def count_sources(
    nodes: Nodes, prior: NumberPrior, rng: np.random.Generator, *, tolerance: float
) -> Counts:
    """The batches grow until ln B has an error under `tolerance`, or they cost too much."""
    chain = Chain(nodes, prior.ln_odds.size, rng)
    ln_odds, typical_count = _tune(chain, prior)
    steps = FIRST_STEPS + STEPS_PER_SOURCE * typical_count
    schedule = np.full(STAGES, 1 / STAGES)
    while True:
        chain.cost = 0
        batches = [_batch(chain, prior, ln_odds, steps, schedule) for _ in range(BATCHES)]
        counts = _combine(batches, prior, ln_odds)
        excess = counts.excess(prior, tolerance)
        affordable = MOST_COST / chain.cost
        if excess <= 1 or affordable < 2:
            break
        steps = int(steps * min(max(excess**2, 2), affordable, MOST_GROWTH))
        schedule = _improved(schedule, batches)
    if not np.isfinite(counts.ln_bayes_factor_error):
        raise ConvergenceError(
            "the chain did not pass through every number of sources up to the most likely one"
        )
    if counts.ln_parts[-1] > counts.ln_parts.max() - 10:
        raise ConvergenceError(
            f"over {prior.ln_odds.size} sources of this kind are needed to fit the map"
        )
    return counts


def _tune(chain: Chain, prior: NumberPrior) -> tuple[Real, int]:
    """Odds with which the chain is as often at each n below the likeliest, and the posterior's mean n."""
    ln_odds, ln_ratios = prior.ln_odds, np.zeros(prior.ln_odds.size)  # of Z_(n+1) to Z_n
    known, typical_count = np.zeros(ln_odds.size, bool), 0
    for finished in range(1, TUNING_ROUNDS + 1):
        tallies = new_tallies(ln_odds)
        chain.run(ln_odds, 2 * (FIRST_STEPS + STEPS_PER_SOURCE * typical_count), OFF, tallies)
        rises = ln_rises(tallies)
        trusted = np.isfinite(rises) & (
            np.minimum(tallies[:-1, 0], tallies[1:, 2]) >= TRUSTED_TRIALS
        )
        fresh = trusted | (np.isfinite(rises) & ~known)
        ln_ratios[fresh] = (rises - ln_odds)[fresh]
        known |= trusted
        if known.any():
            top = np.flatnonzero(known)[-1]
            ln_ratios[top + 1 :] = np.median(ln_ratios[3 * top // 4 : top + 1])
        ln_parts = np.append(0, np.cumsum(ln_ratios + prior.ln_odds))
        likeliest = np.argmax(ln_parts)
        typical_count = int(np.exp(ln_parts - logsumexp(ln_parts)) @ np.arange(ln_parts.size))
        ln_odds = np.where(np.arange(ln_odds.size) < likeliest, -ln_ratios, prior.ln_odds)
        if finished >= FEWEST_TUNING_ROUNDS and known[: likeliest + 1].all():
            break
    return ln_odds, typical_count


def _improved(schedule: Real, batches: Sequence[Batch]) -> Real:
    """Each stage's share of the steps. Most of the scatter arises in the few stages where a source first appears."""
    scatter = np.std([batch.ln_weights for batch in batches], axis=0) * np.sqrt(schedule)
    wanted = scatter + scatter.mean() / 4
    return wanted / wanted.sum() if wanted.any() else schedule


def _batch(chain: Chain, prior: NumberPrior, ln_odds: Real, steps: int, schedule: Real) -> Batch:
    quiet_tallies = new_tallies(ln_odds)
    if not chain.nodes.has_strong_sources:
        return Batch(
            quiet_tallies,
            np.zeros(STAGES),
            quiet_tallies,
            _draws(chain, ln_odds, steps, quiet_tallies),
        )
    chain.run(ln_odds, steps, OFF, quiet_tallies)
    branch, tallies = chain.branch(), new_tallies(ln_odds)
    branch.run(prior.ln_odds, steps // 2, OFF)
    stages = zip(schedule, pairwise(np.linspace(0, 1, STAGES + 1)), strict=True)
    ln_weights = np.array(
        [branch.run(prior.ln_odds, 1 + int(SLOWER * steps * share), ends) for share, ends in stages]
    )
    draws = _draws(branch, prior.ln_odds, steps, tallies)
    chain.cost += branch.cost
    return Batch(quiet_tallies, ln_weights, tallies, draws)


def _draws(chain: Chain, ln_odds: Real, steps: int, tallies: Real) -> list[Draw]:
    draws = []
    for _ in range(DRAWS_PER_BATCH):
        chain.run(ln_odds, steps // DRAWS_PER_BATCH, ON, tallies)
        draws.append(Draw.of(chain.state))
    return draws


def _combine(batches: Sequence[Batch], prior: NumberPrior, ln_odds: Real) -> Counts:
    """The errors are the jackknife's."""
    draws = [draw for batch in batches for draw in batch.draws]
    ln_parts = _ln_parts(batches, prior, ln_odds)
    others = [
        _ln_parts([each for each in batches if each is not batch], prior, ln_odds)
        for batch in batches
    ]
    if ln_parts is None or any(each is None for each in others):
        return Counts(prior.ln_chances, np.inf, np.inf, draws)
    values = [(logsumexp(each), prior.upper95(each)) for each in others if each is not None]
    errors = np.std(values, axis=0) * np.sqrt(len(batches) - 1)
    ln_weights = np.array([batch.ln_weights.sum() for batch in batches])
    return Counts(ln_parts, max(errors[0], _rare_path_error(ln_weights)), errors[1], draws)


def _ln_parts(batches: Sequence[Batch], prior: NumberPrior, ln_odds: Real) -> Real | None:
    """None if the chain did not come back to n = 0."""
    quiet = ln_shares(np.sum([batch.quiet_tallies for batch in batches], axis=0))
    if not np.isfinite(quiet[0]):
        return None
    quiet += prior.ln_chances - quiet[0] - np.append(0, np.cumsum(ln_odds))
    if batches[0].tallies is batches[0].quiet_tallies:
        return quiet
    loud = ln_shares(np.sum([batch.tallies for batch in batches], axis=0))
    ln_gain = logsumexp([batch.ln_weights.sum() for batch in batches], b=1 / len(batches))
    return loud - logsumexp(loud) + logsumexp(quiet) + ln_gain


def _rare_path_error(ln_weights: Real) -> float:
    """Where the batches' weights scatter widely, their mean rests on paths too rare to have been taken.

    Its logarithm may then be off by their variance, which the jackknife does not see.
    """
    variance = np.var(ln_weights, ddof=1)
    return float(min(variance**2 / (1 + variance), 3 * np.sqrt(variance)))
