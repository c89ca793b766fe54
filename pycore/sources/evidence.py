"""One candidate's evidence ratio, and its error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Complex, Real
from pycore.config.sources import SearchSettings
from pycore.sky.geometry import frame_rotation, offset, to_galactic
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation
from pycore.sources import amplitude, growth, population
from pycore.sources.corrected_method import CorrectedMethod
from pycore.sources.likelihood import SMALLEST_SHARE, BandLikelihood
from pycore.sources.limits import Limits, Proposal
from pycore.sources.models import SourceModel
from pycore.sources.paper_method import PaperMethod
from pycore.sources.posterior import Posterior, band_of, find_peak
from pycore.sources.quadrature import integrate
from pycore.sources.results import Candidate, Draws, PatchShape
from pycore.sources.sampling import sample
from pycore.sources.templates import isotropic_information, template_windows
from pycore.sources.whole_sky import WholeSky

FEWEST_CHECKS, MOST_CHECKS = 3, 48
KEPT_DRAWS = 256


class Method(Protocol):
    model: SourceModel
    centre: Real
    patches: list[PatchShape]

    def exact_information(self, size_deg: float, direction: Real, accuracy: float) -> Real: ...


@dataclass(frozen=True)
class FilteredSky:
    """A sky, perhaps with stronger sources subtracted, and its transfer × Yᵀ C⁻¹d."""

    observation: Observation
    alm: Complex

    @classmethod
    def of(cls, inverse: InverseCovariance) -> "FilteredSky":
        return cls(inverse.observation, inverse.filter(inverse.observation.data))

    def less(self, pixels: Real, inverse: InverseCovariance) -> "FilteredSky":
        return FilteredSky(self.observation.with_data(self.observation.data - pixels), self.alm - inverse.filter(pixels))


def evaluate(
    sky: WholeSky,
    filtered: FilteredSky,
    model: SourceModel,
    proposal: Proposal,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Candidate:
    limits = proposal.limits
    corrected = CorrectedMethod(sky, filtered.alm, model, limits.centre(sky.observation.frame))
    corrected_bytes = settings.patch_bytes if settings.method == "corrected" else SearchSettings().patch_bytes
    if proposal.room_deg is not None:
        rough_bytes = max(corrected_bytes / 16, 1e6)
        limits = growth.grow(limits, proposal.room_deg, lambda trial: corrected.bands(trial, rough_bytes))
    bands = corrected.bands(limits, corrected_bytes)
    if settings.method == "corrected":
        return _measure(sky, corrected, limits, bands, settings, rng)

    paper = PaperMethod(
        sky,
        filtered.observation,
        filtered.alm,
        model,
        limits,
        patch_bytes=settings.patch_bytes,
        radius_deg=settings.patch_radius_deg,
    )
    result = _measure(sky, paper, limits, paper.bands(limits), settings, rng)
    # What the patch's resolution and extent lose is measured against the whole sky.
    whole = _measure(sky, corrected, limits, bands, SearchSettings(tolerance=settings.tolerance), rng)
    loss = result.ln_evidence_ratio - whole.ln_evidence_ratio
    error = np.linalg.norm([result.ln_evidence_ratio_error, loss, whole.ln_evidence_ratio_error])
    return replace(result, ln_evidence_ratio_error=float(error), unmasked_share=whole.unmasked_share)


def _measure(
    sky: WholeSky,
    method: Method,
    limits: Limits,
    bands: Sequence[BandLikelihood],
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Candidate:
    model, observation = method.model, sky.observation
    if settings.integrator == "multinest":
        posterior = sample(
            model, limits, lambda size, *at: band_of(bands, size).at(size, *at), live_points=settings.live_points, rng=rng
        )
    else:
        posterior = integrate(bands, tolerance=settings.tolerance / 5)

    size, radius, azimuth = find_peak(posterior, bands)
    direction = offset(method.centre, radius, azimuth)
    q, rough = band_of(bands, size).at(size, radius, azimuth)
    # An error δF moves ln ρ by a·δF·a/2.
    best = amplitude.best_amplitudes(model, q, rough)
    solver_error = settings.tolerance / 2
    accuracy = solver_error / max(best @ rough @ best / 2, 2.0)
    information = method.exact_information(size, direction, accuracy) + SMALLEST_SHARE * rough
    at_peak = amplitude.ln_mean_ratio(model, q, information) - amplitude.ln_mean_ratio(model, q, rough)
    correction = _correct(method, posterior, float(at_peak), accuracy, settings.tolerance)

    isotropic = isotropic_information(template_windows(model, [size], observation.lmax)[0], observation.isotropic_weights())
    in_band = isotropic_information(template_windows(model, [size], sky.lmax)[0], observation.isotropic_weights())
    significance = q[0] / np.sqrt(information[0, 0])
    band_limit_error = significance * np.sqrt(max(1 - in_band[0, 0] / isotropic[0, 0], 0.0))

    amplitudes = [*amplitude.best_amplitudes(model, q, information), 0.0]
    return Candidate(
        *to_galactic(direction, observation.frame),
        size_deg=size,
        amplitude=float(amplitudes[0]),
        edge_amplitude=float(amplitudes[1]),
        significance=float(significance),
        unmasked_share=float(information[0, 0] / in_band[0, 0]),
        ln_evidence_ratio=posterior.ln_evidence + correction.shift - float(np.log(4 * np.pi * sky.f_sky)),
        ln_evidence_ratio_error=float(np.linalg.norm([posterior.error, correction.error, solver_error, band_limit_error])),
        limits=limits,
        patches=tuple(method.patches),
        draws=_draws(method, posterior, observation.frame, correction.information_scale),
        ln_magnitude_ratio=posterior.ln_magnitude_ratio(model, population.magnitudes(model), correction.information_scale)
        if model.shared_amplitude
        else None,
    )


def _draws(method: Method, posterior: Posterior, frame: str, information_scale: float) -> Draws:
    chosen = posterior.draws(KEPT_DRAWS)
    sizes, radii, azimuths = posterior.points[chosen].T
    directions = offset(method.centre, radii, azimuths) @ frame_rotation(frame, "galactic").T
    information = information_scale * posterior.information[chosen]
    return Draws(directions, sizes, amplitude.draw_amplitudes(method.model, posterior.q[chosen], information))


@dataclass(frozen=True)
class _Correction:
    shift: float
    error: float
    information_scale: float


def _correct(method: Method, posterior: Posterior, at_peak: float, accuracy: float, tolerance: float) -> _Correction:
    """Importance sampling from the posterior with the interpolated F to that with the exact F."""
    shifts, rough_sum, exact_sum = [], 0.0, 0.0
    for index in posterior.draws(MOST_CHECKS):
        size, radius, azimuth = posterior.points[index]
        rough = posterior.information[index]
        exact = method.exact_information(size, offset(method.centre, radius, azimuth), accuracy) + SMALLEST_SHARE * rough
        shifts.append(amplitude.ln_mean_ratio(method.model, posterior.q[index], exact) - posterior.ln_ratio[index])
        rough_sum, exact_sum = rough_sum + rough[0, 0], exact_sum + exact[0, 0]
        shift = float(logsumexp(shifts) - np.log(len(shifts)))
        # A few draws can agree by chance, so the spread is taken to be at least a third of the shift itself.
        spread = max(np.std([at_peak, *shifts], ddof=1), abs(shift) / 3)
        error = float(spread / np.sqrt(len(shifts)))
        if len(shifts) >= FEWEST_CHECKS and error <= tolerance / 2:
            break
    return _Correction(shift, error, exact_sum / rough_sum)
