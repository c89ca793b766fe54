"""C⁻¹ on sums of templates, which are given as coefficients [sum, coefficient] in µK with no beam.

Each call takes one block, and solves it at the coarse resolution or at the `fine` one.
"""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.solver.inverse_covariance import Solution
from pycore.sources.foregrounds import Foregrounds
from pycore.sources.model.templates import seen_maps, with_band_limit
from pycore.sources.resolutions import Resolutions


class Information(NamedTuple):
    """Each sum's F, and how far that may lie from the F of the fine resolution."""

    value: Real
    doubt: Real


def information(sky: Resolutions, alms: Complex, accuracy: Real, *, fine: bool) -> Information:
    """To a relative accuracy, which is given for each sum."""
    inverse = sky.inverse_at(fine=fine)
    maps = seen_maps(inverse.instrument, alms)
    solution = inverse.solution(maps, accuracy=accuracy, relative=True)
    if fine or not sky.has_two:
        return Information(solution.norm, doubt=np.zeros(len(alms)))
    return _from_coarse(sky, alms, maps, solution)[0]


def filtered(
    sky: Resolutions, alms: Complex, accuracy: float, *, fine: bool
) -> tuple[Complex, Real]:
    """As `InverseCovariance.filter` to the band limit of `alms`, and the doubt in each F."""
    inverse = sky.inverse_at(fine=fine)
    maps = seen_maps(inverse.instrument, alms)
    solution = inverse.solution(maps, accuracy=accuracy)
    lmax = harmonics.band_limit(alms[0])
    found = with_band_limit(harmonics.scale(solution.alm, inverse.instrument.transfer), lmax)
    if fine or not sky.has_two:
        return found, np.zeros(len(alms))

    (_, doubt), shares = _from_coarse(sky, alms, maps, solution)
    lost = harmonics.scale(alms, sky.coarse_loss.lost_weights)
    found = found + shares[:, None] * lost
    for foregrounds, sign in _exchanged_foregrounds(sky):
        rows = with_band_limit(foregrounds.filtered, lmax)
        found += sign * np.einsum("sf,fn->sn", foregrounds.overlaps(alms), rows)
    return found, doubt


def _exchanged_foregrounds(sky: Resolutions) -> list[tuple[Foregrounds, int]]:
    """Any coarse ones, whose loss is given back, and the fine ones, whose loss is taken."""
    signed = (sky.foregrounds_at(fine=False), 1), (sky.foregrounds_at(fine=True), -1)
    return [(foregrounds, sign) for foregrounds, sign in signed if foregrounds is not None]


def _from_coarse(
    sky: Resolutions, alms: Complex, maps: Real, solution: Solution
) -> tuple[Information, Real]:
    """The multipoles that the coarse pixels lose have the same share of F as the rest. Gives it."""
    loss = sky.coarse_loss
    lmax = harmonics.band_limit(alms[0])
    ell, _ = harmonics.degrees_and_orders(lmax)
    squares = (alms.real**2 + alms.imag**2) * harmonics.multiplicities(lmax)
    powers = np.array([np.bincount(ell, each) for each in squares])

    def isotropic(weights: Real) -> Real:
        return np.einsum("sl,l", powers, weights[: lmax + 1])

    # The coarse solve gives F₀, from which the foregrounds take what they do on fine pixels.
    norm = solution.norm
    weighted = solution.weighted
    if coarse_foregrounds := sky.foregrounds_at(fine=False):
        overlaps = coarse_foregrounds.overlaps(alms)
        norm = norm + np.sum(overlaps**2, axis=1)
        weighted = weighted + np.einsum("sf,fp->sp", overlaps, coarse_foregrounds.weights)

    whole = isotropic(sky.observation.isotropic_weights())
    shares = norm / (whole - isotropic(loss.lost_weights))
    gain = loss.expected_gain(maps[:, None], weighted[:, None], whole[:, None, None])[:, 0, 0]
    value = shares * whole + gain
    if fine_foregrounds := sky.foregrounds_at(fine=True):
        value = np.maximum(value - np.sum(fine_foregrounds.overlaps(alms) ** 2, axis=1), 0)
    return Information(value, gain + isotropic(loss.doubtful_weights)), shares
