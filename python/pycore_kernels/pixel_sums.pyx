# cython: language_level=3, wraparound=False
"""Sums over the pixels of whole maps; see pixel_sums.h."""

from cython cimport floating


cdef extern from "pixel_sums.h" nogil:
    ctypedef struct pixel_sums:
        void (*products)(
            const void *maps, size_t map_count, const void *vectors, size_t vector_count,
            size_t length, double *products,
        ) noexcept nogil
        double (*antipodal)(const void *map, size_t nside) noexcept nogil

    int highest_vector_level()
    const pixel_sums *pick_pixel_sums(int level, int is_single)

HIGHEST_LEVEL = highest_vector_level()


def sum_over_pixels(
    const floating[:, ::1] maps,
    const floating[:, ::1] vectors,
    size_t nside,
    double[:, ::1] products,
    double[::1] antipodal,
    int level,
):
    """Fill [map, vector] with the dot products, and [map] with the sum of T(n) T(−n)."""
    cdef const pixel_sums *build
    cdef size_t count = maps.shape[0]
    cdef size_t width = vectors.shape[0]
    cdef size_t length = maps.shape[1]
    cdef size_t index
    if not nside or length != 12 * nside * nside or vectors.shape[1] != maps.shape[1]:
        raise ValueError("the maps or vectors have the wrong size")
    if products.shape[0] != maps.shape[0] or products.shape[1] != vectors.shape[0]:
        raise ValueError("the products have the wrong size")
    if antipodal.shape[0] != maps.shape[0]:
        raise ValueError("the antipodal sums have the wrong size")
    if level > highest_vector_level():
        raise ValueError("this processor lacks that instruction set")

    build = pick_pixel_sums(level, floating is float)
    with nogil:
        if count and width:
            build.products(&maps[0, 0], count, &vectors[0, 0], width, length, &products[0, 0])
        for index in range(count):
            antipodal[index] = build.antipodal(&maps[index, 0], nside)
