/* The variance of maps in many discs, once each map has lost its monopole and dipole.
 *
 * A disc is a few dozen runs of RING pixels, and a run's sum is the difference of two running sums.
 * These start afresh in each band of rings, which keeps them in the cache and their rounding small.
 * Each sky has a lane of the vectors to itself, so its numbers are the same in any block. */
#ifndef PYCORE_DISC_VARIANCE_H
#define PYCORE_DISC_VARIANCE_H

#include <stddef.h>
#include <stdint.h>

#include "variants.h"

enum { FITTED_MODES = 4, RUNS_IN_SLICE = 8 };

/* A slice is a part of one disc within one band. */
typedef struct {
    size_t band_count;
    const size_t *band_pixels; /* where each band's pixels start, and where the last one's end */
    const size_t *band_slices; /* likewise for its slices */
    const uint32_t *owners;    /* the disc of each slice */
    const uint16_t *runs;      /* slices x RUNS_IN_SLICE x 2: start and end, within the band */
    size_t disc_count;
    const double *counts; /* of kept pixels in each disc */
} disc_table;

typedef struct {
    const void *modes;     /* FITTED_MODES x pixels: 1, x, y and z, and zero where masked */
    const double *inverse; /* of the matrix of their products */
} mode_fit;

typedef struct {
    /* `maps` is count x pixels, and `variances` count x discs. Returns 0, or 1 if out of memory. */
    int (*measure)(const disc_table *table, const mode_fit *fit, const void *maps, size_t count,
                   void *variances, int threads);
} disc_variance;

DECLARE_VARIANTS(disc_variance, disc_variance)

#endif
