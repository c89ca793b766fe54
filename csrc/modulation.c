#include "modulation.h"

#include <math.h>
#include <string.h>

#include "modulation_determinant.h"
#include "simd.h"

/* A plane holds a field as rows of m = -1 ... top + 1.
 * Each row has the real parts for l = 0 ... top + 1 and then the imaginary ones, with zeros where
 * there is no coefficient, so that the stencil needs no special cases. */
enum { FIELD, UNMODULATED, ADJOINT, RESIDUAL, DIRECTION, SHAPED, IMAGE, PLANES };
/* A lower band limit than this does not repay starting threads. */
enum { THREADED_FROM = 160 };
/* Each row keeps up to so many sums: the three of the gradient by v, and that by the index. */
enum { SUMS = 4 };
/* The tables that follow the planes in memory, from `root` to `row_sums`. */
enum { TABLES = 6 };
/* Conjugate gradients end at one of these. */
enum { MAX_ITERATIONS = 200 };
static const double RELATIVE_RESIDUAL_SQUARED = 1e-22;

struct modulation_space {
    int top;     /* lmax + 1 */
    size_t half; /* the length of a row's real parts */
    size_t row;  /* the length of a row */
    double *plane[PLANES];
    double *root; /* sqrt(k) */
    double *pair; /* sqrt(k (k - 1)) */
    double *norm; /* 1 / sqrt(4 k^2 - 1) */
    double *ones;
    double *scratch;
    double (*row_sums)[SUMS]; /* added up in order, whichever thread made them */
    double *memory;
};

modulation_space *modulation_space_new(int lmax)
{
    modulation_space *space = malloc(sizeof *space);
    const size_t top = (size_t)lmax + 1;
    const size_t half = top + 2;
    const size_t plane = (top + 3) * 2 * half;
    const size_t table = 4 * half;
    double *memory = calloc(PLANES * plane + TABLES * table, sizeof *memory);
    if (!space || !memory) {
        free(space);
        free(memory);
        return NULL;
    }

    double *tables = memory + PLANES * plane;
    *space = (modulation_space){
        .top = lmax + 1,
        .half = half,
        .row = 2 * half,
        .memory = memory,
        .root = tables,
        .pair = tables + table,
        .norm = tables + 2 * table,
        .ones = tables + 3 * table,
        .scratch = tables + 4 * table,
        .row_sums = (double (*)[SUMS])(tables + 5 * table),
    };
    for (int i = 0; i < PLANES; i++)
        space->plane[i] = memory + i * plane + space->row;
    for (size_t k = 1; k < table; k++) {
        const double x = (double)k;
        space->root[k] = sqrt(x);
        space->pair[k] = sqrt(x * (x - 1));
        space->norm[k] = 1 / sqrt(4 * x * x - 1);
        space->ones[k] = 1.0;
    }
    return space;
}

void modulation_space_free(modulation_space *space)
{
    if (space)
        free(space->memory);
    free(space);
}

INLINE int first_l(int m)
{
    return m < 2 ? 2 : m;
}

/* Where l = 0 of order m would be, in doubles, in healpy's order. */
INLINE size_t packed_row(const modulation_space *space, int m)
{
    return (size_t)m * (2 * space->top + 1 - m);
}

static void unpack(const modulation_space *space, const double *field, double *plane)
{
    for (int m = 0; m <= space->top; m++) {
        const double *from = field + packed_row(space, m);
        double *re = plane + m * space->row;
        double *im = re + space->half;
        for (int l = first_l(m); l <= space->top; l++) {
            re[l] = from[2 * l];
            im[l] = m ? from[2 * l + 1] : 0.0;
        }
    }
}

static void pack(const modulation_space *space, const double *plane, double *field)
{
    for (int m = 0; m <= space->top; m++) {
        double *to = field + packed_row(space, m);
        const double *re = plane + m * space->row;
        const double *im = re + space->half;
        for (int l = m; l <= space->top; l++) {
            to[2 * l] = re[l];
            to[2 * l + 1] = im[l];
        }
    }
}

