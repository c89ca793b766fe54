"""A likelihood's integral, corrected to the exact F.

The correction needs a posterior that is nearly right. A strong source or a foreground magnifies the
error of F and can spoil that. F then gets `anchors` wherever the posterior may lie, and the
integral is repeated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycore.sources.evidence.anchors import anchored, has_anchors, with_rougher_error
from pycore.sources.evidence.band_likelihood import BandLikelihood, PolarPoint, at_point
from pycore.sources.evidence.correction import Correction, correct
from pycore.sources.evidence.likelihood import CandidateLikelihood
from pycore.sources.evidence.nested_sampling import sample
from pycore.sources.evidence.posterior import CandidatePosterior, find_peak
from pycore.sources.evidence.quadrature import integrate
from pycore.sources.model import amplitude
from pycore.sources.model.templates import isotropic_information
from pycore.sources.settings import SearchSettings

# Quadrature is cheap, so it aims at the tolerance over this.
QUADRATURE_MARGIN = 5
# A correction is poor if its ln weights scatter by this much.
POOR_SCATTER = 0.5
# If they still scatter by this much in the end, its whole shift is in doubt.
HOPELESS_SCATTER = 2.0
MOST_REPEATS = 5
# With no anchor, F may err by this fraction of the full sky's.
ROUGH_ERROR = 0.2
# A point's ln likelihood ratio may err by this, and by this fraction of its depth below the peak.
LN_RATIO_ERROR = 0.1
DEPTH_FRACTION = 0.3
# Anchors are chosen among about so many of the posterior's points.
OFFERED_POINTS = 20_000
# The full sky's F is interpolated between so many sizes.
ISOTROPIC_SIZES = 5


class Integral(NamedTuple):
    """The posterior under an approximate F, its peak, and what the exact F changes."""

    posterior: CandidatePosterior
    peak: PolarPoint
    correction: Correction


def corrected_integral(
    likelihood: CandidateLikelihood, settings: SearchSettings, rng: np.random.Generator
) -> Integral:
    """Only MultiNest uses `rng`."""
    found = _integral(likelihood, settings, rng)
    for repeat in range(MOST_REPEATS):
        is_suspect = not repeat and has_anchors(likelihood.bands)
        if not is_suspect and found.correction.ln_weights.std() < POOR_SCATTER:
            break
        before = [with_rougher_error(band) if repeat else band for band in likelihood.bands]
        bands = [_anchored(likelihood, band, found.posterior) for band in before]
        likelihood = replace(likelihood, bands=bands)
        if any(new is not old for new, old in zip(bands, before, strict=True)):
            found = _integral(likelihood, settings, rng)

    correction = found.correction
    if correction.ln_weights.std() < HOPELESS_SCATTER:
        return found
    error = float(np.hypot(correction.error, correction.shift))
    return found._replace(correction=replace(correction, error=error))


def _integral(
    likelihood: CandidateLikelihood, settings: SearchSettings, rng: np.random.Generator
) -> Integral:
    if settings.integrator == "multinest":
        posterior = sample(
            likelihood.model,
            likelihood.limits,
            lambda point: at_point(likelihood.bands, point),
            live_points=settings.live_points,
            rng=rng,
        )
    else:
        posterior = integrate(likelihood.bands, tolerance=settings.tolerance / QUADRATURE_MARGIN)
    peak = find_peak(posterior, likelihood.bands)
    return Integral(
        posterior, peak, correct(likelihood, posterior, peak, tolerance=settings.tolerance)
    )


def _anchored(
    likelihood: CandidateLikelihood, band: BandLikelihood, posterior: CandidatePosterior
) -> BandLikelihood:
    """With anchors wherever the error of F could raise a point towards the peak."""
    ends_deg = band.limits.size_min_deg, band.limits.size_max_deg
    sizes_deg = posterior.points[:, 0]
    within = np.flatnonzero((ends_deg[0] <= sizes_deg) & (sizes_deg <= ends_deg[1]))
    highest_first = within[np.argsort(-posterior.ln_ratio[within])]
    offered = highest_first[:: 1 + within.size // OFFERED_POINTS]

    nodes = np.linspace(*ends_deg, ISOTROPIC_SIZES)
    isotropic = isotropic_information(band.windows(nodes), band.isotropic_weights)
    best = amplitude.best_amplitudes(
        band.model, posterior.q[offered], posterior.information[offered]
    )
    squares = sum(
        own**2 * np.interp(sizes_deg[offered], nodes, isotropic[:, profile, profile])
        for profile, own in enumerate(best.T)
    )

    depths = posterior.ln_ratio.max() - posterior.ln_ratio[offered]
    rough_errors = np.maximum(ROUGH_ERROR * squares / 2, LN_RATIO_ERROR)
    allowed = (LN_RATIO_ERROR + DEPTH_FRACTION * depths) / rough_errors
    exact = likelihood.information_levels.first
    return anchored(band, likelihood.centre, exact, posterior.points[offered], allowed)
