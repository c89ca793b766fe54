"""The mask as loud noise (McEwen et al. 2013, section 3.3)."""

import numpy as np
import scipy.linalg

from pycore.arrays import Real
from pycore.bianchi.settings import BianchiSettings
from pycore.errors import InputError
from pycore.inference.low_l import DenseLikelihood
from pycore.inference.precision import Precision
from pycore.runtime.streams import stream
from pycore.sky import modes
from pycore.sky.geometry import pixel_directions
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.marginalised import LOW_MODES, marginalised_modes
from pycore.sky.observation import Observation


def check_resolution(nside: int, lmax: int) -> None:
    """The method sums over pixels in place of integrals, which fails on the finest scales."""
    if lmax > 2 * nside:
        raise InputError(
            f"mask_method: noisy needs lmax to be at most 2 Nside, which is {2 * nside}"
        )


def likelihood(observation: Observation, settings: BianchiSettings, seed: int) -> DenseLikelihood:
    """Loud white noise fills the mask, and the map is cut to lmax. Every MPI rank calls it."""
    basis = LowMultipoles(observation.workspace.instrument, settings.lmax)
    hidden = ~observation.mask
    # Dividing twice by the window turns Tᵀ into an analysis into whitened modes. Dropping ℓ < 2
    # marginalises it.
    scale = observation.pixel_area / basis.window[LOW_MODES:] ** 2

    # The covariance of the masking noise is eq. 14 of McEwen et al. 2013.
    coupling = basis.matrix("mask", lambda batch: basis.adjoint(hidden * basis.unit_maps(batch)))
    covariance = coupling[LOW_MODES:, LOW_MODES:]
    covariance *= settings.mask_noise_uK**2 * np.outer(scale, scale)
    correlated = observation.correlated_spectrum[modes.degrees(settings.lmax)[LOW_MODES:]]
    noise = observation.typical_white_variance + correlated / observation.pixel_area
    covariance += np.diag(1 + noise * scale)
    precision = scipy.linalg.inv(covariance)
    if observation.template_names:
        templates = np.array([_cleared(observation, each) for each in observation.templates])
        precision = _marginalised(precision, scale * basis.adjoint(templates)[:, LOW_MODES:])
    precision = np.pad(precision, (LOW_MODES, 0))

    # The masking noise is their eqs. 11 to 13.
    pixels = _cleared(observation, observation.data)
    rng = stream(seed, "noisy mask")
    pixels[hidden] = settings.mask_noise_uK * rng.standard_normal(hidden.sum())
    seen = np.pad(scale, (LOW_MODES, 0)) * basis.adjoint(pixels)
    filtered = np.einsum("ij,j", precision, seen)
    return DenseLikelihood(basis.spectrum, filtered, Precision(precision))


def _cleared(observation: Observation, pixels: Real) -> Real:
    """A map that is zero where masked, less its monopole and dipole on the kept sky."""
    pixels = pixels.copy()
    kept = np.flatnonzero(observation.mask)
    unwanted = marginalised_modes(pixel_directions(observation.nside, kept)).T
    pixels[kept] -= unwanted @ np.linalg.lstsq(unwanted, pixels[kept])[0]
    return pixels


def _marginalised(precision: Real, templates: Real) -> Real:
    """With infinite variance along each of [template, mode], whatever its unit."""
    lengths = np.linalg.norm(templates, axis=1, keepdims=True)
    units = np.divide(templates, lengths, where=lengths > 0, out=np.zeros(templates.shape))
    weighted = units @ precision
    return precision - weighted.T @ scipy.linalg.pinvh(weighted @ units.T) @ weighted
