"""The number of sources n is Poisson with the mean N̄, which is uniform from 0 to its largest value."""

from functools import cached_property

import numpy as np
from scipy.special import gammainc, gammaln, hyp1f1, softmax, xlogy

from pycore.arrays import Real
from pycore.sources.population.densities import quantiles
from pycore.sources.population.from_candidates import expected_numbers

# The chain has room for this many standard deviations above the largest mean, and for stacks of this many more.
ROOM_SIGMAS, ROOM_FOR_STACKS = 8, 200


class NumberPrior:
    def __init__(self, expected_number_max: float) -> None:
        most = expected_number_max
        self.expected_numbers = expected_numbers(most)
        self.counts = np.arange(int(most + ROOM_SIGMAS * np.sqrt(most)) + ROOM_FOR_STACKS)
        # The integral of the Poisson probability over N̄. Far above the largest mean, gammainc underflows.
        shapes = self.counts + 1.0
        below, above = shapes[shapes <= most], shapes[shapes > most]
        series = xlogy(above, most) - most - gammaln(above + 1) + np.log(hyp1f1(1, above + 1, most))
        self._ln_integrals = np.concatenate([np.log(gammainc(below, most)), series])
        self.ln_chances = self._ln_integrals - np.log(most)
        self.ln_odds = np.diff(self.ln_chances)

    @cached_property
    def densities(self) -> Real:
        """[n, N̄]: the posterior of N̄ given n."""
        counts, numbers = self.counts[:, None], self.expected_numbers
        return np.exp(
            xlogy(counts, numbers) - numbers - gammaln(counts + 1) - self._ln_integrals[:, None]
        )

    def density(self, ln_parts: Real) -> Real:
        """The posterior of N̄, from each n's part of the Bayes factor."""
        shares = softmax(ln_parts)
        return np.einsum("n,nk", shares[shares > 0], self.densities[shares > 0])

    def upper95(self, ln_parts: Real) -> float:
        return float(quantiles(self.expected_numbers, self.density(ln_parts), np.array(0.95)))
