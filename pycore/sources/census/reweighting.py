"""Importance sampling from the chain's likelihood to the exact one.

A set of sources is one template, so one solve gives its exact likelihood, at the map's own resolution. That corrects
the noise in F's maps, the overlaps under the mask, and the grid's band limit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from pycore.arrays import Complex, Indices, Real
from pycore.sources.census.chain import Draw, weigh
from pycore.sources.census.counting import Counts, Estimate
from pycore.sources.census.nodes import Nodes
from pycore.sources.census.number_prior import NumberPrior
from pycore.sources.census.seen_templates import Place, SeenTemplates, product

# The first solves cover this many pixels in all, within these counts. A few solves can miss the weights' tail.
FIRST_PIXELS, FIRST_SOLVES = 1e6, (32, 256)
# They are doubled until the error is small, within these bounds.
MOST_PIXELS, MOST_SOLVES = 6e7, 2048
# Each solve's error in the likelihood's logarithm, at most.
SOLVE_ERROR = 0.005
RESAMPLES = 50
# Weights whose logarithms scatter by more have a tail that the solves would miss.
POOR_SCATTER, ANCHORS = 0.8, 96


class Reweighting:
    """Making one does the first solves."""

    def __init__(
        self,
        instrument: SeenTemplates,
        filtered: Complex,
        nodes: Nodes,
        counts: Counts,
        rng: np.random.Generator,
    ) -> None:
        self._instrument, self._filtered, self._nodes, self._rng = instrument, filtered, nodes, rng
        self._ln_parts = counts.ln_parts
        self._draws = [draw for draw in counts.draws if draw.members.size]
        self._solved: list[Draw] = []
        self._ln_weights: list[float] = []
        self._pixels = instrument.observation.data.size
        self._solve(int(np.clip(FIRST_PIXELS / self._pixels, *FIRST_SOLVES)))

    def anchors(self) -> list[Place]:
        """If the chain's G is too poor to correct, some of its sources: a G that is exact for them is far better."""
        if not self._solved or np.std(self._ln_weights) < POOR_SCATTER:
            return []
        members = np.unique(np.concatenate([draw.members for draw in self._solved]))
        strengths = np.minimum(
            self._nodes.records["root"][members] * self._nodes.model.amplitude_range[1], 1
        )
        count = min(ANCHORS, int(np.count_nonzero(strengths)))
        return self._nodes.places(
            self._rng.choice(members, count, replace=False, p=strengths / strengths.sum())
        )

    def estimate(self, prior: NumberPrior, *, tolerance: float) -> Estimate:
        """The errors are those of this step alone."""
        if not np.any(self._ln_weights):
            return Estimate(self._ln_parts, 0.0, 0.0)
        while True:
            numbers = np.array([draw.members.size for draw in self._solved])
            result = _bootstrap(
                self._ln_parts, numbers, np.array(self._ln_weights), prior, self._rng
            )
            if result.excess(prior, tolerance) <= 1 or 2 * numbers.size > min(
                MOST_SOLVES, MOST_PIXELS / self._pixels
            ):
                return result
            self._solve(numbers.size)

    def _solve(self, count: int) -> None:
        if self._draws:
            for index in self._rng.choice(
                len(self._draws), count, p=draw_chances(self._draws, self._ln_parts)
            ):
                self._solved.append(self._draws[index])
                self._ln_weights.append(
                    _ln_weight(self._instrument, self._filtered, self._nodes, self._draws[index])
                )


def draw_chances(draws: Sequence[Draw], ln_parts: Real) -> Real:
    """Weights with which the draws follow the posterior. They sum to 1."""
    numbers = np.array([draw.members.size for draw in draws])
    return softmax(ln_parts[numbers] - np.log(np.bincount(numbers)[numbers]))


def _ln_weight(instrument: SeenTemplates, filtered: Complex, nodes: Nodes, draw: Draw) -> float:
    """The exact likelihood over the chain's. Sources too faint to overlap are too faint to matter here."""
    seen = nodes.are_seen(draw.members)
    if not seen.any():
        return 0.0
    rough = weigh(nodes, draw.members[seen], draw.amplitudes[seen])
    places, gains = nodes.places(rough.members), nodes.gains[rough.members]
    q, total = 0.0, np.zeros_like(filtered)
    for place, gain, amplitude in zip(places, gains, rough.amplitudes, strict=True):
        alm = gain * amplitude * instrument.alm(place, instrument.sky.lmax)
        q += gain * product(alm, filtered)
        total += alm
    accuracy = min(2 * SOLVE_ERROR / max(rough.information, SOLVE_ERROR), 0.1)
    information = instrument.inverse.norm(instrument.pixels(total), accuracy=accuracy)
    return q - rough.q - (information - rough.information) / 2


def _bootstrap(
    ln_parts: Real, numbers: Indices, ln_weights: Real, prior: NumberPrior, rng: np.random.Generator
) -> Estimate:
    samples = rng.integers(numbers.size, size=(RESAMPLES, numbers.size))
    others = [_tilted(ln_parts, numbers[sample], ln_weights[sample]) for sample in samples]
    errors = np.std([(logsumexp(each), prior.upper95(each)) for each in others], axis=0)
    error = max(errors[0], _unseen_tail_error(ln_weights) * (1 - softmax(ln_parts)[0]))
    return Estimate(
        _tilted(ln_parts, numbers, ln_weights), float(np.hypot(error, SOLVE_ERROR)), errors[1]
    )


def _tilted(ln_parts: Real, numbers: Indices, ln_weights: Real) -> Real:
    """The parts for n > 0 times exp(α + βn), which is fitted to give the weights' sum and their mean n."""
    offsets = numbers - softmax(ln_weights) @ numbers
    # The last term keeps β finite if one weight outweighs the rest.
    slope = minimize_scalar(lambda beta: logsumexp(beta * offsets) + beta**2 / numbers.size).x
    tilted = ln_parts[1:] + slope * np.arange(1, ln_parts.size)
    ln_total = logsumexp(ln_parts[1:]) + logsumexp(ln_weights, b=1 / ln_weights.size)
    return np.append(ln_parts[0], tilted - logsumexp(tilted) + ln_total)


def _unseen_tail_error(ln_weights: Real) -> float:
    """The mean of weights that scatter widely rests on values too rare to have been drawn, so its logarithm is low.

    This is how far it lies below that of a log-normal distribution with the same median and upper half.
    """
    median = np.median(ln_weights)
    spread = 2 * np.mean(np.maximum(ln_weights - median, 0) ** 2)
    if spread < 1:
        return 0.0
    shortfall = median + spread / 2 - logsumexp(ln_weights, b=1 / ln_weights.size)
    return float(np.clip(shortfall, 0, 3 * np.sqrt(spread)))
