"""One candidate's evidence ratio, its error, and the source that fits best."""

import functools
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import frame_rotation, offset, to_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.spellings import Frame
from pycore.sources.evidence.correction import Correction
from pycore.sources.evidence.errors import posterior_errors
from pycore.sources.evidence.growth import grow, share_effects
from pycore.sources.evidence.integral import corrected_integral
from pycore.sources.evidence.likelihood import CandidateLikelihood, CentredSky
from pycore.sources.evidence.local_share import MappedShares, PatchShares, ShareSource
from pycore.sources.evidence.posterior import CandidatePosterior, Drawn
from pycore.sources.grid.shares import ShareMaps
from pycore.sources.model import amplitude, floor
from pycore.sources.model.limits import SearchRegion
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.population.from_candidates import magnitudes
from pycore.sources.resolutions import FilteredSky, Resolutions
from pycore.sources.results import Candidate, Draws
from pycore.sources.settings import SearchSettings

KEPT_DRAWS = 256
# A band keeps its rough patch if its share of F moves ln ρ by under this fraction of the tolerance.
SLIGHT_EFFECT = 0.5
# If the amplitude lies so many σ outside the prior, the centre and the size move to make up for it.
BEYOND_PRIOR_SIGMAS = 2.0


class EvidenceTask(NamedTuple):
    """A candidate to measure, and the sky to measure it on."""

    model: SourceModel
    region: SearchRegion
    filtered: FilteredSky
    share_maps: ShareMaps | None = None
    """They give the share of F. Without them, patches do."""


def evaluate(
    sky: Resolutions, task: EvidenceTask, settings: SearchSettings, rng: np.random.Generator
) -> Candidate:
    """The candidate, with q and F from the whole sky. Only MultiNest uses `rng`."""
    return measure(sky, task_likelihood(sky, task, settings), settings, rng)


def task_likelihood(
    sky: Resolutions, task: EvidenceTask, settings: SearchSettings
) -> CandidateLikelihood:
    """The likelihood within the task's limits, which first grow if they may."""
    limits = task.region.limits
    centred = CentredSky(sky, task.filtered.alm, task.model, limits.centre(sky.observation.frame))

    def grown(shares: ShareSource) -> CandidateLikelihood:
        room_deg = task.region.room_deg
        if room_deg is None:
            return centred.likelihood(limits, shares)
        wider = grow(limits, room_deg, lambda trial: centred.likelihood(trial, shares).bands)
        return centred.likelihood(wider, shares)

    if task.share_maps is not None:
        return grown(MappedShares(sky.observation, task.share_maps))

    patches = PatchShares(sky, task.model, settings.patch_bytes)
    rough_patches = functools.cache(patches.rough())
    rough = grown(rough_patches)
    if not rough.patches or patches.rough() == patches:
        return rough

    effects = share_effects(rough.limits, rough.bands)
    sources = {
        band.limits: patches if effect > SLIGHT_EFFECT * settings.tolerance else rough_patches
        for band, effect in zip(rough.bands, effects, strict=True)
    }
    return centred.likelihood(rough.limits, lambda band: sources[band](band))


