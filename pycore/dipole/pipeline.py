"""The whole analysis: chains, the Bayes factor and the cross-check."""

import numpy as np

from pycore.contract import NotConverged, public_call
from pycore.dipole.model.derived import forecast_sd
from pycore.dipole.model.field import require_resolved
from pycore.dipole.quadratic.estimator import QuadraticEstimate, quadratic_estimate
from pycore.dipole.results import DipoleResult
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.schedule import Schedule
from pycore.dipole.settings import DipoleSettings
from pycore.sky.checks.screening import screened
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sky.preparation import prepared


def analysis_nside(observation: Observation, settings: DipoleSettings) -> int:
    """At Nside ≥ lmax, aliasing adds under 1% to the variance of a modulated multipole, and it is modelled."""
    return min(observation.nside, max(2 ** int(np.ceil(np.log2(settings.lmax))), 16))


def analysed_observation(observation: Observation, settings: DipoleSettings) -> Observation:
    """The observation that the chains see, or an InputError that says why there can be none."""
    require_resolved(screened(observation), settings.lmax)
    return prepared(observation, analysis_nside(observation, settings), settings.lmax + 1)


def infer(
    observation: Observation, settings: DipoleSettings | None = None, *, seed: int = 0
) -> DipoleResult:
    """The joint posterior, or NotConverged. Under MPI every rank calls it, and gets the result."""
    settings = settings or DipoleSettings()
    with public_call("dipole", observation=observation, settings=settings, seed=seed):
        return _infer(observation, settings, seed)


def _infer(observation: Observation, settings: DipoleSettings, seed: int) -> DipoleResult:
    analysed = analysed_observation(observation, settings)
    problem = Problem(analysed, settings)
    outcome = Schedule(problem, seed).run()
    record, to_galactic = outcome.record, frame_rotation(observation.frame, "galactic").T

    fiducial = problem.model.fiducial[: settings.lmax + 2]
    spectrum, peaks = np.tile(fiducial, (*record.alpha.shape, 1)), None
    spectrum[..., problem.sampled] = record.spectrum
    if settings.spectrum == "sampled":
        peaks = fiducial.copy()
        peaks[problem.sampled] = problem.spectrum_prior.peaks(
            np.concatenate(record.power), np.concatenate(record.spectrum)
        )
    forecast = quadratic = None
    if settings.dimensions:
        alpha = float(record.alpha.mean())
        forecast = forecast_sd(analysed, problem.modulated.shape(alpha))
        estimate = quadratic_estimate(problem, alpha, seed=seed)
        quadratic = QuadraticEstimate(
            estimate.vector @ to_galactic, estimate.null_vectors @ to_galactic
        )

    result = DipoleResult(
        settings=settings,
        nside=problem.model.observation.nside,
        vector=record.vector @ to_galactic,
        alpha=record.alpha,
        spectrum=spectrum,
        spectrum_peaks=peaks,
        fiducial_spectrum=fiducial,
        masked_field=record.probes,
        acceptance=record.acceptance,
        convergence=outcome.parameters,
        masked_field_convergence=outcome.masked_field,
        bayes_factors=outcome.bayes,
        rung_draws=outcome.rung_draws,
        forecast_sd=forecast,
        quadratic=quadratic,
        shortfalls=outcome.shortfalls,
    )
    if result.shortfalls:
        raise NotConverged("dipole", result)
    return result
