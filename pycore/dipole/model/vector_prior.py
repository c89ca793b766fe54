"""The prior on v: at each index α it is uniform in a ball (Shaikh et al. 2019, section 6)."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from pycore.arrays import Real
from pycore.dipole.settings import DipoleSettings

ALPHA_GRID_SIZE = 101
PRIORS = 3


def radius_at_pivot(settings: DipoleSettings, alpha: float) -> float:
    """The largest amplitude at the pivot under either prior."""
    if settings.prior == "ball":
        return float(settings.ball_radius(alpha))

    # A flat prior ends where I + M is singular. With v along z, its block m = 0 is so first.
    ell = np.arange(3, settings.lmax + 1)
    weights = settings.shape(alpha)
    couplings = ell * np.sqrt(weights[ell - 1] * weights[ell] / (4 * ell**2 - 1))
    eigenvalues = eigvalsh_tridiagonal(np.zeros(ell.size + 1), couplings)
    return float(1 / eigenvalues[-1])


def ln_prior_ratios(settings: DipoleSettings, vectors: Real, alphas: Real) -> Real:
    """ln of the densities of Priors 1, 2 and 3 over that of Prior 1, along a new last axis.

    In the ball they are constant, ∝ 1/A and ∝ 1/A².
    """
    ln_reach = np.log(settings.ball_radius(alphas) / np.linalg.norm(vectors, axis=-1))
    second = np.log(2 / 3) + ln_reach
    third = np.log(1 / 3) + 2 * ln_reach
    return np.stack([np.zeros(ln_reach.shape), second, third], axis=-1)


class VectorPrior:
    """The prior that the chains use, with α integrated out on a grid. All is at the pivot."""

    def __init__(self, settings: DipoleSettings) -> None:
        self._alphas = np.linspace(*settings.alpha_ends, ALPHA_GRID_SIZE)
        self._radii = np.array([radius_at_pivot(settings, alpha) for alpha in self._alphas])
        # A flat prior has one density for all α, so each α weighs as much as its ball holds.
        weights = self._radii**3 if settings.prior == "flat" else np.ones(ALPHA_GRID_SIZE)
        self._weights = weights / weights.sum()

    @property
    def component_sd(self) -> float:
        """The standard deviation of a component of v."""
        return float(np.sqrt(self._weights @ self._radii**2 / 5))

    def radii(self, alphas: Real) -> Real:
        """`radius_at_pivot` at many indices, by interpolation."""
        return np.exp(np.interp(alphas, self._alphas, np.log(self._radii)))

    def component_density(self, values: Real) -> Real:
        """The density of one component of v."""
        cross_sections = np.maximum(1 - (values[:, None] / self._radii) ** 2, 0)
        return cross_sections @ (0.75 * self._weights / self._radii)

    def amplitude_density(self, amplitudes: Real) -> Real:
        """The density of A."""
        is_inside = amplitudes[:, None] <= self._radii
        return 3 * amplitudes**2 * (is_inside @ (self._weights / self._radii**3))

    def probability_below(self, amplitude: float) -> float:
        """The probability that A is under this value."""
        return float(self._weights @ np.minimum(amplitude / self._radii, 1) ** 3)
