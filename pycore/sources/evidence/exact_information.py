"""F = tᵀC⁻¹t of single sources, by solves on the whole sky."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.runtime.ranks import batches
from pycore.sky import harmonics
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.foregrounds import less_loss
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, seen_maps, template_windows
from pycore.sources.resolutions import Resolutions

# The variance of q errs at first order in a solve's error, and F at second. The error's bound is
# this much too safe.
VARIANCE_MARGIN = 3.0
# As a fraction of the largest.
SMALLEST_EIGENVALUE = 1e-4


class PointInformation(NamedTuple):
    """Matrices [point, profile, profile], for points that each have a size and a centre."""

    information: Real
    """F, with any noise floor allowed for."""
    q_correction: Real
    """The identity, unless there is a noise floor, for which q has had only the full sky's gain."""
    doubt: Real
    """How far F may lie from that at the fine resolution."""

    @staticmethod
    def joined(parts: Sequence["PointInformation"]) -> "PointInformation":
        """The points of all the parts, in order."""
        return PointInformation(*map(np.concatenate, zip(*parts, strict=True)))


InformationLevel = Callable[[Real, Real, float], PointInformation]
"""It takes sizes in degrees, directions in the map's frame, and a relative accuracy."""


class InformationLevels(NamedTuple):
    """Ways to a better F."""

    first: InformationLevel
    fine: InformationLevel | None = None
    """It settles the first one's doubt, if that has any."""


def information_levels(sky: Resolutions, model: SourceModel) -> InformationLevels:
    """At the coarse resolution, and at the fine one if that differs."""
    level = functools.partial(_in_blocks, sky, model)
    return InformationLevels(
        first=functools.partial(level, fine=False),
        fine=functools.partial(level, fine=True) if sky.has_two else None,
    )


def _in_blocks(
    sky: Resolutions,
    model: SourceModel,
    sizes_deg: Real,
    directions: Real,
    accuracy: float,
    *,
    fine: bool,
) -> PointInformation:
    inverse = sky.inverse_at(fine=fine)
    windows = template_windows(model, sizes_deg, sky.lmax)
    length = max(inverse.block_length // len(model.profiles), 1)
    blocks = [
        _solved_information(sky, inverse, windows[block], directions[block], accuracy)
        for block in batches(range(len(windows)), length)
    ]
    return PointInformation.joined(blocks)


def _solved_information(
    sky: Resolutions, inverse: InverseCovariance, whole: Real, directions: Real, accuracy: float
) -> PointInformation:
    """The isotropic F at full resolution, times its exact share at that of `inverse`.

    `whole` holds the windows [point, profile, ℓ], to the full resolution's band limit.
    """
    instrument = inverse.instrument
    root = np.linalg.cholesky(isotropic_information(whole, sky.observation.isotropic_weights()))
    gain = floor.gain_matrices(sky.observation, whole)
    identity = np.broadcast_to(np.eye(whole.shape[1]), root.shape)

    # In a basis that would be orthonormal on the full sky, no digits cancel in the cross term.
    windows = whole[..., : instrument.lmax + 1]
    isotropic = isotropic_information(windows, instrument.isotropic_weights())
    basis = np.linalg.solve(np.linalg.cholesky(isotropic), windows)
    alms = [
        harmonics.radial_alm(window, direction)
        for of_point, direction in zip(basis, directions, strict=True)
        for window in of_point
    ]

    if instrument.noise.floor is not None:
        accuracy = min(accuracy, (VARIANCE_MARGIN * accuracy) ** 2)
    maps = seen_maps(instrument, np.array(alms))
    solution = inverse.solution(maps, accuracy=accuracy, relative=True)
    maps, weighted, residuals = (
        each.reshape(*basis.shape[:2], -1) for each in (maps, solution.weighted, solution.residual)
    )
    share = _products(maps, weighted, residuals, solution.norm.reshape(basis.shape[:2]))

    information = root @ share @ root.mT
    q_correction = identity
    if instrument.noise.floor is not None:
        kept_floor = np.where(instrument.mask, instrument.noise.floor, 0.0)
        variance = _positive(share - np.einsum("tip,tjp->tij", weighted * kept_floor, weighted))
        ratio = root @ share @ np.linalg.inv(root @ variance)  # F/V
        information = ratio @ information
        q_correction = ratio @ np.linalg.inv(gain @ gain)
    if instrument.nside == sky.observation.nside:
        return PointInformation(information, q_correction, doubt=np.zeros(root.shape))

    # The coarse solve gives F₀, from which the foregrounds take what they do on fine pixels.
    coarse_foregrounds = sky.foregrounds_at(fine=False)
    if coarse_foregrounds is not None:
        overlaps = np.einsum("tip,fp->tif", maps, coarse_foregrounds.weights)
        weighted = weighted + np.einsum("tif,fp->tip", overlaps, coarse_foregrounds.weights)
        information = information + _raised_loss(gain, root @ overlaps)

    loss = sky.coarse_loss
    expected = root @ loss.expected_gain(maps, weighted, identity) @ root.mT
    doubt = expected + isotropic_information(whole, loss.doubtful_weights)
    information = information + floor.raised_information(gain, expected)

    if fine_foregrounds := sky.foregrounds_at(fine=True):
        centres = np.repeat(directions, whole.shape[1], axis=0)
        overlaps = fine_foregrounds.overlaps_at(whole.reshape(len(centres), -1), centres)
        overlaps = overlaps.reshape(*whole.shape[:2], -1)
        information = less_loss(information, _raised_loss(gain, overlaps))
    return PointInformation(information, q_correction, floor.raised_information(gain, doubt))


def _raised_loss(gain: Real, overlaps: Real) -> Real:
    """u uᵀ from u [point, profile, foreground], with any noise floor allowed for."""
    return floor.raised_information(gain, overlaps @ overlaps.mT)


def _products(maps: Real, weighted: Real, residuals: Real, norms: Real) -> Real:
    """tᵢᵀC⁻¹tⱼ [point, profile, profile], with an error of second order in the solves'."""
    if maps.shape[1] == 1:
        return norms[..., None]
    cross = np.einsum("tp,tp->t", weighted[:, 0], maps[:, 1])
    cross += np.einsum("tp,tp->t", residuals[:, 0], weighted[:, 1])
    entries = np.column_stack([norms[:, 0], cross, cross, norms[:, 1]])
    return _positive(entries.reshape(-1, 2, 2))


def _positive(matrices: Real) -> Real:
    """Under the mask, the solves' errors can leave them indefinite."""
    values, vectors = np.linalg.eigh(matrices)
    smallest = SMALLEST_EIGENVALUE * np.abs(values).max(axis=-1, keepdims=True)
    return vectors * np.maximum(values, smallest)[..., None, :] @ vectors.mT
