"""A candidate's posterior as weighted points, from either integrator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import logsumexp

from pycore.arrays import Indices, Real
from pycore.sources.evidence.likelihood import BandLikelihood
from pycore.sources.model import amplitude
from pycore.sources.model.models import SourceModel

GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class CandidatePosterior:
    points: Real
    """Rows of size in degrees, radius and azimuth."""
    q: Real
    information: Real
    ln_ratio: Real
    """The likelihood ratio, averaged over the amplitude."""
    weights: Real
    """They sum to 1."""
    ln_evidence: float
    """With a density of 1 per steradian for the centre."""
    error: float

    def draws(self, count: int) -> Indices:
        """Evenly spread draws, with no randomness. A longer list starts with the shorter one."""
        quantiles = (0.5 + GOLDEN_RATIO * np.arange(count)) % 1
        return np.minimum(
            np.searchsorted(np.cumsum(self.weights), quantiles), self.weights.size - 1
        )

    def ln_magnitude_ratio(
        self, model: SourceModel, magnitudes: Real, q_scale: float, information_scale: float
    ) -> Real:
        """ln ρ(ε) − ln ρ at magnitudes that span their prior evenly, if q and F are scaled as given."""
        used = self.weights > 0
        q, information = q_scale * self.q[used, 0], information_scale * self.information[used, 0, 0]
        ln_prior = np.log(self.weights[used]) - self.ln_ratio[used]
        nodes = np.linspace(magnitudes[0], magnitudes[-1], 17)
        values = [
            logsumexp(
                [ln_prior + sign * node * q - node**2 * information / 2 for sign in model.signs]
            )
            for node in nodes
        ]
        curve = CubicSpline(nodes, values)(magnitudes)
        curve -= curve.max()
        return curve - np.log(np.trapezoid(np.exp(curve)) / (magnitudes.size - 1))


def band_of(bands: Sequence[BandLikelihood], size_deg: float) -> BandLikelihood:
    return next((band for band in bands if size_deg <= band.limits.size_max_deg), bands[-1])


def find_peak(
    posterior: CandidatePosterior, bands: Sequence[BandLikelihood]
) -> tuple[float, float, float]:
    """The size, radius and azimuth where the density per degree, steradian and unit amplitude is highest."""
    model, first, last = bands[0].model, bands[0].limits, bands[-1].limits

    def ln_density(size_deg: Real, q: Real, information: Real) -> Real:
        best = amplitude.best_amplitudes(model, q, information)
        return amplitude.ln_ratio(best, q, information) + model.ln_size_density(size_deg)

    def polar(point: Real) -> tuple[float, float, float]:
        size, x, y = point
        radius = np.radians(min(np.hypot(x, y), first.radius_deg))
        return (
            float(np.clip(size, first.size_min_deg, last.size_max_deg)),
            radius,
            np.arctan2(y, x) % (2 * np.pi),
        )

    def cost(point: Real) -> float:
        size, radius, azimuth = polar(point)
        outside = np.hypot(size - point[0], np.hypot(*point[1:]) - np.degrees(radius))
        return float(
            outside / size
            - ln_density(np.array(size), *band_of(bands, size).at(size, radius, azimuth))
        )

    densities = ln_density(posterior.points[:, 0], posterior.q, posterior.information)
    size, radius, azimuth = posterior.points[np.argmax(densities)]
    start = np.array(
        [size, np.degrees(radius) * np.cos(azimuth), np.degrees(radius) * np.sin(azimuth)]
    )
    simplex = start + 0.01 * size * np.vstack([np.zeros(3), np.eye(3)])
    options = {"initial_simplex": simplex, "xatol": 1e-3 * size, "fatol": 1e-3}
    return polar(minimize(cost, start, method="Nelder-Mead", options=options).x)
