#include "modulation_rows.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "simd.h"

enum { TABLES = 5 };
/* Orders are repacked so many at a time, which keeps their cache lines at hand. */
enum { PACKED_ORDERS = 8 };

/* From a row's real parts to its imaginary ones. It leaves room for what the row above reads, and
 * for the next part's m = -1. */
INLINE size_t half_row(int l)
{
    return (size_t)whole_lanes(l + 2) + ROW_LANES;
}

row_layout *rows_new(int top)
{
    const size_t table = 2 * half_row(top + 1);
    row_layout *rows = malloc(sizeof *rows);
    size_t *start = malloc((top + 3) * sizeof *start);
    double *tables = calloc(TABLES * table, sizeof *tables);
    if (!rows || !start || !tables) {
        free(rows);
        free(start);
        free(tables);
        return NULL;
    }

    *rows = (row_layout){
        .top = top,
        .start = start,
        .root = tables,
        .pair = tables + table,
        .falling_root = tables + 2 * table + table / 2,
        .falling_pair = tables + 3 * table + table / 2,
        .multiplicity = tables + 4 * table,
    };
    start[0] = ROW_LANES;
    for (int l = 0; l <= top + 1; l++)
        start[l + 1] = start[l] + 2 * half_row(l);
    for (size_t k = 1; k < table; k++) {
        rows->root[k] = sqrt((double)k);
        rows->pair[k] = sqrt((double)(k * (k - 1)));
        rows->multiplicity[k] = 2.0;
    }
    rows->multiplicity[0] = 1.0;
    for (int k = 1; k <= top + 2; k++) {
        rows->falling_root[-k] = rows->root[k];
        rows->falling_pair[-k] = rows->pair[k];
    }
    return rows;
}

double *rows_new_plane(const row_layout *rows)
{
    const size_t bytes = rows->start[rows->top + 2] * sizeof(double);
    double *plane = aligned_alloc(ROW_LANES * sizeof(double), bytes);
    return plane ? memset(plane, 0, bytes) : NULL;
}

void rows_free(row_layout *rows)
{
    if (rows) {
        free(rows->start);
        free(rows->root);
    }
    free(rows);
}

/* The field is real, so m = -1 follows from m = 1. */
INLINE void mirror(double *re, double *im)
{
    re[-1] = -re[1];
    im[-1] = im[1];
}

/* Where a coefficient's real part is, in healpy's order. */
INLINE size_t packed(int top, int l, int m)
{
    return (size_t)m * (2 * top + 1 - m) + 2 * l;
}

void rows_unpack(const row_layout *rows, const double *factor, const double *field, double *plane)
{
    const int top = rows->top;
    for (int first = 0; first <= top; first += PACKED_ORDERS)
        for (int l = first < 2 ? 2 : first; l <= top; l++) {
            double *re = plane + rows->start[l];
            double *im = re + half_row(l);
            const double scale = factor[l];
            const int end = first + PACKED_ORDERS <= l ? first + PACKED_ORDERS : l + 1;
            for (int m = first; m < end; m++) {
                re[m] = scale * field[packed(top, l, m)];
                im[m] = scale * field[packed(top, l, m) + 1];
            }
            if (first == 0) {
                im[0] = 0.0;
                mirror(re, im);
            }
        }
}

void rows_subtract(const row_layout *rows, const double *plane, const double *other, double *result)
{
    const size_t size = rows->start[rows->top + 2];
    for (size_t i = 0; i < size; i++)
        result[i] = plane[i] - other[i];
}

void rows_pack(const row_layout *rows, const double *plane, double *field)
{
    const int top = rows->top;
    for (int first = 0; first <= top; first += PACKED_ORDERS)
        for (int l = first; l <= top; l++) {
            const double *re = plane + rows->start[l];
            const double *im = re + half_row(l);
            const int end = first + PACKED_ORDERS <= l ? first + PACKED_ORDERS : l + 1;
            for (int m = first; m < end; m++) {
                field[packed(top, l, m)] = re[m];
                field[packed(top, l, m) + 1] = im[m];
            }
        }
}

/* All that row l of n times a field is made of. The pointers are to be indexed by m. */
typedef struct {
    const double *below[2]; /* row l - 1: its real and its imaginary parts */
    const double *above[2];
    const double *root;
    const double *pair;
    const double *falling_root;
    const double *falling_pair;
    double lower; /* the factor of the row below */
    double upper;
} stencil;

INLINE stencil stencil_of(const row_layout *rows, int l, const double *plane, double from_below,
                          double from_above)
{
    const double *below = plane + rows->start[l - 1];
    const double *above = plane + rows->start[l + 1];
    return (stencil){
        .below = {below, below + half_row(l - 1)},
        .above = {above, above + half_row(l + 1)},
        .root = rows->root + l,
        .pair = rows->pair + l,
        .falling_root = rows->falling_root - l,
        .falling_pair = rows->falling_pair - l,
        .lower = from_below / sqrt(4.0 * l * l - 1),
        .upper = from_above / sqrt(4.0 * (l + 1) * (l + 1) - 1),
    };
}

/* The coefficients (l, m) of n_x, n_y and n_z times a field, from its real or its imaginary parts.
 * `across` lacks a factor i. */
