"""The mask as loud noise (McEwen et al. 2013, section 3.3)."""

import numpy as np
import scipy.linalg

from pycore.bianchi.pattern.matched_filter import DenseLikelihood
from pycore.runtime.streams import stream
from pycore.sky.geometry import pixel_directions
from pycore.sky.low_multipoles import FIRST_MODE, LowMultipoles
from pycore.sky.observation import Observation


def with_noisy_mask(
    observation: Observation, basis: LowMultipoles, noise_uK: float, seed: int
) -> DenseLikelihood:
    """Section 3.3 of the paper: loud white noise fills the mask, and the map is then cut to lmax."""
    area, hidden = observation.pixel_area, ~observation.mask
    pixels, kept = observation.data.copy(), np.flatnonzero(observation.mask)
    dipole = np.c_[np.ones(kept.size), pixel_directions(observation.nside, kept)]
    pixels[kept] -= dipole @ np.linalg.lstsq(dipole, pixels[kept])[0]
    pixels[hidden] = noise_uK * stream(seed, "noisy mask").standard_normal(hidden.sum())

    # Dividing twice by the window turns Tᵀ into an analysis into whitened modes. Dropping ℓ < 2 marginalises it.
    scale = area / basis.window[FIRST_MODE:] ** 2
    covariance = basis.matrix("mask", lambda index: basis.adjoint(hidden * basis.unit_map(index)))[
        FIRST_MODE:, FIRST_MODE:
    ]
    covariance *= noise_uK**2 * np.outer(scale, scale)
    covariance += np.diag(1 + observation.typical_white_variance * scale)
    precision = np.pad(scipy.linalg.inv(covariance), (FIRST_MODE, 0))
    filtered = np.einsum("ij,j", precision, np.pad(scale, (FIRST_MODE, 0)) * basis.adjoint(pixels))
    return DenseLikelihood(basis.spectrum, filtered, np.ascontiguousarray(precision))
