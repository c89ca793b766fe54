"""Values that stand for missing data, as zero does in a map that was multiplied by its mask.

A sky holds no value much more often than the values next to it.
"""

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError

# A value's pixels are counted beside those of so many pixels above and below it in rank.
RANK_WINDOW = 256
# A fill value is held by this many times the pixels of the values around it. The factor allows for
# a cast to integers, which makes zero twice as common.
FILL_FACTOR = 2.5
# It must then be held by so many σ more.
FILL_SIGMAS = 8.0
# Any value but zero and the two extremes must also cover about this fraction of the map.
FILL_FRACTION = 1e-3
# An extreme value is no part of the sky if it lies so many interquartile ranges from the next.
DETACHED = 2.0
# A fill value may take this fraction of real pixels with it.
LOST_FRACTION = 1e-4


def fill_values(kept_values: Real) -> list[float]:
    """The fill values among a map's kept pixels, which are sorted in place.

    Raises
    ------
    InputError
        If the map is rounded, so that its sky holds a fill value too.
    """
    ranked = kept_values
    ranked.sort()
    if ranked[0] == ranked[-1]:  # a blank, to simulate on
        return []

    step = 1 + int(FILL_FRACTION * ranked.size)
    marks = ranked[::step]
    common = marks[1:][marks[1:] == marks[:-1]]
    suspects = {0.0, float(ranked[0]), float(ranked[-1]), *common.tolist()}
    return [value for value in suspects if _is_fill(value, ranked)]


def _is_fill(value: float, ranked: Real) -> bool:
    start = np.searchsorted(ranked, value)
    end = np.searchsorted(ranked, value, side="right")
    count = end - start
    if not count:
        return False

    around = np.r_[ranked[max(start - RANK_WINDOW, 0) : start], ranked[end : end + RANK_WINDOW]]
    counts_around = np.searchsorted(ranked, around, side="right") - np.searchsorted(ranked, around)
    usual_count = np.mean(counts_around)
    is_too_common = count > FILL_FACTOR * usual_count + FILL_SIGMAS * np.sqrt(usual_count)
    gap = np.abs(around - value).min()

    if start == 0 or end == ranked.size:
        rest = ranked[end:] if start == 0 else ranked[:start]
        interquartile_range = rest[3 * rest.size // 4] - rest[rest.size // 4]
        is_detached = gap > DETACHED * interquartile_range > 0
        looks_chosen = count > usual_count or value.is_integer()
        return bool(is_too_common or (is_detached and looks_chosen))

    if is_too_common and usual_count - 1 > LOST_FRACTION * ranked.size:
        # The rounding may be so coarse that this much of the sky falls in one step.
        if count / ranked.size < gap / ranked.std():
            return False
        shown = f"{value:g} uK" if value else "zero"
        raise InputError(
            f"{count} pixels of the map hold exactly {shown}, as if it was multiplied by a mask, "
            "but it is rounded, so its sky holds that value too: give that mask as sky.mask"
        )

    # Only a rounded map, in which other values repeat too, meets zero twice by chance.
    return bool(is_too_common or (value == 0 and count > usual_count == 1))
