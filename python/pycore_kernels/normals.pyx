# cython: language_level=3, wraparound=False
"""Gaussian numbers from a counter-based generator; see normals.h."""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "normals.h" nogil:
    ctypedef struct normal_rows:
        uint32_t key[2]
        uint32_t part
        uint64_t first_row
        size_t rows
        size_t length
        const float *scales

    ctypedef struct normal_kernels:
        void (*draw)(const normal_rows *wanted, int adds, float *values, int threads) noexcept nogil
        void (*philox)(const uint32_t *key, uint32_t *words) noexcept nogil
        void (*box_muller)(uint32_t radius_word, uint32_t angle_word, float *pair) noexcept nogil

    int highest_vector_level()
    const normal_kernels *pick_normals(int level)

HIGHEST_LEVEL = highest_vector_level()


cdef const normal_kernels *_build(int level) except NULL:
    if level > highest_vector_level():
        raise ValueError("this processor lacks that instruction set")
    return pick_normals(level)


def draw(
    key,
    uint32_t part,
    uint64_t first_row,
    const float[::1] scales,
    float[:, ::1] values,
    bint adds,
    int level,
    int threads,
):
    """Fill [row, place] with Gaussian numbers of these standard deviations, or add them to it."""
    cdef const normal_kernels *build = _build(level)
    cdef normal_rows wanted
    if values.shape[1] != scales.shape[0]:
        raise ValueError("the scales have the wrong size")
    if not values.shape[0] or not values.shape[1]:
        return

    wanted.key = key
    wanted.part = part
    wanted.first_row = first_row
    wanted.rows = values.shape[0]
    wanted.length = values.shape[1]
    wanted.scales = &scales[0]
    with nogil:
        build.draw(&wanted, adds, &values[0, 0], threads)


def philox(key, counter, int level):
    """The four words of Philox4x32-10, from a key of two and a counter of four."""
    cdef uint32_t[2] key_words = key
    cdef uint32_t[4] words = counter
    _build(level).philox(key_words, words)
    return words


def box_muller(uint32_t radius_word, uint32_t angle_word, int level):
    """The two Gaussian numbers that these words give."""
    cdef float[2] pair
    _build(level).box_muller(radius_word, angle_word, pair)
    return pair[0], pair[1]
