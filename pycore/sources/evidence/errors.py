"""A candidate's errors, from its posterior, and whether the data or only its bounds set them."""

import numpy as np
from scipy.special import softmax

from pycore.arrays import Real
from pycore.sources.evidence.band_likelihood import PolarPoint
from pycore.sources.evidence.correction import Correction
from pycore.sources.evidence.likelihood import CandidateLikelihood
from pycore.sources.evidence.posterior import CandidatePosterior, Drawn, Marginal
from pycore.sources.model.amplitude import tabulated_posterior
from pycore.sources.model.models import SourceModel
from pycore.sources.results import CandidateErrors, Cut

PROBABILITY = 0.68
# For a round Gaussian, the radius that holds that probability, over σ along one axis.
RADIUS_PER_SIGMA = float(np.sqrt(-2 * np.log(1 - PROBABILITY)))
# A bound cuts a posterior if this much of it lies within so many σ of the bound. For a Gaussian
# that is a bound 2.4σ from its peak, where the density is about 5% of the highest.
CUT_PROBABILITY = 0.02
CUT_SIGMAS = 0.5
# With this much there, a bound on the centre or the size also shifts or narrows the other
# parameters. For a Gaussian that is a bound 1.5σ from its peak.
PRESSED_PROBABILITY = 0.1


def posterior_errors(
    likelihood: CandidateLikelihood,
    posterior: CandidatePosterior,
    drawn: Drawn,
    correction: Correction,
    peak: PolarPoint,
    *,
    is_beyond_prior: bool,
) -> CandidateErrors:
    """With `is_beyond_prior`, no amplitude of the prior fits, so the prior sets every error."""
    model = likelihood.model
    limits = likelihood.limits
    centres, sizes, amplitudes = _corrected_marginals(model, posterior, drawn, correction)

    radii, azimuths = centres.values.T
    weights = centres.weights
    radius = _quantiles(Marginal(_distances(radii, azimuths, peak), weights), [PROBABILITY])[0]
    rim = np.radians(limits.radius_deg)
    at_rim = _beside(Marginal(radii, weights), rim, radius / RADIUS_PER_SIGMA)
    position_cut: Cut | None = "limits" if at_rim > CUT_PROBABILITY else None

    size_interval = _central_interval(sizes)
    size_ends = np.array([limits.size_min_deg, limits.size_max_deg])
    at_size_ends = _beside_ends(sizes, size_interval, size_ends)
    cutting = size_ends[at_size_ends > CUT_PROBABILITY]
    size_cut: Cut | None = None
    if cutting.size:
        size_cut = "prior" if np.isclose(np.c_[cutting], model.size_range_deg).any() else "limits"

    amplitude_interval = _central_interval(amplitudes)
    at_ends = _beside_ends(amplitudes, amplitude_interval, np.ravel(model.amplitude_intervals))
    amplitude_cut: Cut | None = "prior" if at_ends.max() > CUT_PROBABILITY else None

    shared_cut: Cut | None = None
    if is_beyond_prior:
        position_cut = size_cut = shared_cut = "prior"
    elif at_rim > PRESSED_PROBABILITY:
        shared_cut = position_cut
    elif at_size_ends.max() > PRESSED_PROBABILITY:
        shared_cut = size_cut

    return CandidateErrors(
        position_radius68_deg=float(np.degrees(radius)),
        size_interval68_deg=size_interval,
        amplitude_interval68=amplitude_interval,
        position_cut_by=position_cut or shared_cut,
        size_cut_by=size_cut or shared_cut,
        amplitude_cut_by=amplitude_cut or shared_cut,
    )


def _corrected_marginals(
    model: SourceModel, posterior: CandidatePosterior, drawn: Drawn, correction: Correction
) -> tuple[Marginal, Marginal, Marginal]:
    """Of the centre, the size and the amplitude. A slope in the error of F would shift them."""

    def tilted(marginal: Marginal, at_points: Real, own: Real) -> Marginal:
        trend = correction.trend(at_points, own)
        with np.errstate(divide="ignore"):
            return marginal._replace(weights=softmax(np.log(marginal.weights) + trend))

    def places(points: Real) -> Real:
        return np.column_stack([points[:, 0], _flat(points[:, 1:])])

    solved = places(correction.points)
    ln_weights = correction.trend(solved, places(drawn.points))
    return (
        tilted(posterior.centres, solved[:, 1:], _flat(posterior.centres.values)),
        tilted(posterior.sizes, solved[:, :1], posterior.sizes.values[:, None]),
        Marginal(*tabulated_posterior(model, drawn.q, drawn.information, ln_weights)),
    )


def _flat(centres: Real) -> Real:
    """Rows of x and y, from rows of radius and azimuth."""
    radii, azimuths = centres.T
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths)])


def _distances(radii: Real, azimuths: Real, peak: PolarPoint) -> Real:
    """In radians, by the haversine formula."""
    around = np.sin(radii) * np.sin(peak.radius) * np.sin((azimuths - peak.azimuth) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.minimum(np.sin((radii - peak.radius) / 2) ** 2 + around, 1)))


def _quantiles(marginal: Marginal, probabilities: list[float]) -> list[float]:
    """Each value stands at the middle of its own weight."""
    order = np.argsort(marginal.values)
    weights = marginal.weights[order]
    below = np.cumsum(weights) - weights / 2
    return np.interp(probabilities, below, marginal.values[order]).tolist()


def _central_interval(marginal: Marginal) -> tuple[float, float]:
    low, high = _quantiles(marginal, [(1 - PROBABILITY) / 2, (1 + PROBABILITY) / 2])
    return low, high


def _beside_ends(marginal: Marginal, interval: tuple[float, float], ends: Real) -> Real:
    sigma = (interval[1] - interval[0]) / 2
    return np.array([_beside(marginal, end, sigma) for end in ends])


def _beside(marginal: Marginal, bound: float, sigma: float) -> float:
    """The probability within `CUT_SIGMAS` of the bound."""
    is_near = np.abs(marginal.values - bound) <= CUT_SIGMAS * sigma
    return float(marginal.weights[is_near].sum())