/* Row m of `to` becomes factor[l] times that of `from`. Row 1 also fills row -1, which the stencil
 * reads. */
INLINE void scale_row(const modulation_space *space, int m, const double *restrict factor,
                      const double *from, double *to)
{
    const size_t half = space->half;
    const double *source = from + m * space->row;
    double *target = to + m * space->row;
    double *ghost = to - space->row;
#pragma omp simd
    for (int l = first_l(m); l <= space->top; l++) {
        target[l] = factor[l] * source[l];
        target[half + l] = factor[l] * source[half + l];
    }
    if (m == 1)
        for (int l = 2; l <= space->top; l++) {
            ghost[l] = -target[l];
            ghost[half + l] = target[half + l];
        }
}

/* The coefficients (l, m) of n_x, n_y and n_z times a field, from the real or the imaginary parts
 * of its row m. `across` lacks a factor i. */
typedef struct {
    double x;
    double across;
    double z;
} neighbours;

INLINE neighbours stencil(const modulation_space *space, const double *restrict part, int l, int m)
{
    const double *root = space->root;
    const double *pair = space->pair;
    const double *below = part - space->row;
    const double *above = part + space->row;
    const double lower = space->norm[l];
    const double upper = space->norm[l + 1];
    const double raised =
        upper * pair[l + 2 - m] * below[l + 1] - lower * pair[l + m] * below[l - 1];
    const double lowered =
        lower * pair[l - m] * above[l - 1] - upper * pair[l + 2 + m] * above[l + 1];
    const double z = lower * root[l + m] * root[l - m] * part[l - 1] +
                     upper * root[l + 1 + m] * root[l + 1 - m] * part[l + 1];
    return (neighbours){(lowered + raised) / 2, (lowered - raised) / 2, z};
}

/* Row m of result = base + factor[l] ((v . n) SHAPED). Returns its product with SHAPED. */
VECTORISED static double multiply_row(const modulation_space *restrict space, int m,
                                      const double v[3], const double *restrict factor,
                                      const double *base, double *result)
{
    const size_t half = space->half;
    const double *shaped = space->plane[SHAPED] + m * space->row;
    const double vx = v[0];
    const double vy = v[1];
    const double vz = v[2];
    const int top = space->top;
    double product = 0.0;
    base += m * space->row;
    result += m * space->row;
#pragma omp simd reduction(+ : product)
    for (int l = first_l(m); l <= top; l++) {
        const neighbours re = stencil(space, shaped, l, m);
        const neighbours im = stencil(space, shaped + half, l, m);
        const double real = base[l] + factor[l] * (vx * re.x - vy * im.across + vz * re.z);
        const double imaginary =
            base[half + l] + factor[l] * (vx * im.x + vy * re.across + vz * im.z);
        result[l] = real;
        result[half + l] = imaginary;
        product += real * shaped[l] + imaginary * shaped[half + l];
    }
    return product;
}

/* solution += step DIRECTION and RESIDUAL -= step IMAGE. Returns the residual's square, weighted by
 * the shape. */
VECTORISED static double step_row(const modulation_space *restrict space, int m,
                                  const double *restrict shape, double step,
                                  double *restrict solution)
{
    double square = 0.0;
    const int top = space->top;
    for (size_t start = m * space->row; start < (m + 1) * space->row; start += space->half) {
        const double *direction = space->plane[DIRECTION] + start;
        const double *image = space->plane[IMAGE] + start;
        double *residual = space->plane[RESIDUAL] + start;
        double *sum = solution + start;
#pragma omp simd reduction(+ : square)
        for (int l = first_l(m); l <= top; l++) {
            sum[l] += step * direction[l];
            residual[l] -= step * image[l];
            square += shape[l] * residual[l] * residual[l];
        }
    }
    return square;
}

