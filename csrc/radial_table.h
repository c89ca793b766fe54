/* A function of the angle between two unit vectors, as a table of cubics.
 *
 * The abscissa is the chord to the nearer of the pole and the antipode, which needs a square root
 * and no arccosine, and resolves both ends alike. The first `intervals` rows run from the pole to
 * the equator, and the next `intervals` from the antipode to the equator. A row holds the
 * coefficients of 1, u, u^2 and u^3, with u from 0 to 1.
 */
#ifndef PYCORE_RADIAL_TABLE_H
#define PYCORE_RADIAL_TABLE_H

#include <math.h>
#include <stddef.h>

#include "simd.h"

typedef struct {
    const double *cubics;
    int intervals;
} radial_table;

/* So many look-ups at a time stay in the fastest cache. */
enum { RADIAL_CHUNK = 256 };

/* values[j] = table(angle between `centre` and (x, y, z)[j]) for j < count <= RADIAL_CHUNK. */
INLINE void radial_lookup(radial_table table, const double centre[3], const double *restrict x,
                          const double *restrict y, const double *restrict z, size_t count,
                          double *restrict values)
{
    int rows[RADIAL_CHUNK];
    const double cx = centre[0];
    const double cy = centre[1];
    const double cz = centre[2];
    const double intervals = table.intervals;
#pragma omp simd
    for (size_t j = 0; j < count; j++) {
        const double cosine = cx * x[j] + cy * y[j] + cz * z[j];
        const double scaled = intervals * sqrt(fabs(1.0 - fabs(cosine)));
        /* Written so that a NaN, too, lands inside the table. */
        const double inside = scaled < intervals - 0.5 ? scaled : intervals - 0.5;
        const double position = inside + (cosine < 0.0 ? intervals : 0.0);
        rows[j] = (int)position;
        values[j] = scaled - inside + (position - rows[j]);
    }

    for (size_t j = 0; j < count; j++) {
        const double *cubic = table.cubics + 4 * (size_t)rows[j];
        const double u = values[j];
        values[j] = cubic[0] + u * (cubic[1] + u * (cubic[2] + u * cubic[3]));
    }
}

#endif
