"""A user's foreground templates, as checked maps with names, and their fitted amplitudes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real, freeze_fields, read_only
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky.marginalised import MOST_TEMPLATES, require_independent
from pycore.sky.pixels import CORRECT_THE_CARD, as_map, require_ring_order

# An amplitude that needs more, or as many zeros, is written with an exponent.
MOST_DECIMALS = 5
# As `pixels.SMOOTHER`. A template that follows the latitude is nearly as smooth in either ordering.
SMOOTHER = 0.45
# One that follows it alone is smoother in the wrong ordering. But its roughness is below this over
# Nside, and that of a scrambled map is above it.
LEAST_ROUGHNESS = 3.2


@stored
@dataclass(frozen=True, eq=False, repr=False)
class FittedTemplates:
    """The amplitudes of a map's marginalised templates. `print` shows them with their errors.

    Attributes
    ----------
    names : tuple of str
        The templates'.
    amplitudes : ndarray
        For each template, in µK for one of its own units.
    covariance : ndarray
        [template, template]: of the amplitudes, from the CMB and the noise. Any floor counts too.
    nside : int
        That at which the map was fitted.
    """

    names: tuple[str, ...]
    amplitudes: Real
    covariance: Real
    nside: int

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __repr__(self) -> str:
        lines = [
            f"Template {name}: {with_error(amplitude, error)} uK per unit of the template"
            for name, amplitude, error in zip(self.names, self.amplitudes, self.errors, strict=True)
        ]
        return "\n".join(lines) or "No template is marginalised."

    @property
    def errors(self) -> Real:
        """Each amplitude's standard deviation, with the others marginalised."""
        return np.sqrt(self.covariance.diagonal())


def with_error(value: float, error: float) -> str:
    """Such as "12.30 +- 0.45": the error has two digits, and the value ends where it does."""
    decimals = 1 - int(np.floor(np.log10(error)))
    if abs(decimals) <= MOST_DECIMALS:
        shown = [f"{round(each, decimals):.{max(decimals, 0)}f}" for each in (value, error)]
        return " +- ".join(shown)
    digits = int(np.floor(np.log10(max(abs(value), error)))) + decimals
    return f"{value:.{digits}e} +- {error:.1e}"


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


def require_ring_templates(templates: Real, names: Sequence[str], keep: Flags) -> None:
    """Refuse a template that looks scrambled."""
    for name, template in zip(names, templates, strict=True):
        # The outline of a thin strip along the rings is shorter in the other ordering.
        inside = keep & (template != 0)
        require_ring_order(
            np.where(inside, template, np.nan),
            inside,
            f"the template {name!r}",
            CORRECT_THE_CARD,
            smoother=SMOOTHER,
            least_roughness=LEAST_ROUGHNESS / healpy.npix2nside(keep.size),
        )


def template_covariance(templates: Real, keep: Flags) -> Real:
    """[template, template] over the kept pixels, of templates that are zero in the others."""
    count = np.count_nonzero(keep)
    means = templates.sum(axis=1) / count
    return templates @ templates.T / count - np.outer(means, means)


def roughly_cleaned(data: Real, templates: Real, keep: Flags) -> Real:
    """The map less an unweighted fit of the templates. All are zero where masked."""
    if not templates.size:
        return data
    count = np.count_nonzero(keep)
    overlaps = (templates @ data - templates.sum(axis=1) * data.sum() / count) / count
    return data - np.linalg.solve(template_covariance(templates, keep), overlaps) @ templates
