"""A candidate's posterior as weighted points, from either integrator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import logsumexp

from pycore.arrays import Indices, Real
from pycore.sky.geometry import GOLDEN_RATIO
from pycore.sources.evidence.band_likelihood import BandLikelihood, PolarPoint, at_point
from pycore.sources.model import amplitude
from pycore.sources.model.models import SourceModel

# ln ρ is smooth in a shared magnitude, so it is summed at so many and interpolated.
MAGNITUDE_NODES = 17
# The climb to the peak starts and ends with steps of these fractions of the size.
FIRST_STEP = 0.01
LAST_STEP = 1e-3
LN_DENSITY_TOLERANCE = 1e-3


class Marginal(NamedTuple):
    """Some of a posterior's parameters, with the rest integrated out. The weights sum to 1."""

    values: Real
    weights: Real


class Drawn(NamedTuple):
    """Points of equal weight, with their q and F. The arrays are as in `CandidatePosterior`."""

    points: Real
    q: Real
    information: Real


@dataclass(frozen=True, kw_only=True)
class CandidatePosterior:
    """The posterior on the size and the centre.

    Attributes
    ----------
    points : ndarray
        Rows as in `PolarPoint`.
    q, information : ndarray
        [point, profile] and [point, profile, profile].
    ln_ratio : ndarray
        [point]: ln of the likelihood ratio, averaged over the amplitude.
    weights : ndarray
        [point]. They sum to 1.
    sizes, centres : Marginal
        On points that are close enough for quantiles. A centre is a row of radius and azimuth.
    ln_evidence, error : float
        The integral, with a density of 1 per steradian for the centre, and its error.
    """

    points: Real
    q: Real
    information: Real
    ln_ratio: Real
    weights: Real
    sizes: Marginal
    centres: Marginal
    ln_evidence: float
    error: float

    def draws(self, count: int) -> Indices:
        """Evenly spread points, with no randomness. A longer list starts with the shorter one."""
        quantiles = (0.5 + GOLDEN_RATIO * np.arange(count)) % 1
        chosen = np.searchsorted(np.cumsum(self.weights), quantiles)
        return np.minimum(chosen, self.weights.size - 1)

    def ln_magnitude_ratio(
        self, model: SourceModel, magnitudes: Real, q_scale: float, information_scale: float
    ) -> Real:
        """ln ρ(ε) − ln ρ at magnitudes that span their prior evenly, with q and F so scaled."""
        used = self.weights > 0
        q = q_scale * self.q[used, 0]
        information = information_scale * self.information[used, 0, 0]
        ln_prior = np.log(self.weights[used]) - self.ln_ratio[used]

        def ln_evidence(magnitude: float) -> float:
            penalty = magnitude**2 * information / 2
            return logsumexp([ln_prior + sign * magnitude * q - penalty for sign in model.signs])

        nodes = np.linspace(magnitudes[0], magnitudes[-1], MAGNITUDE_NODES)
        curve = CubicSpline(nodes, [ln_evidence(node) for node in nodes])(magnitudes)
        curve -= curve.max()
        return curve - np.log(np.trapezoid(np.exp(curve)) / (magnitudes.size - 1))


def find_peak(posterior: CandidatePosterior, bands: Sequence[BandLikelihood]) -> PolarPoint:
    """Where the density per degree, steradian and unit amplitude is highest.

    The climb is in the size and two flat coordinates in degrees, which have no pole.
    """
    model = bands[0].model
    first = bands[0].limits
    last = bands[-1].limits

    def ln_density(size_deg: Real, q: Real, information: Real) -> Real:
        best = amplitude.best_amplitudes(model, q, information)
        return amplitude.ln_ratio(best, q, information) + model.ln_size_density(size_deg)

    def nearest_within_limits(flat: Real) -> PolarPoint:
        size, x, y = flat
        return PolarPoint(
            size_deg=float(np.clip(size, first.size_min_deg, last.size_max_deg)),
            radius=np.radians(min(np.hypot(x, y), first.radius_deg)),
            azimuth=np.arctan2(y, x) % (2 * np.pi),
        )

    def cost(flat: Real) -> float:
        point = nearest_within_limits(flat)
        past_the_rim = np.hypot(*flat[1:]) - np.degrees(point.radius)
        outside = np.hypot(point.size_deg - flat[0], past_the_rim)
        height = ln_density(np.array(point.size_deg), *at_point(bands, point))
        return float(outside / point.size_deg - height)

    densities = ln_density(posterior.points[:, 0], posterior.q, posterior.information)
    size, radius, azimuth = posterior.points[np.argmax(densities)]
    radius_deg = np.degrees(radius)
    start = np.array([size, radius_deg * np.cos(azimuth), radius_deg * np.sin(azimuth)])
    options = {
        "initial_simplex": start + FIRST_STEP * size * np.vstack([np.zeros(3), np.eye(3)]),
        "xatol": LAST_STEP * size,
        "fatol": LN_DENSITY_TOLERANCE,
    }
    return nearest_within_limits(minimize(cost, start, method="Nelder-Mead", options=options).x)
