"""The tables for the Fourier stage of a transform; csrc/rings.h gives their layout."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import DTypeLike, NDArray

from pycore.arrays import Complex, Floats, Indices, Real, aligned_empty
from pycore.sky.harmonics import ring_geometry


class RingPairs(NamedTuple):
    """Northern rings with their mirror images. Each field is [bundle, lane], or [lane] for one."""

    colatitude: Real
    length: Indices
    first_longitude: Real
    north_start: Indices
    """The RING number of the first pixel, or −1 in a spare lane."""
    south_start: Indices
    """The same. The equator has no mirror image, so it has −1 too."""

    def bundles(self, which: int | Indices) -> "RingPairs":
        """Some of the bundles, or one."""
        return RingPairs._make(field[which] for field in self)


class Places(NamedTuple):
    """A bundle's pixels, as `ring_bundle` describes them."""

    tiles: NDArray[np.int32]
    rest: NDArray[np.int32]


class Bundle(NamedTuple):
    """The tables of one bundle, as `ring_bundle` describes them."""

    length: int
    factors: Floats
    slots: NDArray[np.int32]
    chirp: Floats
    last_factors: Floats
    places: Places


def ring_pairs(nside: int, lanes: int) -> RingPairs:
    """All pairs from the pole to the equator, which also fills any spare lanes."""
    geometry = ring_geometry(nside)
    equator = 2 * nside - 1
    numbers = np.arange((equator // lanes + 1) * lanes).reshape(-1, lanes)
    north = np.minimum(numbers, equator)
    starts = geometry["ringstart"].astype(np.intp)
    return RingPairs(
        colatitude=geometry["theta"][north],
        length=geometry["nphi"][north].astype(np.intp),
        first_longitude=geometry["phi0"][north],
        north_start=np.where(numbers <= equator, starts[north], -1),
        south_start=np.where(numbers < equator, starts[2 * equator - north], -1),
    )


def pixel_places(pairs: RingPairs, positions: NDArray[np.int32]) -> Places:
    """Where one bundle's pixels lie in its sequence, and in a map.

    `positions` has the place in a map of each RING pixel, or −1 if the map lacks it.
    """
    lanes = pairs.length.size
    starts = np.concatenate([pairs.north_start, pairs.south_start])[:, None].astype(np.int32)
    lengths = np.tile(pairs.length, 2)[:, None]
    run_starts = np.arange(0, lengths.max(), lanes, dtype=np.int32)
    steps = np.arange(lanes, dtype=np.int32)

    # These are [run, ring, pixel of the run].
    along = run_starts[:, None, None] + steps
    in_sequence = along * starts.size + np.arange(starts.size, dtype=np.int32)[:, None]
    in_map = positions.take(starts + along, mode="clip")
    exists = (starts >= 0) & (along < lengths) & (in_map >= 0)
    is_whole = (exists & (in_map == in_map[..., :1] + steps)).all(axis=2)
    is_left = exists & ~is_whole[..., None]

    first_vectors = in_sequence[:, ::lanes, 0].ravel() // lanes
    ring_starts = np.where(is_whole, in_map[..., 0], -1).reshape(-1, lanes)
    tiles = np.column_stack([first_vectors, ring_starts])
    return Places(
        tiles=tiles[is_whole.reshape(-1, lanes).any(axis=1)],
        rest=np.column_stack([in_sequence[is_left], in_map[is_left]]),
    )


def bundle_tables(pairs: RingPairs, orders: int, places: Places, real_type: DTypeLike) -> Bundle:
    """For one bundle, in which m runs below `orders`."""
    signed = np.arange(orders)[:, None] * np.array([1, -1])
    shift = np.exp(1j * np.arange(orders)[:, None] * pairs.first_longitude)
    shifts = np.stack([shift, shift.conj()], axis=1)
    longest = int(pairs.length.max())

    if pairs.length.min() == longest and longest.bit_count() == 1:
        slots = _bit_reversed(longest)[signed % longest]
        nothing = np.empty(0, real_type)
        return Bundle(longest, _in_lanes(shifts, real_type), slots, nothing, nothing, places)

    # exp(2πi mj/n) = w(m) w(j) / w(j − m), with the chirp w(k) = exp(πi k²/n).
    lags = np.arange(1 - orders, longest + orders - 1)
    length = 1 << (lags.size - 1).bit_length()
    squares = np.arange(longest + orders)[:, None] ** 2 % (2 * pairs.length)
    chirp = np.exp(1j * np.pi * squares / pairs.length)

    wrapped = np.zeros((length, pairs.length.size), complex)
    wrapped[lags] = chirp[np.abs(lags)].conj()
    spectrum = scipy.fft.fft(wrapped, axis=0, norm="forward")[_bit_reversed(length)]
    return Bundle(
        length=length,
        factors=_in_lanes(shifts * chirp[:orders, None], real_type),
        slots=(signed % length).astype(np.int32),
        chirp=_in_lanes(spectrum, real_type),
        last_factors=_in_lanes(chirp[:longest], real_type),
        places=places,
    )


def unit_roots(count: int, real_type: DTypeLike) -> Floats:
    """exp(2πi k/count), as [k, (re, im)]."""
    roots = np.exp(2j * np.pi * np.arange(count) / count)
    return roots.view(float).reshape(count, 2).astype(real_type)


def _bit_reversed(length: int) -> NDArray[np.int32]:
    bits = length.bit_length() - 1
    return np.arange(length, dtype=np.int32).reshape([2] * bits).T.ravel()


def _in_lanes(values: Complex, real_type: DTypeLike) -> Floats:
    """From [..., lane] to [..., (re, im), lane]."""
    table = aligned_empty((*values.shape[:-1], 2, values.shape[-1]), real_type)
    table[..., 0, :] = values.real
    table[..., 1, :] = values.imag
    return table