/* DIRECTION = RESIDUAL + keep DIRECTION, and SHAPED = shape DIRECTION. */
VECTORISED static void turn_row(const modulation_space *restrict space, int m,
                                const double *restrict shape, double keep)
{
    const int top = space->top;
    for (size_t start = m * space->row; start < (m + 1) * space->row; start += space->half) {
        double *direction = space->plane[DIRECTION] + start;
        const double *residual = space->plane[RESIDUAL] + start;
#pragma omp simd
        for (int l = first_l(m); l <= top; l++)
            direction[l] = residual[l] + keep * direction[l];
    }
    scale_row(space, m, shape, space->plane[DIRECTION], space->plane[SHAPED]);
}

/* Over all m, negative ones too. */
static double total(const modulation_space *space, int which)
{
    double sum = space->row_sums[0][which];
    for (int m = 1; m <= space->top; m++)
        sum += 2 * space->row_sums[m][which];
    return sum;
}

/* Within a parallel block, it deals the rows out to the threads. */
#define EACH_ROW(m) _Pragma("omp for schedule(static, 16)") for (int m = 0; m <= space->top; m++)

/* solution = (I + M)^-1 RESIDUAL, by conjugate gradients: I + M is symmetric under the product
 * weighted by f. That product is blind to l = lmax + 1, where M has no column, so there the last
 * residual completes the answer. */
static int solve(modulation_space *space, const double v[3], const double *shape, double *solution,
                 int threads)
{
    int converged = 0;
#pragma omp parallel num_threads(threads) if (space->top > THREADED_FROM)
    {
        EACH_ROW(m) {
            memset(solution + m * space->row, 0, space->row * sizeof *solution);
            memset(space->plane[DIRECTION] + m * space->row, 0, space->row * sizeof *solution);
            memset(space->plane[IMAGE] + m * space->row, 0, space->row * sizeof *solution);
            space->row_sums[m][0] = step_row(space, m, shape, 0.0, solution);
        }

        double square = total(space, 0);
        double keep = 0.0;
        const double goal = RELATIVE_RESIDUAL_SQUARED * square;
        for (int iteration = 0; iteration < MAX_ITERATIONS && square > goal; iteration++) {
            EACH_ROW(m)
                turn_row(space, m, shape, keep);
            EACH_ROW(m)
                space->row_sums[m][1] = multiply_row(space, m, v, space->ones,
                                                     space->plane[DIRECTION], space->plane[IMAGE]);
            const double step = square / total(space, 1);
            const double last = square;
            EACH_ROW(m)
                space->row_sums[m][0] = step_row(space, m, shape, step, solution);
            square = total(space, 0);
            keep = square / last;
        }
#pragma omp master
        converged = square <= goal;
    }

    for (size_t at = space->top; at < (space->top + 1) * space->row; at += space->half)
        solution[at] += space->plane[RESIDUAL][at];
    return converged ? 0 : -1;
}

void modulation_apply(modulation_space *space, const double v[3], const double *shape,
                      int transposed, const double *field, double *result, int threads)
{
    double *input = space->plane[RESIDUAL];
    unpack(space, field, input);
#pragma omp parallel num_threads(threads) if (space->top > THREADED_FROM)
    {
        EACH_ROW(m)
            scale_row(space, m, transposed ? space->ones : shape, input, space->plane[SHAPED]);
        EACH_ROW(m)
            multiply_row(space, m, v, transposed ? shape : space->ones, input, space->plane[IMAGE]);
    }
    pack(space, space->plane[IMAGE], result);
}

void modulation_load(modulation_space *space, const double *field)
{
    unpack(space, field, space->plane[FIELD]);
}

VECTORISED static void sum_power(const modulation_space *restrict space, double *restrict power)
{
    const int top = space->top;
    memset(power, 0, (top + 1) * sizeof *power);
    for (int m = 0; m <= top; m++) {
        const double *re = space->plane[UNMODULATED] + m * space->row;
        const double *im = re + space->half;
        const double weight = m ? 2.0 : 1.0;
#pragma omp simd
        for (int l = first_l(m); l <= top; l++)
            power[l] += weight * (re[l] * re[l] + im[l] * im[l]);
    }
}

/* With the adjoint in SHAPED: the products of f s with each component of n times it, and the same
 * for df s and v. */
