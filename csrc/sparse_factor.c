#include "sparse_factor.h"

#include <string.h>

/* Rows are factorised LANES at a time, one in each vector lane: the matrices are too small to
 * vectorise within. */
enum { LANES = 8 };
typedef double lane_matrix[SPARSE_MAX_WIDTH * (SPARSE_MAX_WIDTH + 1) / 2][LANES];

enum { BATCHES_PER_CHUNK = 64 };
/* Fewer pixels than this do not repay starting threads. */
enum { THREADED_FROM = 4096 };

/* The place of (i, j) in a lower triangle. */
INLINE size_t packed(size_t i, size_t j)
{
    return i * (i + 1) / 2 + j;
}

/* One lane of `matrix` becomes the covariance of one row's pixels. */
INLINE void gather_covariance(radial_table signal, const double *restrict variance,
                              const double *restrict pixels, const int32_t *restrict columns,
                              size_t width, size_t lane, lane_matrix matrix)
{
    double x[SPARSE_MAX_WIDTH];
    double y[SPARSE_MAX_WIDTH];
    double z[SPARSE_MAX_WIDTH];
    double present[SPARSE_MAX_WIDTH];
    double values[SPARSE_MAX_WIDTH];
    for (size_t i = 0; i < width; i++) {
        const double *pixel = pixels + 3 * (size_t)columns[i];
        x[i] = pixel[0];
        y[i] = pixel[1];
        z[i] = pixel[2];
        present[i] = i == width - 1 || columns[i] != columns[width - 1];
    }
    for (size_t i = 0; i < width; i++) {
        radial_lookup(signal, pixels + 3 * (size_t)columns[i], x, y, z, i + 1, values);
        for (size_t j = 0; j < i; j++)
            matrix[packed(i, j)][lane] = present[i] * present[j] * values[j];
        matrix[packed(i, i)][lane] = values[i] + variance[columns[i]];
    }
}

/* In place; the diagonal is left as its reciprocal. */
INLINE void cholesky(size_t width, lane_matrix matrix)
{
    for (size_t j = 0; j < width; j++) {
        double *pivot = matrix[packed(j, j)];
        for (size_t i = j; i < width; i++) {
            double *entry = matrix[packed(i, j)];
            double sum[LANES];
            memcpy(sum, entry, sizeof sum);
            for (size_t k = 0; k < j; k++) {
                const double *left = matrix[packed(i, k)];
                const double *right = matrix[packed(j, k)];
#pragma omp simd
                for (size_t lane = 0; lane < LANES; lane++)
                    sum[lane] -= left[lane] * right[lane];
            }

            if (i == j)
                for (size_t lane = 0; lane < LANES; lane++)
                    entry[lane] = 1.0 / sqrt(sum[lane]);
            else
                for (size_t lane = 0; lane < LANES; lane++)
                    entry[lane] = sum[lane] * pivot[lane];
        }
    }
}

VECTORISED static size_t build_rows(radial_table signal, const double *restrict variance,
                                    const double *restrict pixels, const int32_t *restrict columns,
                                    size_t count, size_t width, float *restrict weights)
{
    lane_matrix matrix;
    for (size_t lane = 0; lane < LANES; lane++)
        gather_covariance(signal, variance, pixels, columns + (lane < count ? lane : 0) * width,
                          width, lane, matrix);
    cholesky(width, matrix);

    /* The last row of the factor's inverse, by back substitution. */
    double row[SPARSE_MAX_WIDTH][LANES] = {{0}};
    for (size_t lane = 0; lane < LANES; lane++)
        row[width - 1][lane] = 1.0;
    for (size_t i = width; i-- > 0;) {
        for (size_t lane = 0; lane < LANES; lane++)
            row[i][lane] *= matrix[packed(i, i)][lane];
        for (size_t j = 0; j < i; j++)
#pragma omp simd
            for (size_t lane = 0; lane < LANES; lane++)
                row[j][lane] -= matrix[packed(i, j)][lane] * row[i][lane];
    }

    size_t failures = 0;
    for (size_t lane = 0; lane < count; lane++) {
        failures += !isfinite(row[width - 1][lane]);
        for (size_t i = 0; i < width; i++)
            weights[lane * width + i] = (float)row[i][lane];
    }
    return failures;
}

size_t sparse_factor_build(radial_table signal, const double *restrict variance,
                           const double *restrict pixels, const int32_t *restrict columns,
                           size_t rows, size_t width, float *restrict weights, int threads)
{
    size_t failures = 0;
#pragma omp parallel for schedule(dynamic, BATCHES_PER_CHUNK) reduction(+ : failures)              \
    num_threads(threads)
    for (size_t row = 0; row < rows; row += LANES)
        failures +=
            build_rows(signal, variance, pixels, columns + row * width,
                       rows - row < LANES ? rows - row : LANES, width, weights + row * width);
    return failures;
}

VECTORISED static void apply_rows(const int32_t *restrict columns, const float *restrict weights,
                                  size_t count, size_t width, const double *restrict input,
                                  double *restrict sum)
{
    for (size_t row = 0; row < count; row++, columns += width, weights += width) {
        double whitened = 0.0;
#pragma omp simd reduction(+ : whitened)
        for (size_t j = 0; j < width; j++)
            whitened += weights[j] * input[columns[j]];
        for (size_t j = 0; j < width; j++)
            sum[columns[j]] += weights[j] * whitened;
    }
}

void sparse_factor_apply(const int32_t *restrict columns, const float *restrict weights, size_t n,
                         size_t width, const double *restrict input, double *restrict scratch,
                         size_t parts, double *restrict result, int threads)
{
#pragma omp parallel num_threads(threads) if (n > THREADED_FROM)
    {
#pragma omp for
        for (size_t part = 0; part < parts; part++) {
            const size_t start = n * part / parts;
            const size_t end = n * (part + 1) / parts;
            memset(scratch + part * n, 0, n * sizeof *scratch);
            apply_rows(columns + start * width, weights + start * width, end - start, width, input,
                       scratch + part * n);
        }
#pragma omp for
        for (size_t i = 0; i < n; i++) {
            double sum = 0.0;
            for (size_t part = 0; part < parts; part++)
                sum += scratch[part * n + i];
            result[i] = sum;
        }
    }
}
