"""The likelihood of q where part of the covariance's noise is only a floor, and is not in the map.

q then has the mean aF, but a variance V under F. Its likelihood is the usual one with qF/V in place of q, and F²/V in
place of F. So each template is g = √(F/V) times as visible, and so is each significance. With two profiles the gain g
is a matrix.

Here g is the full sky's. A mask raises it: `mask_gains.py` maps by how much, and a candidate's solves give it exactly.
"""

import numpy as np

from pycore.arrays import Real
from pycore.sky.observation import Observation
from pycore.sources.model.templates import isotropic_information


def gain_matrices(observation: Observation, windows: Real) -> Real:
    """[..., profile, profile], for windows [..., profile, ℓ]. With no floor it is the identity."""
    profiles = windows.shape[-2]
    if observation.noise.floor is None:
        return np.broadcast_to(np.eye(profiles), (*windows.shape[:-1], profiles))
    windows = windows[..., : observation.lmax + 1]
    root = np.linalg.cholesky(isotropic_information(windows, observation.isotropic_weights()))
    scatter = isotropic_information(np.linalg.solve(root, windows), observation.isotropic_scatter())
    values, vectors = np.linalg.eigh(scatter)
    return root @ (vectors / np.sqrt(values)[..., None, :]) @ vectors.mT @ np.linalg.inv(root)


def gains(observation: Observation, windows: Real) -> Real:
    """g for each of the windows [..., ℓ], taken alone."""
    return gain_matrices(observation, windows[..., None, :])[..., 0, 0]


def raised_q(gain: Real, q: Real) -> Real:
    """qF/V, from `gain_matrices`."""
    return np.einsum("...ij,...j->...i", gain @ gain, q)


def raised_information(gain: Real, information: Real) -> Real:
    """F²/V, from `gain_matrices`."""
    return np.einsum("...ij,...jk,...lk->...il", gain, information, gain)
