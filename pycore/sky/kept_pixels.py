"""The pixels that count: those that every mask keeps, and in which every map has a value."""

from collections.abc import Sequence
from typing import Any

import healpy
import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky import noise_forms
from pycore.sky.fill_values import fill_values
from pycore.sky.masks import as_flags, require_not_inverted, resample_mask
from pycore.sky.pixels import CORRECT_THE_CARD, require_ring_order

MIN_KEPT_PIXELS = 48
# A template that lacks more of the kept sky than this may be meant as zero there.
MOST_MISSING = 0.05


def kept_by_masks(given: Any, npix: int, frame: str, *, check: bool) -> Flags:
    """What a user's mask keeps of a map of `npix` pixels, or what all of a list of them keep.

    With `check`, a mask that looks scrambled or inverted is refused.
    """
    masks = [] if given is None else [given]
    if isinstance(given, list | tuple) and not any(map(np.isscalar, given[:1])):
        masks = list(given)

    keep = np.ones(npix, bool)
    for place, mask in enumerate(masks, start=1):
        name = "the mask" if len(masks) == 1 else f"mask {place} of {len(masks)}"
        flags = as_flags(mask, name)
        if check:
            require_ring_order(flags, np.ones_like(flags), name, CORRECT_THE_CARD)
            require_not_inverted(flags, frame, name)
        keep &= resample_mask(flags, healpy.npix2nside(npix))
    return keep


def kept_pixels(
    data: Real, variance: Real, unmasked: Flags, templates: Real, names: Sequence[str]
) -> Flags:
    """Each step looks only at what is still kept, so what lies under the mask changes nothing."""
    keep = noise_forms.observed(variance, unmasked & np.isfinite(data))
    if keep.sum() >= MIN_KEPT_PIXELS:
        for value in fill_values(data[keep]):
            keep &= data != value

    for name, template in zip(names, templates, strict=True):
        missing = keep & np.isnan(template)
        if missing.sum() > MOST_MISSING * keep.sum():
            raise InputError(
                f"the template {name!r} has no value in {missing.sum() / keep.sum():.0%} of the "
                "kept sky: mask that part, or write zeros there if the map holds none of it"
            )
        keep &= ~missing

    if keep.sum() < MIN_KEPT_PIXELS:
        raise InputError(
            f"the mask and missing values leave only {keep.sum()} pixels "
            "(in a mask, 1 keeps a pixel)"
        )
    return keep
