#include "radial.h"

/* Long runs of rows keep two threads from faulting in the same huge page. */
enum { ROWS_PER_RUN = 128 };
/* Fewer templates than this do not repay starting threads. */
enum { THREADED_FROM = 8 };

INLINE size_t chunk_length(size_t start, size_t end)
{
    return end - start < RADIAL_CHUNK ? end - start : RADIAL_CHUNK;
}

VECTORISED static void fill_row(radial_table table, const double centre[3],
                                const double *restrict pixels, size_t n, size_t length,
                                double *restrict row)
{
    for (size_t j = 0; j < length; j += RADIAL_CHUNK)
        radial_lookup(table, centre, pixels + j, pixels + n + j, pixels + 2 * n + j,
                      chunk_length(j, length), row + j);
}

VECTORISED static void add_scaled_row(radial_table table, const double centre[3],
                                      const double *restrict pixels, size_t n,
                                      const double *restrict scale, size_t i, double *restrict row)
{
    double values[RADIAL_CHUNK];
    for (size_t j = 0; j <= i; j += RADIAL_CHUNK) {
        const size_t count = chunk_length(j, i + 1);
        radial_lookup(table, centre, pixels + j, pixels + n + j, pixels + 2 * n + j, count, values);
#pragma omp simd
        for (size_t k = 0; k < count; k++)
            row[j + k] += scale[i] * scale[j + k] * values[k];
    }
}

void radial_covariance(radial_table signal, radial_table noise, const double *restrict noise_scale,
                       const double *restrict diagonal, const double *restrict pixels, size_t n,
                       double *restrict matrix, int threads)
{
#pragma omp parallel for schedule(dynamic, ROWS_PER_RUN) num_threads(threads)
    for (size_t from_end = 0; from_end < n; from_end++) {
        const size_t i = n - 1 - from_end;
        const double centre[3] = {pixels[i], pixels[n + i], pixels[2 * n + i]};
        double *row = matrix + i * n;
        fill_row(signal, centre, pixels, n, i + 1, row);
        if (noise.cubics)
            add_scaled_row(noise, centre, pixels, n, noise_scale, i, row);
        row[i] += diagonal[i];
    }
}

void radial_templates(radial_table profile, const double *restrict centres, size_t count,
                      const double *restrict pixels, size_t n, double *restrict templates,
                      int threads)
{
#pragma omp parallel for num_threads(threads) if (count > THREADED_FROM)
    for (size_t i = 0; i < count; i++)
        fill_row(profile, centres + 3 * i, pixels, n, n, templates + i * n);
}