#define NEIGHBOURS(name, s, part, m)                                                     \
    const double name##_raised = s.upper * s.falling_pair[m - 2] * s.above[part][m - 1] - \
                                 s.lower * s.pair[m] * s.below[part][m - 1];              \
    const double name##_lowered = s.lower * s.falling_pair[m] * s.below[part][m + 1] -    \
                                  s.upper * s.pair[m + 2] * s.above[part][m + 1];         \
    const double name##_x = (name##_lowered + name##_raised) / 2;                         \
    const double name##_across = (name##_lowered - name##_raised) / 2;                    \
    const double name##_z = s.lower * s.root[m] * s.falling_root[m] * s.below[part][m] +  \
                            s.upper * s.root[m + 1] * s.falling_root[m - 1] * s.above[part][m]

VECTORISED static double power(const row_layout *rows, int l, const double *plane)
{
    const double *re = plane + rows->start[l];
    const double *im = re + half_row(l);
    const int length = whole_lanes(l + 1);
    double square = 0.0;
#pragma omp simd reduction(+ : square)
    for (int m = 0; m < length; m++)
        square += re[m] * re[m] + im[m] * im[m];
    return 2 * square - re[0] * re[0];
}

VECTORISED static void scale(const row_layout *rows, int l, double factor, const double *plane,
                             double *result)
{
    const double *from = plane + rows->start[l];
    double *to = result + rows->start[l];
    const size_t half = half_row(l);
    const int length = whole_lanes(l + 1);
#pragma omp simd
    for (int m = 0; m < length; m++) {
        to[m] = factor * from[m];
        to[half + m] = factor * from[half + m];
    }
    mirror(to, to + half);
}

VECTORISED static void multiply(const row_layout *rows, int l, const row_coupling *coupling,
                                double factor, const double *plane, double *result)
{
    const stencil s = stencil_of(rows, l, plane, coupling->from_below, coupling->from_above);
    const double vx = coupling->v[0];
    const double vy = coupling->v[1];
    const double vz = coupling->v[2];
    const double *from = plane + rows->start[l];
    double *to = result + rows->start[l];
    const size_t half = half_row(l);
    const int length = whole_lanes(l + 1);
#pragma omp simd
    for (int m = 0; m < length; m++) {
        NEIGHBOURS(re, s, 0, m);
        NEIGHBOURS(im, s, 1, m);
        to[m] = factor * (from[m] + vx * re_x - vy * im_across + vz * re_z);
        to[half + m] = factor * (from[half + m] + vx * im_x + vy * re_across + vz * im_z);
    }
    to[half] = 0.0;
    mirror(to, to + half);
}

VECTORISED static double relax(const row_layout *rows, int l, const row_coupling *coupling,
                               double omega, double factor, const double *source, double *solution)
{
    const stencil s = stencil_of(rows, l, solution, coupling->from_below, coupling->from_above);
    const double vx = coupling->v[0];
    const double vy = coupling->v[1];
    const double vz = coupling->v[2];
    const double *multiplicity = rows->multiplicity;
    const double *from = source + rows->start[l];
    double *to = solution + rows->start[l];
    const size_t half = half_row(l);
    const int length = whole_lanes(l + 1);
    double square = 0.0;
#pragma omp simd reduction(+ : square)
    for (int m = 0; m < length; m++) {
        NEIGHBOURS(re, s, 0, m);
        NEIGHBOURS(im, s, 1, m);
        const double real = factor * from[m] - to[m] - vx * re_x + vy * im_across - vz * re_z;
        const double imaginary =
            factor * from[half + m] - to[half + m] - vx * im_x - vy * re_across - vz * im_z;
        to[m] += omega * real;
        to[half + m] += omega * imaginary;
        square += multiplicity[m] * (real * real + imaginary * imaginary);
    }
    mirror(to, to + half);
    return square;
}

/* Each lane keeps its own sums, since clang cannot vectorise this loop as a reduction. */
VECTORISED static void contract(const row_layout *rows, int l, const double *plane,
                                const double *other, double sums[3][ROW_LANES])
{
    const stencil s = stencil_of(rows, l, other, 1.0, 1.0);
    const double *multiplicity = rows->multiplicity;
    const double *from = plane + rows->start[l];
    const size_t half = half_row(l);
    const int length = whole_lanes(l + 1);
    for (int first = 0; first < length; first += ROW_LANES) {
#pragma omp simd
        for (int lane = 0; lane < ROW_LANES; lane++) {
            const ptrdiff_t m = (ptrdiff_t)first + lane;
            NEIGHBOURS(re, s, 0, m);
            NEIGHBOURS(im, s, 1, m);
            const double real = multiplicity[m] * from[m];
            const double imaginary = multiplicity[m] * from[half + m];
            sums[0][lane] += real * re_x + imaginary * im_x;
            sums[1][lane] += imaginary * re_across - real * im_across;
            sums[2][lane] += real * re_z + imaginary * im_z;
        }
    }
}

double row_power(const row_layout *rows, int l, const double *plane)
{
    return power(rows, l, plane);
}

double row_scale(const row_layout *rows, int l, double factor, const double *plane, double *result)
{
    scale(rows, l, factor, plane, result);
    return power(rows, l, result);
}

void row_multiply(const row_layout *rows, int l, row_coupling coupling, double factor,
                  const double *plane, double *result)
{
    multiply(rows, l, &coupling, factor, plane, result);
}

double row_relax(const row_layout *rows, int l, row_coupling coupling, double omega, double factor,
                 const double *source, double *solution)
{
    return relax(rows, l, &coupling, omega, factor, source, solution);
}

void row_products(const row_layout *rows, int l, const double *plane, const double *other,
                  double products[3])
{
    double sums[3][ROW_LANES] = {{0}};
    contract(rows, l, plane, other, sums);
    for (int i = 0; i < 3; i++) {
        products[i] = 0.0;
        for (int lane = 0; lane < ROW_LANES; lane++)
            products[i] += sums[i][lane];
    }
}
