"""F = tᵀC⁻¹t of one source, by solves on the whole sky."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_map, template_windows
from pycore.sources.resolutions import Resolutions

# The variance of q errs at first order in a solve's error, and F at second. The error's bound is
# this much too safe.
VARIANCE_MARGIN = 3.0
# As a fraction of the largest.
SMALLEST_EIGENVALUE = 1e-4


class PointInformation(NamedTuple):
    """Two matrices [profile, profile] at one size and centre."""

    information: Real
    """F, with any noise floor allowed for."""
    q_correction: Real
    """The identity, unless there is a noise floor, for which q has had only the full sky's gain."""


InformationLevel = Callable[[float, Real, float], PointInformation]
"""It takes a size in degrees, a direction in the map's frame, and a relative accuracy."""


def information_levels(sky: Resolutions, model: SourceModel) -> list[InformationLevel]:
    """Ways to F, cheapest first: at the coarse resolution, and at the fine one if that differs."""
    inverses = dict.fromkeys([sky.coarse_inverse, sky.inverse])
    return [functools.partial(_solved_information, sky, inverse, model) for inverse in inverses]


def _solved_information(
    sky: Resolutions,
    inverse: InverseCovariance,
    model: SourceModel,
    size_deg: float,
    direction: Real,
    accuracy: float,
) -> PointInformation:
    """The isotropic F at full resolution, times its exact share at that of `inverse`."""
    instrument = inverse.instrument
    whole = template_windows(model, [size_deg], sky.lmax)[0]
    root = np.linalg.cholesky(isotropic_information(whole, sky.observation.isotropic_weights()))

    # In a basis that would be orthonormal on the full sky, no digits cancel in the cross term.
    windows = whole[:, : instrument.lmax + 1]
    isotropic = isotropic_information(windows, instrument.isotropic_weights())
    basis = np.linalg.solve(np.linalg.cholesky(isotropic), windows)
    maps = np.array([template_map(instrument, window, direction) for window in basis])

    if instrument.noise.floor is not None:
        accuracy = min(accuracy, (VARIANCE_MARGIN * accuracy) ** 2)
    solved = [inverse.solve_for_norm(each, accuracy=accuracy) for each in maps]
    share = np.diag([norm for _, norm in solved])
    if len(basis) == 2:
        cross = (inverse.norm(maps.sum(axis=0), accuracy=accuracy) - share.trace()) / 2
        share[0, 1] = cross
        share[1, 0] = cross
        share = _positive(share)
    if instrument.noise.floor is None:
        return PointInformation(root @ share @ root.T, np.eye(len(basis)))

    solutions = np.array([solution for solution, _ in solved])[:, instrument.mask]
    absent = np.einsum("ip,p,jp", solutions, instrument.noise.floor[instrument.mask], solutions)
    variance = _positive(share - absent)
    ratio = root @ share @ np.linalg.inv(root @ variance)  # F/V
    gain = floor.gain_matrices(sky.observation, whole)
    return PointInformation(ratio @ root @ share @ root.T, ratio @ np.linalg.inv(gain @ gain))


def _positive(matrix: Real) -> Real:
    """Under the mask, the solves' errors can leave it indefinite."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, SMALLEST_EIGENVALUE * np.abs(values).max()) @ vectors.T
