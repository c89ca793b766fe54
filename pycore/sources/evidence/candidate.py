"""One candidate's evidence ratio, and its error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky.geometry import frame_rotation, offset, to_galactic
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.evidence import growth
from pycore.sources.evidence.corrected_method import CorrectedMethod
from pycore.sources.evidence.correction import Correction, Information, correct
from pycore.sources.evidence.likelihood import BandLikelihood
from pycore.sources.evidence.nested import sample
from pycore.sources.evidence.posterior import CandidatePosterior, band_of, find_peak
from pycore.sources.evidence.quadrature import integrate
from pycore.sources.evidence.whole_sky_method import WholeSkyMethod
from pycore.sources.grid.evidence_grid import EvidenceGrid
from pycore.sources.model import amplitude, floor
from pycore.sources.model.limits import Limits, SearchRegion
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.paper.paper_method import PaperMethod
from pycore.sources.population import from_candidates
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Draws, PatchShape
from pycore.sources.settings import SearchSettings

KEPT_DRAWS = 256


class Method(Protocol):
    model: SourceModel
    centre: Real
    patches: list[PatchShape]
    information_levels: list[Information]


@dataclass(frozen=True)
class FilteredSky:
    """A sky, perhaps with stronger sources subtracted, and its transfer × Yᵀ C⁻¹d."""

    observation: Observation
    alm: Complex

    @classmethod
    def of(cls, observation: Observation, inverse: InverseCovariance) -> "FilteredSky":
        return cls(observation, inverse.filter(observation.data))

    def less(self, pixels: Real, inverse: InverseCovariance) -> "FilteredSky":
        return FilteredSky(
            self.observation.with_data(self.observation.data - pixels),
            self.alm - inverse.filter(pixels),
        )


def evaluate(
    sky: Resolutions,
    filtered: FilteredSky,
    model: SourceModel,
    region: SearchRegion,
    settings: SearchSettings,
    rng: np.random.Generator,
    grid: EvidenceGrid | None = None,
) -> Candidate:
    """The whole-sky method needs its `grid`."""
    limits = region.limits
    centre = limits.centre(sky.observation.frame)
    corrected = (
        WholeSkyMethod(sky, filtered.alm, grid, centre)
        if grid
        else CorrectedMethod(sky, filtered.alm, model, centre)
    )
    corrected_bytes = (
        settings.patch_bytes if settings.method == "corrected" else SearchSettings().patch_bytes
    )
    if region.room_deg is not None:
        rough_bytes = max(corrected_bytes / 16, 1e6)
        limits = growth.grow(
            limits, region.room_deg, lambda trial: corrected.bands(trial, rough_bytes)
        )
    bands = corrected.bands(limits, corrected_bytes)
    if settings.method != "paper":
        return measure(sky, corrected, limits, bands, settings, rng)

    paper = PaperMethod(
        sky,
        filtered.observation,
        filtered.alm,
        model,
        limits,
        patch_bytes=settings.patch_bytes,
        radius_deg=settings.patch_radius_deg,
    )
    result = measure(sky, paper, limits, paper.bands(limits), settings, rng)
    # What the patch's resolution and extent lose is measured against the whole sky.
    whole = measure(
        sky, corrected, limits, bands, SearchSettings(tolerance=settings.tolerance), rng
    )
    loss = result.ln_evidence_ratio - whole.ln_evidence_ratio
    error = np.linalg.norm([result.ln_evidence_ratio_error, loss, whole.ln_evidence_ratio_error])
    return replace(
        result, ln_evidence_ratio_error=float(error), unmasked_share=whole.unmasked_share
    )


def measure(
    sky: Resolutions,
    method: Method,
    limits: Limits,
    bands: Sequence[BandLikelihood],
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Candidate:
    model, observation = method.model, sky.observation
    if settings.integrator == "multinest":
        posterior = sample(
            model,
            limits,
            lambda size, *at: band_of(bands, size).at(size, *at),
            live_points=settings.live_points,
            rng=rng,
        )
    else:
        posterior = integrate(bands, tolerance=settings.tolerance / 5)

    size, radius, azimuth = find_peak(posterior, bands)
    direction = offset(method.centre, radius, azimuth)
    q, rough = band_of(bands, size).at(size, radius, azimuth)
    peak = (size, radius, azimuth), q, rough
    correction = correct(
        model,
        method.centre,
        posterior,
        peak,
        method.information_levels,
        tolerance=settings.tolerance,
    )
    q, information = correction.peak_q, correction.peak_information

    whole, in_band = (
        _full_sky_information(observation, model, size, lmax)
        for lmax in (observation.lmax, sky.lmax)
    )
    covariance = np.linalg.inv(information)
    fit = covariance @ q
    significance = np.copysign(np.sqrt(fit @ q), fit[np.argmax(fit * q)])
    lost_share = 1 - (fit @ in_band @ fit) / (fit @ whole @ fit) if significance else 0.0
    band_limit_error = significance * np.sqrt(max(lost_share, 0.0))

    fitted, fit_errors = [*fit.tolist(), None], [*np.sqrt(covariance.diagonal()).tolist(), None]
    amplitudes = [*amplitude.best_amplitudes(model, q, information), 0.0]
    return Candidate(
        *to_galactic(direction, observation.frame),
        size_deg=size,
        amplitude=float(amplitudes[0]),
        edge_amplitude=float(amplitudes[1]),
        significance=float(significance),
        unmasked_share=float(information[0, 0] / in_band[0, 0]),
        ln_evidence_ratio=posterior.ln_evidence
        + correction.shift
        - float(np.log(4 * np.pi * sky.f_sky)),
        ln_evidence_ratio_error=float(
            np.linalg.norm([posterior.error, correction.error, band_limit_error])
        ),
        limits=limits,
        patches=tuple(method.patches),
        draws=_draws(method, posterior, observation.frame, correction),
        ln_magnitude_ratio=posterior.ln_magnitude_ratio(
            model,
            from_candidates.magnitudes(model),
            correction.q_scale,
            correction.information_scale,
        )
        if model.shared_amplitude
        else None,
        fitted_amplitude=fitted[0],
        fitted_amplitude_error=fit_errors[0],
        fitted_edge_amplitude=fitted[1],
        fitted_edge_amplitude_error=fit_errors[1],
    )


def _full_sky_information(
    observation: Observation, model: SourceModel, size_deg: float, lmax: int
) -> Real:
    windows = template_windows(model, [size_deg], lmax)[0]
    information = isotropic_information(windows, observation.isotropic_weights())
    return floor.raised_information(floor.gain_matrices(observation, windows), information)


def _draws(
    method: Method, posterior: CandidatePosterior, frame: str, correction: Correction
) -> Draws:
    chosen = posterior.draws(KEPT_DRAWS)
    sizes, radii, azimuths = posterior.points[chosen].T
    directions = offset(method.centre, radii, azimuths) @ frame_rotation(frame, "galactic").T
    q, information = (
        correction.q_scale * posterior.q[chosen],
        correction.information_scale * posterior.information[chosen],
    )
    return Draws(directions, sizes, amplitude.draw_amplitudes(method.model, q, information))
