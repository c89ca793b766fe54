"""Spherical harmonic transforms that are repeated, or that come in blocks.

They pay for their tables within a few maps. For one transform, `harmonics` is as good.
"""

import functools
import threading

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Flags, Floats, Indices, aligned_empty
from pycore.runtime.threads import thread_count
from pycore.sky import ring_tables
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE
from pycore_kernels import transform as kernels

# So many maps share each pass over the Legendre functions, if their phases fit in so many bytes.
MOST_MAPS_IN_PASS = 8
MOST_PHASE_BYTES = 160e6
# Fewer bytes of phases than this do not repay waking threads.
THREADED_FROM_BYTES = 500e3
# Above this, neighbouring rings must be close, or their sinᵐθ differ by more than a double holds.
LMAX_ON_ANY_GRID = 1800
# A calibration of all the analyses takes turns among a dozen.
CACHED_TRANSFORMS = 32


class Transform:
    """Y and Yᵀ for one Nside and lmax. A map's result is the same in any block, to the last bit.

    Parameters
    ----------
    nside, lmax : int
        The HEALPix resolution, and the band limit, which is at most 1800 or 4 Nside.
    single : bool
        Whether maps, coefficients and sums are in single precision, for a relative error of 2e-7.
    pixels : ndarray, optional
        The RING numbers of the pixels that a map holds, in its order. The default is all.
    keep : ndarray of bool, optional
        A mask in RING order. The other pixels are neither read nor written, but keep their places.
    most_maps_in_pass : int
        More are a little faster in a long block, and take more memory.
    vector_level : int
        The instructions to use, as csrc/variants.h numbers them. The default is the best.
    """

    def __init__(
        self,
        nside: int,
        lmax: int,
        *,
        single: bool = False,
        pixels: Indices | None = None,
        keep: Flags | None = None,
        most_maps_in_pass: int = MOST_MAPS_IN_PASS,
        vector_level: int = kernels.HIGHEST_LEVEL,
    ) -> None:
        if lmax > max(LMAX_ON_ANY_GRID, MOST_LMAX_PER_NSIDE * nside):
            raise ValueError(f"a transform at Nside {nside} cannot reach l = {lmax}")
        self.nside = nside
        self.lmax = lmax
        self.real_type = np.float32 if single else np.float64
        self.complex_type = np.complex64 if single else np.complex128

        positions = np.arange(12 * nside**2, dtype=np.int32)
        if pixels is not None:
            positions[:] = -1
            positions[pixels] = np.arange(pixels.size)
        if keep is not None:
            positions[~keep] = -1
        self.map_size = positions.size if pixels is None else pixels.size
        self.alm_size = (lmax + 1) * (lmax + 2) // 2

        self._plan = self._new_plan(positions, vector_level, single)
        self._no_window = np.ones((1, lmax + 1))
        fitting = int(MOST_PHASE_BYTES / self._plan.phase_bytes)
        self._maps_in_pass = max(1, min(fitting, most_maps_in_pass))

    def synthesise(
        self, alm: Floats, windows: Floats | None = None, *, out: Floats | None = None
    ) -> Floats:
        """Y alm [map, pixel], from `alm` [map, coefficient] times `windows` [map, ℓ].

        Either may have one row, which then serves all the rows of the other.
        """
        parts = np.ascontiguousarray(alm, self.complex_type).view(self.real_type)
        windows = self._no_window if windows is None else np.ascontiguousarray(windows, float)
        (count,) = np.broadcast_shapes(len(parts), len(windows))
        if out is None:
            out = np.empty((count, self.map_size), self.real_type)

        for rows in self._passes(count):
            maps = out[rows]
            own_parts = parts[rows] if len(parts) > 1 else parts
            own_windows = windows[rows] if len(windows) > 1 else windows
            scratch = self._scratch(len(maps))
            self._plan.synthesise(own_parts, own_windows, scratch, maps, _threads(scratch))
        return out

    def adjoint(self, maps: Floats, *, out: Floats | None = None) -> Floats:
        """Yᵀ maps [map, coefficient], with no quadrature weight."""
        maps = np.ascontiguousarray(maps, self.real_type)
        if out is None:
            out = np.empty((len(maps), self.alm_size), self.complex_type)

        for rows in self._passes(len(maps)):
            scratch = self._scratch(len(maps[rows]))
            parts = out[rows].view(self.real_type)
            self._plan.adjoint(maps[rows], scratch, parts, _threads(scratch))
        return out

    def _new_plan(self, positions: NDArray[np.int32], level: int, single: bool) -> kernels.Plan:
        pairs = ring_tables.ring_pairs(self.nside, kernels.lane_count(level, single))
        all_places = [
            ring_tables.pixel_places(pairs.bundles(index), positions)
            for index in range(len(pairs.length))
        ]
        used = np.flatnonzero([places.tiles.size + places.rest.size for places in all_places])

        colatitudes = pairs.colatitude[used]
        cosines = np.cos(colatitudes)
        plan = kernels.Plan(self.lmax, cosines, np.sin(colatitudes), level, single, thread_count())
        bundles = [
            ring_tables.bundle_tables(
                pairs.bundles(index), orders, all_places[index], self.real_type
            )
            for index, orders in zip(used.tolist(), plan.order_counts.tolist(), strict=True)
        ]
        roots = ring_tables.unit_roots(max(each.length for each in bundles), self.real_type)
        plan.set_rings(bundles, roots, self.map_size)
        return plan

    def _passes(self, count: int) -> list[slice]:
        """As few as can be, and of about one length."""
        passes = -(-count // self._maps_in_pass)
        return [slice(count * i // passes, count * (i + 1) // passes) for i in range(passes)]

    def _scratch(self, maps: int) -> NDArray[np.uint8]:
        return _SCRATCH.take(maps * self._plan.phase_bytes)


class _Scratch(threading.local):
    """Memory for the phases, which all transforms reuse: fresh pages would cost as much as sums."""

    def __init__(self) -> None:
        self.free()

    def free(self) -> None:
        self._memory = np.empty(0, np.uint8)

    def take(self, size: int) -> NDArray[np.uint8]:
        if size > self._memory.size:
            self._memory = aligned_empty((size,), np.uint8)
        return self._memory[:size]


_SCRATCH = _Scratch()


def _threads(scratch: NDArray[np.uint8]) -> int:
    return thread_count() if scratch.size > THREADED_FROM_BYTES else 1


@functools.lru_cache(maxsize=CACHED_TRANSFORMS)
def transform(nside: int, lmax: int, *, single: bool = False) -> Transform:
    """The transform of whole maps in RING order."""
    return Transform(nside, lmax, single=single)


def free_transforms() -> None:
    """Give back the memory of the cached transforms, which are made again if they are needed."""
    transform.cache_clear()
    _SCRATCH.free()
