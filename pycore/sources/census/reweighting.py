"""Importance sampling from the chain's likelihood to the exact one (Feeney et al. 2013, eq. 5).

A set of sources is one template, so one solve gives its exact likelihood, at the map's own
resolution. That corrects the noise in F's maps, the overlaps under the mask, and the grid's band
limit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from pycore.arrays import Complex, Indices, Real
from pycore.sources.census.chain import Draw, weigh
from pycore.sources.census.counting import TAIL_SIGMAS, Counts, Estimate, scatter_of
from pycore.sources.census.nodes import Nodes
from pycore.sources.census.number_prior import NumberPrior
from pycore.sources.census.seen_templates import Place, SeenTemplates, inner_product

# The first solves cover this many pixels in all,
FIRST_PIXELS = 1e6
# but their number stays in this range. Fewer can miss the weights' tail.
FIRST_SOLVES = (32, 256)
# They are doubled until the error is small, within these bounds.
MOST_PIXELS = 6e7
MOST_SOLVES = 2048
# Each solve's error in the likelihood's logarithm, at most.
SOLVE_ERROR = 0.005
# Its relative error in F, at most.
LOOSEST_ACCURACY = 0.1
RESAMPLES = 50
# Weights whose logarithms scatter by more have a tail that the solves would miss.
POOR_SCATTER = 0.8
MOST_ANCHORS = 96


class Reweighting:
    """The exact solves for a chain's draws. Making one does the first of them."""

    def __init__(
        self,
        templates: SeenTemplates,
        filtered: Complex,
        nodes: Nodes,
        counts: Counts,
        rng: np.random.Generator,
    ) -> None:
        self._templates = templates
        self._filtered = filtered
        self._nodes = nodes
        self._rng = rng
        self._ln_parts = counts.ln_parts
        self._draws = [draw for draw in counts.draws if draw.members.size]
        self._solved: list[Draw] = []
        self._ln_weights: list[float] = []

        pixels = templates.observation.data.size
        self._most_solves = min(MOST_SOLVES, MOST_PIXELS / pixels)
        self._solve(int(np.clip(FIRST_PIXELS / pixels, *FIRST_SOLVES)))

    def anchors(self) -> list[Place]:
        """Some of the chain's sources, if its G is too poor to correct, and otherwise none.

        A G that is exact for them is far better.
        """
        if not self._solved or np.std(self._ln_weights) < POOR_SCATTER:
            return []
        nodes = self._nodes
        members = np.unique(np.concatenate([draw.members for draw in self._solved]))
        signal_to_noise = nodes.records["root"][members] * nodes.model.amplitude_range[1]
        weights = np.minimum(signal_to_noise, 1)
        count = min(MOST_ANCHORS, int(np.count_nonzero(weights)))
        chosen = self._rng.choice(members, count, replace=False, p=weights / weights.sum())
        return nodes.places(chosen)

    def estimate(self, prior: NumberPrior, *, tolerance: float) -> Estimate:
        """The corrected parts of the Bayes factor. The errors are those of this step alone."""
        if not np.any(self._ln_weights):
            return Estimate(self._ln_parts, ln_bayes_factor_error=0.0, upper95_error=0.0)
        while True:
            counts = source_counts(self._solved)
            ln_weights = np.array(self._ln_weights)
            estimate = _bootstrap(self._ln_parts, counts, ln_weights, prior, self._rng)
            solves = len(self._solved)
            if estimate.excess(prior, tolerance) <= 1 or 2 * solves > self._most_solves:
                return estimate
            self._solve(solves)

    def _solve(self, solves: int) -> None:
        if not self._draws:
            return
        probabilities = draw_probabilities(self._draws, self._ln_parts)
        for index in self._rng.choice(len(self._draws), solves, p=probabilities):
            draw = self._draws[index]
            self._solved.append(draw)
            self._ln_weights.append(_ln_weight(self._templates, self._filtered, self._nodes, draw))


def source_counts(draws: Sequence[Draw]) -> Indices:
    """The number of sources n in each draw."""
    return np.array([draw.members.size for draw in draws])


def draw_probabilities(draws: Sequence[Draw], ln_parts: Real) -> Real:
    """Weights with which the draws follow the posterior. They sum to 1."""
    counts = source_counts(draws)
    draws_alike = np.bincount(counts)[counts]
    return softmax(ln_parts[counts] - np.log(draws_alike))


def _ln_weight(templates: SeenTemplates, filtered: Complex, nodes: Nodes, draw: Draw) -> float:
    """ln of the exact likelihood over the chain's. Sources too faint to overlap do not matter."""
    visible = nodes.can_overlap(draw.members)
    if not visible.any():
        return 0.0
    rough = weigh(nodes, draw.members[visible], draw.amplitudes[visible])

    places = nodes.places(rough.members)
    gains = nodes.gains[rough.members]
    q = 0.0
    total = np.zeros_like(filtered)
    for place, gain, amplitude in zip(places, gains, rough.amplitudes, strict=True):
        alm = gain * amplitude * templates.alm(place, templates.sky.lmax)
        q += gain * inner_product(alm, filtered)
        total += alm

    accuracy = min(2 * SOLVE_ERROR / max(rough.information, SOLVE_ERROR), LOOSEST_ACCURACY)
    information = templates.inverse.norm(templates.pixels(total), accuracy=accuracy)
    return q - rough.q - (information - rough.information) / 2


def _bootstrap(
    ln_parts: Real, counts: Indices, ln_weights: Real, prior: NumberPrior, rng: np.random.Generator
) -> Estimate:
    """`counts` and `ln_weights` hold one value for each solve."""
    samples = rng.integers(counts.size, size=(RESAMPLES, counts.size))
    estimates = [_tilted(ln_parts, counts[sample], ln_weights[sample]) for sample in samples]
    error, upper95_error = scatter_of(estimates, prior)

    any_source_probability = 1 - softmax(ln_parts)[0]
    error = max(error, _unseen_tail_error(ln_weights) * any_source_probability)
    return Estimate(
        _tilted(ln_parts, counts, ln_weights),
        ln_bayes_factor_error=float(np.hypot(error, SOLVE_ERROR)),
        upper95_error=upper95_error,
    )


def _tilted(ln_parts: Real, counts: Indices, ln_weights: Real) -> Real:
    """The parts for n > 0 times exp(α + βn), fitted to give the weights' sum and their mean n."""
    offsets = counts - softmax(ln_weights) @ counts
    # The last term keeps β finite if one weight outweighs the rest.
    slope = minimize_scalar(lambda beta: logsumexp(beta * offsets) + beta**2 / counts.size).x
    tilted = ln_parts[1:] + slope * np.arange(1, ln_parts.size)
    ln_total = logsumexp(ln_parts[1:]) + logsumexp(ln_weights, b=1 / ln_weights.size)
    return np.append(ln_parts[0], tilted - logsumexp(tilted) + ln_total)


def _unseen_tail_error(ln_weights: Real) -> float:
    """The mean of weights that scatter widely rests on values too rare to have been drawn.

    So its logarithm is low. This is how far it lies below that of a log-normal distribution with
    the same median and upper half.
    """
    median = np.median(ln_weights)
    variance = 2 * np.mean(np.maximum(ln_weights - median, 0) ** 2)
    if variance < 1:
        return 0.0
    shortfall = median + variance / 2 - logsumexp(ln_weights, b=1 / ln_weights.size)
    return float(np.clip(shortfall, 0, TAIL_SIGMAS * np.sqrt(variance)))
