"""The whole analysis: the chains, the Bayes factor and the cross-check."""

import numpy as np

from pycore.arrays import Real
from pycore.contract import NotConverged, public_call
from pycore.dipole.model import motion
from pycore.dipole.model.derived import forecast_sd
from pycore.dipole.quadratic.estimator import QuadraticEstimate, quadratic_estimate
from pycore.dipole.resolution import analysed_observation
from pycore.dipole.results import DipoleResult
from pycore.dipole.sampling.chain import Problem, Record
from pycore.dipole.sampling.schedule import Schedule
from pycore.dipole.scan.bands import estimate_bands
from pycore.dipole.scan.extent import check
from pycore.dipole.settings import DipoleSettings
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored


def infer(
    observation: Observation, settings: DipoleSettings | None = None, *, seed: int = 0
) -> DipoleResult:
    """The joint posterior of a dipole modulation and the spectrum, and its Bayes factor.

    Under MPI every rank calls it, and gets the result.

    Parameters
    ----------
    observation : Observation
        The sky. A finer map than `lmax` needs is averaged first.
    settings : DipoleSettings, optional
        By default, a step to ℓ = 64 with the spectrum sampled.
    seed : int, default 0
        Fixes the chains and the null skies, whatever the number of ranks.

    Returns
    -------
    DipoleResult
        The draws, the Bayes factors and the cross-check. `print` gives a short table.

    Raises
    ------
    InputError
        If the map is far from its description, or does not hold the CMB to lmax + 1.
    NotConverged
        If the chains reach `max_draws` before their goals. Its `result` holds what they have.
    """
    settings = settings or DipoleSettings()
    with public_call("dipole", observation=observation, settings=settings, seed=seed):
        result = _infer(observation, settings, seed)
        if result.shortfalls:
            raise NotConverged("dipole", result)
        return result


def _infer(observation: Observation, settings: DipoleSettings, seed: int) -> DipoleResult:
    check(observation, settings)
    analysed = motion.at_rest(analysed_observation(observation, settings), settings)
    problem = Problem(analysed, settings)
    record, assessment, rung_draws = Schedule(problem, seed).run()
    to_galactic = frame_rotation(observation.frame, "galactic").T

    fiducial = problem.model.fiducial[: settings.lmax + 2]
    spectrum = np.tile(fiducial, (*record.alpha.shape, 1))
    spectrum[..., problem.sampled] = record.spectrum

    forecast = None
    quadratic = None
    motion_shift = None
    if settings.dimensions:
        alpha = float(record.alpha.mean())
        forecast = forecast_sd(analysed, settings.shape(alpha))
        motion_shift = motion.expected_shift(analysed, settings, settings.shape(alpha))
        estimate = quadratic_estimate(analysed, settings, alpha, seed=seed)
        quadratic = QuadraticEstimate(
            vector=estimate.vector @ to_galactic, null_vectors=estimate.null_vectors @ to_galactic
        )

    return DipoleResult(
        settings=settings,
        nside=analysed.nside,
        vector=record.vector @ to_galactic,
        alpha=record.alpha,
        spectrum=spectrum,
        spectrum_peaks=_spectrum_peaks(problem, record),
        fiducial_spectrum=fiducial,
        masked_field=record.masked_field,
        acceptance=record.acceptance,
        convergence=assessment.parameters,
        masked_field_convergence=assessment.masked_field,
        bayes_factors=assessment.bayes,
        rung_draws=rung_draws,
        forecast_sd=forecast,
        quadratic=quadratic,
        shortfalls=assessment.shortfalls,
        motion_shift=motion_shift,
        bands=estimate_bands(observation, settings, seed) if settings.scan else None,
        data_sha256=as_stored(observation).data_sha256,
    )


def _spectrum_peaks(problem: Problem, record: Record) -> Real | None:
    if problem.settings.spectrum == "fixed":
        return None
    powers = np.concatenate(record.power)
    spectra = np.concatenate(record.spectrum)
    peaks = problem.model.fiducial[: problem.settings.lmax + 2].copy()
    peaks[problem.sampled] = problem.spectrum_prior.peaks(powers, spectra)
    return peaks
