"""Isotropic skies put through C⁻¹, to measure what depends on the mask and the noise alone."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation

# The rms error over a null sky's modes. The largest scales converge last: at 0.01 their variance is 5% off.
NULL_ACCURACY = 0.001


def filter_null_sky(inverse: InverseCovariance, pixels: Real) -> Complex:
    return inverse.filter(pixels, accuracy=NULL_ACCURACY * np.sqrt(inverse.observation.mask.sum()))


def best_weights(observation: Observation) -> Real:
    """The isotropic weights of a better experiment, with no mask and the lowest noise everywhere."""
    return observation.isotropic_weights(observation.white_variance.min())


def paired_null_sky(inverse: InverseCovariance, lmax: int, rng: np.random.Generator) -> tuple[Complex, Complex]:
    """One sky filtered as we see it, and as the better experiment does. Their difference is independent of ours."""
    observation = inverse.observation
    variance = np.where(observation.mask, observation.white_variance, observation.white_variance.min())
    signal = harmonics.draw_alm(observation.signal_spectrum, rng)
    noise = np.sqrt(variance) * rng.standard_normal(variance.size)
    # The better experiment's noise: the part of ours that it shares, topped up with a fresh draw.
    shared = variance.min() / variance
    least_noise = shared * noise + np.sqrt(variance.min() * (1 - shared)) * rng.standard_normal(variance.size)

    ours = filter_null_sky(inverse, harmonics.synthesise(signal, observation.nside) + noise)
    seen = harmonics.truncate(signal, lmax) + observation.pixel_area * harmonics.synthesise_adjoint(least_noise, lmax)
    total = observation.signal_spectrum + variance.min() * observation.pixel_area
    better = harmonics.scale(seen, observation.transfer / total * (np.arange(total.size) >= 2))
    return harmonics.truncate(ours, lmax), better
