# cython: language_level=3, wraparound=False
"""The variance of maps in many discs; see disc_variance.h."""

from cython cimport floating
from libc.stdint cimport uint16_t, uint32_t

import numpy as np


cdef extern from "disc_variance.h" nogil:
    enum: FITTED_MODES
    enum: RUNS_IN_SLICE
    ctypedef struct disc_table:
        size_t band_count
        const size_t *band_pixels
        const size_t *band_slices
        const uint32_t *owners
        const uint16_t *runs
        size_t disc_count
        const double *counts

    ctypedef struct mode_fit:
        const void *modes
        const double *inverse

    ctypedef struct disc_variance:
        int (*measure)(
            const disc_table *table, const mode_fit *fit, const void *maps, size_t count,
            void *variances, int threads,
        ) noexcept nogil

    int highest_vector_level()
    const disc_variance *pick_disc_variance(int level, int is_single)

RUNS = RUNS_IN_SLICE
HIGHEST_LEVEL = highest_vector_level()


cdef class Table:
    """Discs as runs of pixels. They are checked once, and must not be changed afterwards."""

    cdef disc_table table
    cdef tuple arrays

    def __init__(
        self,
        const size_t[::1] band_pixels,
        const size_t[::1] band_slices,
        const uint32_t[::1] owners,
        const uint16_t[:, :, ::1] runs,
        const double[::1] counts,
    ):
        cdef Py_ssize_t bands = band_pixels.shape[0] - 1
        if bands < 1 or band_slices.shape[0] != bands + 1:
            raise ValueError("the bands have the wrong size")
        if np.shape(runs) != (owners.shape[0], RUNS_IN_SLICE, 2):
            raise ValueError("the runs have the wrong size")
        if band_slices[bands] != <size_t> owners.shape[0] or np.max(owners) >= counts.shape[0]:
            raise ValueError("the slices do not match the bands and the discs")
        for band in range(bands):
            first, end = band_slices[band], band_slices[band + 1]
            if first > end or band_pixels[band] > band_pixels[band + 1]:
                raise ValueError("the bands are out of order")
            if np.max(runs[first:end], initial=0) > band_pixels[band + 1] - band_pixels[band]:
                raise ValueError("a run leaves its band")

        self.arrays = (band_pixels, band_slices, owners, runs, counts)
        self.table = disc_table(
            bands, &band_pixels[0], &band_slices[0], &owners[0], &runs[0, 0, 0], counts.shape[0],
            &counts[0],
        )

    def measure(
        self,
        const floating[:, ::1] modes,
        const double[:, ::1] inverse,
        const floating[:, ::1] maps,
        floating[:, ::1] variances,
        int level,
        int threads,
    ):
        """Fill [sky, disc] with the variances, by the instruction set of this level."""
        cdef size_t count = maps.shape[0]
        cdef mode_fit fit
        cdef const disc_variance *build
        cdef int status
        if self.arrays is None:
            raise ValueError("the table is empty")
        pixels = self.table.band_pixels[self.table.band_count]
        if (modes.shape[0], modes.shape[1], maps.shape[1]) != (FITTED_MODES, pixels, pixels):
            raise ValueError("the modes or the maps have the wrong size")
        if inverse.shape[0] != FITTED_MODES or inverse.shape[1] != FITTED_MODES:
            raise ValueError("the inverse has the wrong size")
        if (variances.shape[0], variances.shape[1]) != (count, self.table.disc_count):
            raise ValueError("the variances have the wrong size")
        if level > highest_vector_level():
            raise ValueError("this processor lacks that instruction set")

        if count:
            fit = mode_fit(&modes[0, 0], &inverse[0, 0])
            build = pick_disc_variance(level, floating is float)
            with nogil:
                status = build.measure(
                    &self.table, &fit, &maps[0, 0], count, &variances[0, 0], threads
                )
            if status:
                raise MemoryError
