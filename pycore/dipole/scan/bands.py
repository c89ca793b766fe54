"""The modulation's vector in bands of ℓ, by a joint quadratic estimate."""

import numpy as np

from pycore.arrays import Real
from pycore.contract import public_call
from pycore.dipole.model import motion
from pycore.dipole.model.derived import coupling
from pycore.dipole.quadratic.correlations import Correlations, Correlator, training_like_map
from pycore.dipole.quadratic.estimator import expected_power
from pycore.dipole.scan.extent import bands_to, observation_to, scan_end
from pycore.dipole.scan.response import band_response
from pycore.dipole.scan.results import Bands
from pycore.dipole.scan.steps import motion_shifts, step_shapes
from pycore.dipole.settings import DipoleSettings
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sky.view import MapView

# Fewer null skies for each band would not measure the covariance of all the vectors.
SKIES_PER_BAND = 15
# With fewer in all, no p-value could fall as low as that of a detection.
FEWEST_NULL_SKIES = 40


def measure_bands(
    observation: Observation, settings: DipoleSettings | None = None, *, seed: int = 0
) -> Bands:
    """The modulation's vector in bands of ℓ, with no chains and no prior.

    Under MPI every rank calls it, and gets the result.

    Parameters
    ----------
    observation : Observation
        The sky. A finer map than the highest band needs is averaged first.
    settings : DipoleSettings, optional
        Its `scan` gives the bands, or else they are the default ones. `lmin`, `spectrum`,
        `null_skies` and the keys for our own motion apply too.
    seed : int, default 0
        Fixes the null skies, whatever the number of ranks.

    Returns
    -------
    Bands
        The same as `infer` gives with these settings. `print` gives a short table.

    Raises
    ------
    InputError
        If the map is far from its description, or does not hold the CMB past the highest band.
    """
    settings = settings or DipoleSettings()
    with public_call("dipole-bands", observation=observation, settings=settings, seed=seed):
        return estimate_bands(observation, settings, seed)


def estimate_bands(observation: Observation, settings: DipoleSettings, seed: int) -> Bands:
    """`measure_bands`, within another call."""
    limits = bands_to(settings, scan_end(observation, settings))
    lmax = limits[-1][1]
    analysed = observation_to(observation, settings, lmax)
    inverse = analysed.workspace.inverse

    # The scan's statistic trains as far, and shares these skies.
    trained_to = max(lmax, settings.lmax)
    count = null_sky_count(settings, len(limits))
    nulls = training_like_map(inverse, trained_to, count, seed).up_to(lmax).ours
    power = expected_power(nulls, free_spectrum=settings.spectrum == "sampled")

    shapes = step_shapes(limits)
    couplings = coupling(analysed.spectrum[: lmax + 2], shapes)
    mean_field = nulls.weighted(couplings, power).mean(axis=0)
    unmixing = np.linalg.inv(band_response(inverse, limits, power, seed))
    to_galactic = frame_rotation(observation.frame, "galactic").T

    def estimate(skies: Correlations) -> Real:
        scores = skies.weighted(couplings, power) - mean_field
        vectors = scores.reshape(-1, len(unmixing)) @ unmixing.T
        return vectors.reshape(scores.shape) @ to_galactic

    view = MapView(inverse.instrument, motion.at_rest(analysed, settings).data)
    return Bands(
        limits=np.array(limits),
        vectors=estimate(Correlator(lmax)(view.filtered(inverse))),
        null_vectors=estimate(nulls),
        motion_shifts=motion_shifts(analysed, settings, shapes),
        nside=analysed.nside,
    )


def null_sky_count(settings: DipoleSettings, bands: int) -> int:
    """The skies that give the mean field and the errors."""
    return max(settings.null_skies, SKIES_PER_BAND * bands, FEWEST_NULL_SKIES)
