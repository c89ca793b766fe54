"""A user's array as a HEALPix map: its shape, the pixels that hold no data, and its order."""

import healpy
import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from pycore.arrays import Flags, Indices, Real
from pycore.errors import InputError

MAX_NSIDE = 4096
# No map, variance or weight reaches this in any unit. UNSEEN does, even when scaled by 10⁻¹².
MARKER_SIZE = 1e17
OVERRIDE = "If the map is as intended, set sky.check_power: false"

# A value's pixels are counted beside those of so many pixels above and below it in rank.
RANK_WINDOW = 256
# A fill value is held by this many times the pixels of the values around it, and then by so many σ more.
# The factor allows for a cast to integers, which makes zero twice as common.
FILL_FACTOR, FILL_SIGMAS = 2.5, 8.0
# Any value but zero and the two extremes must also cover about this share of the map.
FILL_SHARE = 1e-3
# An extreme value is no part of the sky if it lies so many interquartile ranges from the next.
DETACHED = 2.0
# A fill value may take this share of real pixels with it.
LOST_SHARE = 1e-4

SAMPLED_PIXELS = 20_000
# The other ordering is the right one if it leaves less than this share of the roughness, judged on so many steps.
SMOOTHER, MIN_STEPS = 0.7, 200


def as_numbers(values: ArrayLike, name: str) -> Real:
    """A native float64 copy, with NaN for the masked entries of a masked array."""
    try:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            numbers = np.asarray(np.ma.getdata(values)).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must hold real numbers, not {type(values).__name__} {values!r:.30}"
        ) from None
    numbers[np.ma.getmask(values)] = np.nan
    return numbers


def as_map(values: ArrayLike, name: str) -> Real:
    """A checked copy, with NaN for UNSEEN, however it was scaled, and for infinities."""
    pixels = as_numbers(values, name)
    if (
        pixels.ndim != 1
        or not healpy.isnpixok(pixels.size)
        or not healpy.isnsideok(_nside(pixels), nest=True)
    ):
        raise InputError(
            f"{name} has shape {pixels.shape}: it is no HEALPix map, of 12 Nside² pixels with Nside a power of 2"
        )
    if _nside(pixels) > MAX_NSIDE:
        raise InputError(f"{name} is past the limit of Nside {MAX_NSIDE}")
    pixels[(pixels >= MARKER_SIZE) | (pixels <= -MARKER_SIZE)] = np.nan
    return pixels


def fill_values(kept_values: Real) -> list[float]:
    """The values that stand for missing data, as zero does in a map that was multiplied by its mask.

    A sky holds no value much more often than the values next to it. `kept_values` is sorted in place.
    """
    ranked = kept_values
    ranked.sort()
    if ranked[0] == ranked[-1]:  # a blank, to simulate on
        return []
    step = 1 + int(FILL_SHARE * ranked.size)
    marks = ranked[::step]
    common = marks[1:][marks[1:] == marks[:-1]]
    return [
        value
        for value in {0.0, float(ranked[0]), float(ranked[-1]), *common.tolist()}
        if _is_fill(value, ranked)
    ]


def _is_fill(value: float, ranked: Real) -> bool:
    start, end = np.searchsorted(ranked, value), np.searchsorted(ranked, value, side="right")
    count = end - start
    if not count:
        return False
    around = np.r_[ranked[max(start - RANK_WINDOW, 0) : start], ranked[end : end + RANK_WINDOW]]
    usual_count = np.mean(
        np.searchsorted(ranked, around, side="right") - np.searchsorted(ranked, around)
    )
    is_too_common = count > FILL_FACTOR * usual_count + FILL_SIGMAS * np.sqrt(usual_count)
    gap = np.abs(around - value).min()

    if start == 0 or end == ranked.size:
        rest = ranked[end:] if start == 0 else ranked[:start]
        spread = rest[3 * rest.size // 4] - rest[rest.size // 4]
        is_detached = gap > DETACHED * spread > 0
        return bool(is_too_common or (is_detached and (count > usual_count or value.is_integer())))
    if is_too_common and usual_count - 1 > LOST_SHARE * ranked.size:
        if (
            count / ranked.size < gap / ranked.std()
        ):  # rounding so coarse that this much of the sky falls in one step
            return False
        raise InputError(
            f"{count} pixels of the map hold exactly {f'{value:g} uK' if value else 'zero'}, as if it was multiplied "
            "by a mask, but it is rounded, so its sky holds that value too: give that mask as sky.mask"
        )
    # Only a rounded map, in which other values repeat too, meets zero twice by chance.
    return bool(is_too_common or (value == 0 and count > usual_count == 1))


def require_ring_order(values: np.ndarray, usable: Flags, name: str, advice: str) -> None:
    """Skies, masks and noise levels all change little from a pixel to the next, but only in their own ordering."""
    nside, rng = _nside(values), np.random.default_rng(0)
    pixels = (
        np.arange(values.size)
        if values.size <= SAMPLED_PIXELS
        else rng.integers(values.size, size=SAMPLED_PIXELS)
    )
    # The south-west and north-west neighbours always exist, and so each shared side is met once.
    pairs = np.array([np.tile(pixels, 2), healpy.get_all_neighbours(nside, pixels)[[0, 2]].ravel()])
    # A thin cut in latitude would look like a scrambled patch, so rings of one value are left out.
    usable = usable & _in_uneven_ring(values)
    roughness, steps = _roughness(values, usable, pairs)
    if steps < MIN_STEPS:
        return
    for reorder in healpy.ring2nest, healpy.nest2ring:
        other, other_steps = _roughness(values, usable, reorder(nside, pairs))
        if other_steps and other < SMOOTHER * roughness:
            raise InputError(
                f"{name} looks scrambled, and is far smoother in the other ordering: {advice}. {OVERRIDE}"
            )


def _in_uneven_ring(values: np.ndarray) -> Flags:
    starts, sizes, *_ = healpy.ringinfo(_nside(values), np.arange(1, 4 * _nside(values)))
    return np.repeat(np.fmin.reduceat(values, starts) != np.fmax.reduceat(values, starts), sizes)


def _roughness(values: np.ndarray, usable: Flags, pairs: Indices) -> tuple[float, int]:
    """How far a pair's pixels lie apart in rank, over how far they lie from the middle; and how many pairs differ."""
    first, second = rankdata(values[pairs[:, usable[pairs].all(axis=0)]]).reshape(2, -1)
    steps = int(np.count_nonzero(first != second))
    if not steps:
        return 0.0, 0
    mean = np.mean(first + second) / 2
    return float(
        np.abs(first - second).sum() / (np.abs(first - mean) + np.abs(second - mean)).sum()
    ), steps


def _nside(values: np.ndarray) -> int:
    return healpy.npix2nside(values.size)
