/* Sums over the pixels of whole maps in RING order. Each has one order, in any block of maps. */
#ifndef PYCORE_PIXEL_SUMS_H
#define PYCORE_PIXEL_SUMS_H

#include <stddef.h>

#include "variants.h"

typedef struct {
    /* Fills map_count x vector_count with dot products. Maps and vectors have `length` pixels. */
    void (*products)(const void *maps, size_t map_count, const void *vectors, size_t vector_count,
                     size_t length, double *products);
    /* The sum over all pixels of each one times the one opposite. */
    double (*antipodal)(const void *map, size_t nside);
} pixel_sums;

DECLARE_VARIANTS(pixel_sums, pixel_sums)

#endif