def measure(
    sky: Resolutions,
    likelihood: CandidateLikelihood,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Candidate:
    """Integrate the likelihood, correct it to the exact F, and describe its peak."""
    model = likelihood.model
    frame = sky.observation.frame
    posterior, peak, correction = corrected_integral(likelihood, settings, rng)
    fit = _fit_peak(sky, model, peak.size_deg, correction)

    # In ρ, a centre has the density 1/(4π f_sky).
    ln_kept_area = float(np.log(4 * np.pi * sky.f_sky))
    error = np.linalg.norm([posterior.error, correction.error, fit.band_limit_error])

    ln_magnitude_ratio = None
    if model.shared_amplitude:
        ln_magnitude_ratio = posterior.ln_magnitude_ratio(
            model, magnitudes(model), correction.q_scale, correction.information_scale
        )

    has_edge = model.edge_profile is not None
    drawn = _drawn(posterior, correction)
    errors = posterior_errors(
        likelihood, posterior, drawn, correction, peak, is_beyond_prior=fit.is_beyond_prior
    )
    lon_deg, lat_deg = to_galactic(offset(likelihood.centre, peak.radius, peak.azimuth), frame)
    return Candidate(
        lon_deg=lon_deg,
        lat_deg=lat_deg,
        size_deg=peak.size_deg,
        amplitude=fit.within_prior[0],
        edge_amplitude=fit.within_prior[1] if has_edge else 0.0,
        significance=fit.significance,
        unmasked_share=fit.unmasked_share,
        ln_evidence_ratio=posterior.ln_evidence + correction.shift - ln_kept_area,
        ln_evidence_ratio_error=float(error),
        limits=likelihood.limits,
        patches=likelihood.patches,
        draws=_draws(likelihood, drawn, frame),
        ln_magnitude_ratio=ln_magnitude_ratio,
        fitted_amplitude=fit.free[0],
        fitted_amplitude_error=fit.free_errors[0],
        fitted_edge_amplitude=fit.free[1] if has_edge else None,
        fitted_edge_amplitude_error=fit.free_errors[1] if has_edge else None,
        errors=errors,
    )


class _PeakFit(NamedTuple):
    """The amplitudes at the peak, one for each profile, and what follows from them."""

    within_prior: list[float]
    free: list[float]
    free_errors: list[float]
    significance: float
    unmasked_share: float
    band_limit_error: float
    """In ln ρ, from the multipoles that the templates lack."""

    @property
    def is_beyond_prior(self) -> bool:
        excess = np.abs(np.subtract(self.free, self.within_prior))
        return bool(np.any(excess > BEYOND_PRIOR_SIGMAS * np.array(self.free_errors)))


def _fit_peak(
    sky: Resolutions, model: SourceModel, size_deg: float, correction: Correction
) -> _PeakFit:
    q = correction.peak_q
    information = correction.peak_information
    covariance = np.linalg.inv(information)
    free = covariance @ q
    significance = np.copysign(np.sqrt(free @ q), free[np.argmax(free * q)])

    whole = _full_sky_information(sky.observation, model, size_deg, sky.observation.lmax)
    in_band = _full_sky_information(sky.observation, model, size_deg, sky.lmax)
    lost_fraction = 1 - (free @ in_band @ free) / (free @ whole @ free) if significance else 0.0
    return _PeakFit(
        within_prior=amplitude.best_amplitudes(model, q, information).tolist(),
        free=free.tolist(),
        free_errors=np.sqrt(covariance.diagonal()).tolist(),
        significance=float(significance),
        unmasked_share=float(information[0, 0] / in_band[0, 0]),
        band_limit_error=significance * np.sqrt(max(lost_fraction, 0.0)),
    )


def _full_sky_information(
    instrument: Instrument, model: SourceModel, size_deg: float, lmax: int
) -> Real:
    windows = template_windows(model, [size_deg], lmax)[0]
    information = isotropic_information(windows, instrument.isotropic_weights())
    return floor.raised_information(floor.gain_matrices(instrument, windows), information)


def _drawn(posterior: CandidatePosterior, correction: Correction) -> Drawn:
    """With q and F scaled to the exact ones."""
    chosen = posterior.draws(KEPT_DRAWS)
    return Drawn(
        posterior.points[chosen],
        correction.q_scale * posterior.q[chosen],
        correction.information_scale * posterior.information[chosen],
    )


def _draws(likelihood: CandidateLikelihood, drawn: Drawn, frame: Frame) -> Draws:
    sizes, radii, azimuths = drawn.points.T
    directions = offset(likelihood.centre, radii, azimuths) @ frame_rotation(frame, "galactic").T
    amplitudes = amplitude.draw_amplitudes(likelihood.model, drawn.q, drawn.information)
    return Draws(directions, sizes, amplitudes)
