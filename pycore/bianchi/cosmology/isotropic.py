"""The model with no pattern: a space of cosmologies, their spectra and their likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycore.arrays import Flags, Real
from pycore.bianchi.cosmology.acoustic_box import AcousticBox
from pycore.bianchi.cosmology.high_l import SpectrumLikelihood
from pycore.bianchi.cosmology.whole_prior import Columns, WholePrior
from pycore.inference.importance import Integral, integrate
from pycore.inference.low_l import LowL
from pycore.inference.proposals import Uniform

# The error in ln(evidence) of a fit that only has to find the posterior.
ROUGH_TOLERANCE = 0.03
# A posterior in which the map counts for little has the map's likelihood to this power.
LOOSE_POWER = 0.1
# From that posterior, and as many from the true one.
PLAUSIBLE_POINTS = 2000

Space = WholePrior | AcousticBox
Spectra = Callable[[Real, Columns], Real]
"""From points of the cube and their parameters, to rows of C_ℓ in µK²."""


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
class IsotropicModel:
    """Its ln L is measured from that of the observation's own spectrum.

    Attributes
    ----------
    space : WholePrior or AcousticBox
        The map from points of the unit cube, [point, axis], to cosmologies.
    spectra : callable or None
        None holds the spectrum fixed.
    low_l, high_l
        The likelihood of the map, and any of higher multipoles.
    """

    space: Space
    spectra: Spectra | None
    low_l: LowL
    high_l: SpectrumLikelihood | None

    def at(self, cube: Real) -> Cosmologies:
        """All that is known of the cosmologies at these points."""
        with np.errstate(divide="ignore"):
            placed = self.space.place(cube)
        inside = np.isfinite(placed.ln_density)
        parameters = {name: values[inside] for name, values in placed.parameters.items()}

        spectra = None
        ln_likelihood = np.zeros(inside.sum())
        if self.spectra is not None and inside.any():
            spectra = self.spectra(cube[inside], parameters)
            ln_likelihood = self.low_l.ln_likelihood(spectra)
            if self.high_l is not None:
                ln_likelihood = ln_likelihood + self.high_l(spectra)
        return Cosmologies(
            inside=inside,
            parameters=parameters,
            spectra=spectra,
            ln_density=placed.ln_density[inside],
            ln_likelihood=ln_likelihood,
        )

    def ln_likelihood(self, cube: Real) -> Real:
        """At each point, and −∞ outside the prior."""
        found = self.at(cube)
        return found.spread(found.ln_likelihood, -np.inf)

    def integrand(self, cube: Real) -> tuple[Real, Real]:
        """That of the evidence. Each of its rows holds ln L."""
        found = self.at(cube)
        ln_values = found.spread(found.ln_likelihood + found.ln_density, -np.inf)
        return ln_values, found.spread(found.ln_likelihood[:, None], 0)

    def integrate(self, tolerance: float, rng: np.random.Generator) -> Integral:
        """The evidence and the posterior, by importance sampling."""
        prior = Uniform(self.space.dimensions)
        if prior.dimensions:
            return integrate(self.integrand, prior, tolerance, rng)
        return Integral(
            ln_value=0.0,
            error=0.0,
            cube=np.empty((1, 0)),
            rows=np.zeros((1, 1)),
            weights=np.ones(1),
            proposal=prior,
        )

    def plausible_points(self, posterior: Integral, rng: np.random.Generator) -> Real:
        """Points of equal weight, wherever the cosmology may lie once a pattern is added.

        A strong pattern's power drags this model's posterior far off. So half of the points come
        from a posterior in which the map counts for little.
        """
        if not self.space.dimensions:
            return posterior.cube
        loose = integrate(
            self._loose_integrand, Uniform(self.space.dimensions), ROUGH_TOLERANCE, rng
        )
        draws = [
            rng.choice(each.cube[:, : self.space.dimensions], PLAUSIBLE_POINTS, p=each.weights)
            for each in (posterior, loose)
        ]
        return np.vstack(draws)

    def _loose_integrand(self, cube: Real) -> tuple[Real, Real]:
        found = self.at(cube)
        of_map = 0.0 if found.spectra is None else self.low_l.ln_likelihood(found.spectra)
        ln_values = found.ln_likelihood - (1 - LOOSE_POWER) * of_map + found.ln_density
        return found.spread(ln_values, -np.inf), cube
