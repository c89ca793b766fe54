/* A sparse inverse Cholesky factor W of a pixel covariance, W^T W ~ C^-1 (Vecchia 1988).
 *
 * Row i whitens one pixel given a few others. `columns` (rows x width) lists those others, then the
 * pixel itself last. A row with fewer others repeats its own pixel in their place, and gets zero
 * weights there.
 */
#ifndef PYCORE_SPARSE_FACTOR_H
#define PYCORE_SPARSE_FACTOR_H

#include <stdint.h>

#include "radial_table.h"

enum { SPARSE_MAX_WIDTH = 64 };

/* Fills `weights` (rows x width) for C = signal + diag(variance). `pixels` is n x 3.
 * Returns the number of rows whose covariance was not positive definite. */
size_t sparse_factor_build(radial_table signal, const double *restrict variance,
                           const double *restrict pixels, const int32_t *restrict columns,
                           size_t rows, size_t width, float *restrict weights, int threads);

/* result = W^T W input, both of length n. The rows are cut into `parts` runs that each sum into
 * their own n entries of `scratch`, so the result does not depend on the number of threads. */
void sparse_factor_apply(const int32_t *restrict columns, const float *restrict weights, size_t n,
                         size_t width, const double *restrict input, double *restrict scratch,
                         size_t parts, double *restrict result, int threads);

#endif