VECTORISED static void contract_row(modulation_space *restrict space, int m, const double v[3],
                                    const double *restrict shape,
                                    const double *restrict ln_multipole)
{
    const size_t half = space->half;
    const double *adjoint = space->plane[SHAPED] + m * space->row;
    const double *s = space->plane[UNMODULATED] + m * space->row;
    const double vx = v[0];
    const double vy = v[1];
    const double vz = v[2];
    const int top = space->top;
    double x = 0.0;
    double y = 0.0;
    double z = 0.0;
    double index = 0.0;
#pragma omp simd reduction(+ : x, y, z, index)
    for (int l = first_l(m); l <= top; l++) {
        const neighbours re = stencil(space, adjoint, l, m);
        const neighbours im = stencil(space, adjoint + half, l, m);
        const double real = shape[l] * s[l];
        const double imaginary = shape[l] * s[half + l];
        const double dx = real * re.x + imaginary * im.x;
        const double dy = imaginary * re.across - real * im.across;
        const double dz = real * re.z + imaginary * im.z;
        x += dx;
        y += dy;
        z += dz;
        index += ln_multipole[l] * (vx * dx + vy * dy + vz * dz);
    }
    double *sums = space->row_sums[m];
    sums[0] = x;
    sums[1] = y;
    sums[2] = z;
    sums[3] = index;
}

/* ADJOINT = (I + M)^-T C^-1 s. With g = C^-1 s it is g - f (I + M)^-1 (v . n) g, which reuses the
 * forward solve. */
static int solve_adjoint(modulation_space *space, const double v[3], const double *shape,
                         const double *inverse_spectrum, int threads)
{
    double *adjoint = space->plane[ADJOINT];
    double *residual = space->plane[RESIDUAL];
    for (int m = 0; m <= space->top; m++) {
        scale_row(space, m, inverse_spectrum, space->plane[UNMODULATED], space->plane[SHAPED]);
        memset(residual + m * space->row, 0, space->row * sizeof *residual);
    }
    for (int m = 0; m <= space->top; m++)
        multiply_row(space, m, v, space->ones, residual, residual);
    if (solve(space, v, shape, adjoint, threads))
        return -1;

    for (int m = 0; m <= space->top; m++) {
        for (size_t start = m * space->row; start < (m + 1) * space->row; start += space->half)
            for (int l = first_l(m); l <= space->top; l++)
                adjoint[start + l] = inverse_spectrum[l] * space->plane[UNMODULATED][start + l] -
                                     shape[l] * adjoint[start + l];
        scale_row(space, m, space->ones, adjoint, space->plane[SHAPED]);
    }
    return 0;
}

int modulation_evaluate(modulation_space *space, const double v[3], const double *shape,
                        const double *ln_multipole, const double *inverse_spectrum, double *power,
                        modulation_energy *energy, int threads)
{
    double determinant[3];
    if (modulation_ln_determinant(space->top - 1, v[0] * v[0] + v[1] * v[1] + v[2] * v[2], shape,
                                  ln_multipole, space->scratch, determinant))
        return -1;

    memcpy(space->plane[RESIDUAL], space->plane[FIELD],
           (space->top + 1) * space->row * sizeof(double));
    if (solve(space, v, shape, space->plane[UNMODULATED], threads))
        return -1;

    sum_power(space, power);
    *energy = (modulation_energy){.value = determinant[0]};
    for (int l = 2; l <= space->top; l++)
        energy->value += power[l] * inverse_spectrum[l] / 2;
    if (!ln_multipole)
        return 0;

    if (solve_adjoint(space, v, shape, inverse_spectrum, threads))
        return -1;
#pragma omp parallel num_threads(threads) if (space->top > THREADED_FROM)
    EACH_ROW(m)
        contract_row(space, m, v, shape, ln_multipole);
    for (int i = 0; i < 3; i++)
        energy->by_vector[i] = 2 * v[i] * determinant[1] - total(space, i);
    energy->by_index = determinant[2] - total(space, 3);
    return 0;
}

void modulation_field_gradient(const modulation_space *space, double *result)
{
    pack(space, space->plane[ADJOINT], result);
}
