"""The model without a pattern: a space of cosmologies, their spectra and their likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycore.arrays import Flags, Real
from pycore.bianchi.cosmology.whole_prior import Columns, Space
from pycore.bianchi.cosmology.high_l import SpectrumLikelihood
from pycore.bianchi.pattern.matched_filter import Likelihood
from pycore.inference.importance import Integral, integrate
from pycore.inference.proposals import Uniform

MAP_POWER, REACH_POINTS = 0.1, 2000
Spectra = Callable[[Real, Columns], Real]
"""From points of the cube and their parameters, to rows of C_ℓ."""


class Cosmologies(NamedTuple):
    """`inside` picks the points that the prior allows. The other fields hold those points alone."""

    inside: Flags
    parameters: Columns
    spectra: Real | None
    ln_density: Real
    ln_likelihood: Real

    def spread(self, values: Real, outside: float) -> Real:
        """Values for the points inside, as values for all."""
        result = np.full((self.inside.size, *values.shape[1:]), outside, float)
        result[self.inside] = values
        return result


@dataclass(frozen=True)
class Background:
    """ln L is measured from its value at the observation's own spectrum, with no pattern."""

    space: Space
    spectra: Spectra | None
    """None holds the spectrum fixed."""
    low_l: Likelihood
    high_l: SpectrumLikelihood | None

    def at(self, cube: Real) -> Cosmologies:
        with np.errstate(divide="ignore"):
            parameters, ln_density = self.space.place(cube)
        inside = np.isfinite(ln_density)
        parameters = {name: values[inside] for name, values in parameters.items()}
        if self.spectra is None or not inside.any():
            return Cosmologies(inside, parameters, None, ln_density[inside], np.zeros(inside.sum()))
        spectra = self.spectra(cube[inside], parameters)
        return Cosmologies(
            inside, parameters, spectra, ln_density[inside], self.ln_likelihood(spectra)
        )

    def ln_likelihood(self, spectra: Real) -> Real:
        return self.low_l.without_pattern(spectra) + (
            0.0 if self.high_l is None else self.high_l(spectra)
        )

    def integrand(self, cube: Real) -> tuple[Real, Real]:
        """Each row holds ln L."""
        found = self.at(cube)
        ln_values = found.spread(found.ln_likelihood + found.ln_density, -np.inf)
        return ln_values, found.spread(found.ln_likelihood[:, None], 0)

    def integrate(self, tolerance: float, rng: np.random.Generator) -> Integral:
        if not self.space.dimensions:
            return Integral(0.0, 0.0, np.empty((1, 0)), np.zeros((1, 1)), np.ones(1), Uniform(0))
        return integrate(self.integrand, Uniform(self.space.dimensions), tolerance, rng)

    def reach(self, posterior: Integral, rng: np.random.Generator) -> Real:
        """Points of equal weight wherever the cosmology may lie once a pattern is added.

        Without one, a strong pattern's power drags the cosmology far off. So half come from a posterior in which the
        map counts for little.
        """
        if not self.space.dimensions:
            return posterior.cube

        def loosened(cube: Real) -> tuple[Real, Real]:
            found = self.at(cube)
            of_map = 0.0 if found.spectra is None else self.low_l.without_pattern(found.spectra)
            return found.spread(
                found.ln_likelihood - (1 - MAP_POWER) * of_map + found.ln_density, -np.inf
            ), cube

        axes = self.space.dimensions
        loose = integrate(loosened, Uniform(axes), 0.03, rng)
        return np.vstack(
            [
                rng.choice(each.cube[:, :axes], REACH_POINTS, p=each.weights)
                for each in (posterior, loose)
            ]
        )
