/* Matrices whose entries depend on the angle between two points: covariances and templates.
 * `pixels` holds n unit vectors as three rows: all x, all y, all z. */
#ifndef PYCORE_RADIAL_H
#define PYCORE_RADIAL_H

#include "radial_table.h"

/* Fills the lower triangle of the row-major n x n `matrix` with
 *     signal(i, j) + noise_scale[i] noise_scale[j] noise(i, j) + (i == j) diagonal[i].
 * The middle term is left out if noise.cubics is NULL. */
void radial_covariance(radial_table signal, radial_table noise, const double *restrict noise_scale,
                       const double *restrict diagonal, const double *restrict pixels, size_t n,
                       double *restrict matrix, int threads);

/* Row i of `templates` (count x n) becomes the profile about row i of `centres` (count x 3). */
void radial_templates(radial_table profile, const double *restrict centres, size_t count,
                      const double *restrict pixels, size_t n, double *restrict templates,
                      int threads);

#endif
