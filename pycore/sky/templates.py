"""A user's foreground templates, as checked maps with names."""

from collections.abc import Mapping, Sequence

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real, read_only
from pycore.errors import InputError
from pycore.sky.marginalised import MOST_TEMPLATES, require_independent
from pycore.sky.pixels import as_map


def checked_templates(
    given: Mapping[str, ArrayLike] | Sequence[ArrayLike], npix: int
) -> tuple[tuple[str, ...], Real]:
    """Their names, and a copy [template, pixel] with NaN where one has no value.

    A list's are named by their places in it, from 0.
    """
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = [given]
    if not isinstance(given, Mapping | list | tuple | np.ndarray):
        raise InputError("marginalise must be a list of maps, or a dict of them by name")
    if len(given) > MOST_TEMPLATES:
        raise InputError(f"marginalise is past the limit of {MOST_TEMPLATES} templates")
    named = given if isinstance(given, Mapping) else dict(enumerate(given))

    templates = np.empty((len(named), npix if named else 0))
    for row, (name, values) in zip(templates, named.items(), strict=True):
        pixels = as_map(values, f"the template {str(name)!r}")
        if pixels.size != npix:
            raise InputError(
                f"the template {str(name)!r} has Nside {healpy.get_nside(pixels)} and the map "
                f"{healpy.npix2nside(npix)}: give it as the map holds it"
            )
        row[:] = pixels
    return tuple(map(str, named)), templates


def kept_templates(templates: Real, names: Sequence[str], keep: Flags) -> Real:
    """The same array, made zero where masked and read-only, if each template is of use there."""
    for template in templates:
        template[~keep] = 0.0
    require_independent(templates, names, keep)
    return read_only(templates)
