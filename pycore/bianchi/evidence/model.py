"""A background with a pattern of one handedness, as a function on the unit cube.

The cube's axes are the cosmology's; then Ω_m and Ω_Λ, unless the cosmology sets them; then x, α and β; then γ and w,
unless they are integrated out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycore.arrays import Complex, Real
from pycore.bianchi.pattern import amplitude
from pycore.bianchi.pattern import template
from pycore.bianchi.cosmology.isotropic import Background, Cosmologies
from pycore.bianchi.cosmology.whole_prior import Columns, between, matter_density
from pycore.bianchi.pattern.matched_filter import Fit
from pycore.bianchi.settings import BianchiSettings, Hand

PATTERN_NAMES = ("omega_m", "omega_lambda", "x", "vorticity", "alpha_deg", "beta_deg", "gamma_deg")


@dataclass(frozen=True)
class PatternModel:
    background: Background
    settings: BianchiSettings
    hand: Hand
    alpha_start: float = 0.0
    """Where the cube's α begins, as a share of a turn, so that a peak need not lie on the seam."""

    @property
    def coupled(self) -> bool:
        return "lcdm_omega_k" in self.background.space.names

    @property
    def cosmic_dimensions(self) -> int:
        return self.background.space.dimensions

    @property
    def dimensions(self) -> int:
        """With γ and w."""
        return self.cosmic_dimensions + (5 if self.coupled else 7)

    @property
    def alpha_axis(self) -> int:
        return self.dimensions - 4

    @property
    def gamma_axis(self) -> int:
        return self.dimensions - 2

    @property
    def ln_prior_mass(self) -> float:
        """Not zero if the densities' prior is left as it is on its rectangle, of which only a part is possible."""
        priors = self.settings.priors
        if self.coupled or priors.normalise_densities:
            return 0.0
        return float(
            np.log(
                self._matter_table[1][-1] / (np.ptp(priors.omega_m) * np.ptp(priors.omega_lambda))
            )
        )

    def shapes(self, cube: Real, cosmology: Columns) -> Real:
        """Rows of Ω_m, Ω_k and x, from the axes that follow the cosmology's."""
        priors = self.settings.priors
        if self.coupled:
            return np.c_[
                matter_density(cosmology), cosmology["lcdm_omega_k"], between(priors.x, cube[:, 0])
            ]
        nodes, areas = self._matter_table
        matter = np.interp(cube[:, 0] * areas[-1], areas, nodes)
        highest = np.minimum(priors.omega_lambda[1], 1 - matter)
        curvature = 1 - matter - highest + (highest - priors.omega_lambda[0]) * cube[:, 1]
        return np.c_[matter, np.maximum(curvature, 0.0), between(priors.x, cube[:, 2])]

    def coefficients(self, shapes: Real) -> Complex:
        return template.coefficients(
            shapes, self.hand, self.settings.lmax, self.settings.emission_redshift
        )

    def angles(self, alpha_share: Real, beta_share: Real) -> tuple[Real, Real]:
        return 2 * np.pi * ((alpha_share + self.alpha_start) % 1), np.arccos(1 - 2 * beta_share)

    def fit(self, cube: Real) -> tuple[Cosmologies, Fit]:
        found = self.background.at(cube[:, : self.cosmic_dimensions])
        own, alpha = cube[found.inside, self.cosmic_dimensions :], 1 if self.coupled else 3
        if not found.inside.any():
            return found, Fit(np.empty((0, 2)), np.empty((0, 2, 2)))
        values = self.coefficients(self.shapes(own, found.parameters))
        return found, self.background.low_l.fit(
            values, *self.angles(own[:, alpha], own[:, alpha + 1]), found.spectra
        )

    def ln_likelihood(self, cube: Real) -> tuple[Real, Real]:
        """For points with γ and w: ln L, and the pattern's part of it."""
        found, fit = self.fit(cube)
        gamma, vorticity = (
            cube[found.inside, -2:-1],
            between(self.settings.priors.vorticity, cube[found.inside, -1]),
        )
        q, information = amplitude.along(fit, 2 * np.pi * gamma)
        gain = vorticity * q[:, 0] - vorticity**2 * information[:, 0] / 2
        return found.spread(found.ln_likelihood + gain, -np.inf), found.spread(gain, -np.inf)

    def parameters(self, cube: Real) -> Columns:
        """For points with γ and w, all of which the prior allows."""
        cosmology = self.background.space.place(cube[:, : self.cosmic_dimensions]).parameters
        matter, curvature, x = self.shapes(cube[:, self.cosmic_dimensions :], cosmology).T
        angles = np.degrees([*self.angles(cube[:, -4], cube[:, -3]), 2 * np.pi * (cube[:, -2] % 1)])
        vorticity = between(self.settings.priors.vorticity, cube[:, -1])
        values = matter, np.maximum(1 - matter - curvature, 0.0), x, vorticity, *angles
        return cosmology | dict(zip(PATTERN_NAMES, values, strict=True))

    @cached_property
    def _matter_table(self) -> tuple[Real, Real]:
        """Values of Ω_m, and the area of the allowed densities below each."""
        (low, high), lambdas = self.settings.priors.omega_m, self.settings.priors.omega_lambda
        nodes = np.linspace(low, min(high, 1 - lambdas[0]), 4097)
        widths = np.minimum(lambdas[1], 1 - (nodes[1:] + nodes[:-1]) / 2) - lambdas[0]
        return nodes, np.append(0.0, np.cumsum(widths * np.diff(nodes)))
