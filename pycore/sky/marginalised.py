"""The modes that every analysis marginalises: the monopole, the dipole and any templates."""

from collections.abc import Sequence

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky.geometry import heights_along, pixel_directions

FIRST_MULTIPOLE = 2
"""The lowest multipole that is not marginalised."""
LOW_MODES = FIRST_MULTIPOLE**2
"""The number of modes in the monopole and dipole."""
# With the low modes, it is what the solver's kernels can project out.
MOST_TEMPLATES = 60
# A template is a sum of the modes before it if less than this fraction of its length is left.
# A copy in single precision leaves 1e-7.
LEAST_NEW_PART = 1e-5
PIXELS_AT_ONCE = 2**18


def marginalised_modes(directions: Real) -> Real:
    """[mode, pixel]: the values of 1, x, y and z at these unit vectors [pixel, axis]."""
    return np.vstack([np.ones(len(directions)), directions.T])


def independent_templates(modes: Real) -> Flags:
    """Which rows of [mode, pixel], which start with the low modes, add to those before them."""
    return _adding(np.einsum("ip,jp", modes, modes))


def require_independent(templates: Real, names: Sequence[str], mask: Flags) -> None:
    """Refuse a template [template, pixel] whose amplitude the kept pixels could not tell."""
    if not names:
        return
    overlaps = _overlaps(templates, mask)
    for index in np.flatnonzero(~_adding(overlaps))[:1].tolist():
        own = f"the template {names[index - LOW_MODES]!r}"
        low = list(range(LOW_MODES))
        if not overlaps[index, index]:
            raise InputError(f"{own} is zero in every pixel that the mask keeps")
        if _is_sum_of(overlaps, index, low):
            raise InputError(f"{own} is a monopole and dipole, which are always marginalised")
        for other in range(LOW_MODES, index):
            if _is_sum_of(overlaps, index, [*low, other]):
                raise InputError(f"{own} repeats {names[other - LOW_MODES]!r} on the kept sky")
        raise InputError(f"{own} is a sum of the templates before it, on the kept sky")


def _overlaps(templates: Real, mask: Flags) -> Real:
    """[mode, mode], over the kept pixels, without holding the low modes of a fine map."""
    nside = healpy.npix2nside(mask.size)
    overlaps = np.zeros((LOW_MODES + len(templates),) * 2)
    for first in range(0, mask.size, PIXELS_AT_ONCE):
        pixels = first + np.flatnonzero(mask[first : first + PIXELS_AT_ONCE])
        if pixels.size:
            low = marginalised_modes(pixel_directions(nside, pixels))
            modes = np.vstack([low, templates[:, pixels]])
            overlaps += modes @ modes.T
    return overlaps


def _adding(overlaps: Real) -> Flags:
    adds = np.arange(len(overlaps)) < LOW_MODES
    for index in range(LOW_MODES, len(overlaps)):
        adds[index] = not _is_sum_of(overlaps, index, np.flatnonzero(adds).tolist())
    return adds


def _is_sum_of(overlaps: Real, index: int, others: list[int]) -> bool:
    if not overlaps[index, index]:
        return True
    chosen = [*others, index]
    among = overlaps[np.ix_(chosen, chosen)]
    lengths = np.sqrt(among.diagonal())
    cosines = among / np.outer(lengths, lengths)
    amounts = np.linalg.lstsq(cosines[:-1, :-1], cosines[-1, :-1], rcond=None)[0]
    return bool(1 - cosines[-1, :-1] @ amounts < LEAST_NEW_PART**2)


class DipoleFit:
    """The weighted least-squares fit of the low modes. `weights` is a map, zero where masked."""

    def __init__(self, nside: int, weights: Real) -> None:
        self._weights = weights
        self._directions = heights_along(np.eye(3), nside)
        overlaps = [self._sums(weights), *(self._sums(weights * each) for each in self._directions)]
        self._inverse = np.linalg.pinv(overlaps)

    def removed(self, pixels: Real) -> Real:
        """The map less its fit, under the mask too."""
        amounts = self._inverse @ self._sums(self._weights * pixels)
        return pixels - np.einsum("k,ki", amounts[1:], self._directions) - amounts[0]

    def _sums(self, pixels: Real) -> Real:
        """Of the map times each mode."""
        return np.r_[pixels.sum(), np.einsum("ki,i", self._directions, pixels)]
