# cython: language_level=3, wraparound=False
"""Spherical harmonic transforms of a block of maps; see legendre.h and rings.h.

The caller keeps the tables' slots and places within range.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t

import numpy as np


cdef extern from "legendre.h" nogil:
    enum: LEGENDRE_CHUNK

    ctypedef struct legendre_plan:
        size_t lmax
        size_t bundles
        const double *cosines
        double *steps
        double *scales
        int32_t *first_chunks
        double *first_values

    ctypedef struct legendre_windows:
        const double *values
        size_t stride

    ctypedef struct legendre_kernels:
        size_t lane_count
        void (*prepare)(const legendre_plan *plan, const double *sines, int threads) noexcept nogil
        int (*to_phases)(
            const legendre_plan *plan, size_t maps, const void *alm, size_t alm_stride,
            legendre_windows windows, void *phases, int threads,
        ) noexcept nogil
        int (*from_phases)(
            const legendre_plan *plan, size_t maps, const void *phases, void *alm, int threads
        ) noexcept nogil

    const legendre_kernels *pick_legendre(int level, int is_single)
    int highest_vector_level()


cdef extern from "rings.h" nogil:
    ctypedef struct ring_bundle:
        size_t orders
        size_t length
        const void *factors
        const int32_t *slots
        const void *chirp
        const void *last_factors
        size_t longest_ring
        const int32_t *tile_places
        size_t tiles
        const int32_t *places
        size_t pixels

    ctypedef struct ring_plan:
        const ring_bundle *bundles
        size_t bundle_count
        size_t map_size
        const void *roots
        size_t root_count

    ctypedef struct ring_kernels:
        int (*to_pixels)(
            const ring_plan *plan, size_t maps, const void *phases, void *pixels, int threads
        ) noexcept nogil
        int (*from_pixels)(
            const ring_plan *plan, size_t maps, const void *pixels, void *phases, int threads
        ) noexcept nogil

    const ring_kernels *pick_rings(int level, int is_single)


ctypedef fused real:
    float
    double


HIGHEST_LEVEL = highest_vector_level()


def lane_count(int level, bint is_single):
    """The pairs of rings in a bundle."""
    return pick_legendre(level, is_single).lane_count


cdef void *address(array) except? NULL:
    """Of a C-contiguous array, which the caller keeps alive."""
    cdef const unsigned char[::1] view = np.frombuffer(array, np.uint8)
    return <void *>&view[0] if view.shape[0] else NULL


cdef class Plan:
    """The Legendre tables for rings [bundle, lane] at these colatitudes. `set_rings` follows."""

    cdef const legendre_kernels *legendre_code
    cdef const ring_kernels *ring_code
    cdef legendre_plan legendre
    cdef ring_plan rings
    cdef size_t real_bytes
    cdef list tables
    cdef readonly object order_counts
    cdef readonly size_t phase_bytes

    def __init__(self, size_t lmax, cosines, sines, int level, bint is_single, int threads):
        if not 0 <= level <= HIGHEST_LEVEL:
            raise ValueError("this processor lacks those instructions")
        self.legendre_code = pick_legendre(level, is_single)
        self.ring_code = pick_rings(level, is_single)
        self.real_bytes = 4 if is_single else 8
        bundles, lanes = cosines.shape
        if lanes != self.legendre_code.lane_count or sines.shape != cosines.shape:
            raise ValueError("shapes differ")

        table_size = (lmax + 1) * (lmax + 2) // 2 + (lmax + 1) * LEGENDRE_CHUNK
        cosines = np.array(cosines, float, order="C")
        sines = np.array(sines, float, order="C")
        steps = np.zeros(table_size)
        scales = np.zeros(table_size)
        first_chunks = np.empty((lmax + 1, bundles), np.int32)
        first_values = np.zeros((lmax + 1, bundles, 2, lanes))
        self.tables = [cosines, steps, scales, first_chunks, first_values]
        self.legendre = legendre_plan(
            lmax,
            bundles,
            <double *>address(cosines),
            <double *>address(steps),
            <double *>address(scales),
            <int32_t *>address(first_chunks),
            <double *>address(first_values),
        )
        self.legendre_code.prepare(&self.legendre, <double *>address(sines), threads)
        self.order_counts = np.count_nonzero(first_chunks >= 0, axis=0)
        self.phase_bytes = (lmax + 1) * bundles * 4 * lanes * self.real_bytes

    def __dealloc__(self):
        PyMem_Free(<void *>self.rings.bundles)

    def set_rings(self, bundles, roots, size_t map_size):
        """Take each bundle's tables, and the roots of unity [k, (re, im)]. It is called once."""
        if self.rings.bundles or len(bundles) != self.legendre.bundles:
            raise ValueError("shapes differ")
        cdef ring_bundle *each = <ring_bundle *>PyMem_Calloc(len(bundles), sizeof(ring_bundle))
        if not each:
            raise MemoryError
        self.tables += [bundles, roots]
        self.rings = ring_plan(each, len(bundles), map_size, address(roots), len(roots))

        for index, bundle in enumerate(bundles):
            each[index] = ring_bundle(
                len(bundle.slots),
                bundle.length,
                address(bundle.factors),
                <int32_t *>address(bundle.slots),
                address(bundle.chirp),
                address(bundle.last_factors),
                len(bundle.last_factors),
                <int32_t *>address(bundle.places.tiles),
                len(bundle.places.tiles),
                <int32_t *>address(bundle.places.rest),
                len(bundle.places.rest),
            )

    cdef check(self, size_t real_bytes, size_t reals, size_t map_size, size_t maps, size_t scratch):
        if not (
            self.rings.bundles
            and real_bytes == self.real_bytes
            and reals == (self.legendre.lmax + 1) * (self.legendre.lmax + 2)
            and map_size == self.rings.map_size
            and scratch >= maps * self.phase_bytes
        ):
            raise ValueError("shapes differ")

    def synthesise(
        self,
        const real[:, ::1] alm,
        const double[:, ::1] windows,
        unsigned char[::1] scratch,
        real[:, ::1] pixels,
        int threads,
    ):
        """Fill the maps. `alm` has real and imaginary parts in turn.

        It and the windows have a row for each map, or one for all.
        """
        cdef size_t maps = pixels.shape[0]
        self.check(sizeof(real), alm.shape[1], pixels.shape[1], maps, scratch.shape[0])
        if not (
            alm.shape[0] in (1, pixels.shape[0])
            and windows.shape[0] in (1, pixels.shape[0])
            and <size_t>windows.shape[1] > self.legendre.lmax
        ):
            raise ValueError("shapes differ")

        cdef size_t alm_stride = alm.shape[1] // 2 if alm.shape[0] > 1 else 0
        cdef size_t window_stride = windows.shape[1] if windows.shape[0] > 1 else 0
        cdef legendre_windows factors = legendre_windows(&windows[0, 0], window_stride)
        cdef int failed
        with nogil:
            failed = self.legendre_code.to_phases(
                &self.legendre, maps, &alm[0, 0], alm_stride, factors, &scratch[0], threads
            ) or self.ring_code.to_pixels(&self.rings, maps, &scratch[0], &pixels[0, 0], threads)
        if failed:
            raise MemoryError

    def adjoint(
        self, const real[:, ::1] pixels, unsigned char[::1] scratch, real[:, ::1] alm, int threads
    ):
        """Fill the coefficients, as real and imaginary parts in turn."""
        cdef size_t maps = pixels.shape[0]
        self.check(sizeof(real), alm.shape[1], pixels.shape[1], maps, scratch.shape[0])
        if alm.shape[0] != pixels.shape[0]:
            raise ValueError("shapes differ")

        cdef int failed
        with nogil:
            failed = self.ring_code.from_pixels(
                &self.rings, maps, &pixels[0, 0], &scratch[0], threads
            ) or self.legendre_code.from_phases(
                &self.legendre, maps, &scratch[0], &alm[0, 0], threads
            )
        if failed:
            raise MemoryError
