#include "modulation.h"

#include <math.h>
#include <string.h>

#include "modulation_determinant.h"
#include "modulation_rows.h"

enum { FIELD, MEAN, UNMODULATED, ADJOINT, INPUT, IMAGE, PLANES };
/* A solve ends at one of these. Only a modulation that is all but singular reaches the limits on
 * sweeps and on the coefficients relaxed. */
static const double RELATIVE_RESIDUAL = 1e-11;
enum { MAX_SWEEPS = 100000, MAX_COEFFICIENTS = 200000000 };
/* Over-relaxation is tuned to A(l) up to this, or up to M's largest eigenvalue if that is higher.
 * Under a flat prior, a few A(l) may pass 1. */
static const double STRONG_AMPLITUDE = 0.99;
/* A gain can hide that I + M is singular, so M itself is held to this, at which a solve ends. */
static const double LARGEST_EIGENVALUE = 0.9999;
enum { BISECTIONS = 24 };
/* The norm of the part of n_z that joins two multipoles: l / sqrt(4 l^2 - 1), at most. */
static const double COUPLING_NORM = 0.51;

struct modulation_space {
    row_layout *rows;
    double *plane[PLANES];
    int has_mean;
    /* These run over l = 0 ... top + 1. */
    double *ones;
    double *relaxation;
    double *residual_bound;
    double *gain;
    double *gained_shape;
    double *scratch;
    double *memory;
};

/* I + M or its transpose. */
typedef struct {
    const double *v;
    const double *shape;
    int transposed;
} modulator;

modulation_space *modulation_space_new(int lmax)
{
    modulation_space *space = calloc(1, sizeof *space);
    if (!space)
        return NULL;
    const size_t table = (size_t)lmax + 3;
    space->rows = rows_new(lmax + 1);
    space->memory = calloc(5 * table + determinant_scratch_size(lmax), sizeof *space->memory);
    int is_whole = space->rows && space->memory;
    for (int i = 0; i < PLANES && is_whole; i++) {
        space->plane[i] = rows_new_plane(space->rows);
        is_whole = space->plane[i] != NULL;
    }
    if (!is_whole) {
        modulation_space_free(space);
        return NULL;
    }

    space->ones = space->memory;
    space->relaxation = space->memory + table;
    space->residual_bound = space->memory + 2 * table;
    space->gain = space->memory + 3 * table;
    space->gained_shape = space->memory + 4 * table;
    space->scratch = space->memory + 5 * table;
    for (size_t l = 0; l < table; l++)
        space->ones[l] = 1.0;
    return space;
}

void modulation_space_free(modulation_space *space)
{
    if (!space)
        return;
    for (int i = 0; i < PLANES; i++)
        free(space->plane[i]);
    rows_free(space->rows);
    free(space->memory);
    free(space);
}

/* The f that multiplies what multipole `from` gives to its neighbour `to`. */
static double strength(const modulator *matrix, int from, int to)
{
    return matrix->shape[matrix->transposed ? to : from];
}

static row_coupling coupling_of(const modulator *matrix, int l, int top)
{
    return (row_coupling){
        .v = matrix->v,
        .from_below = strength(matrix, l - 1, l),
        .from_above = l < top ? strength(matrix, l + 1, l) : 0.0,
    };
}

/* result = factor[l] (matrix field). */
static void multiply(const row_layout *rows, const modulator *matrix, const double *factor,
                     const double *field, double *result)
{
    for (int l = 2; l <= rows->top; l++)
        row_multiply(rows, l, coupling_of(matrix, l, rows->top), factor[l], field, result);
}

/* Whether all of M's eigenvalues are under the limit. With v along z its block m = 0 has the
 * largest, and they are so if the pivots of limit + that block are positive. */
static int has_eigenvalues_under(double limit, double length, const double *shape, int top)
{
    double pivot = limit;
    for (int l = 3; l < top && pivot > 0; l++) {
        const double coupling = shape[l] * shape[l - 1] * l * l / (4.0 * l * l - 1.0);
        pivot = limit - length * length * coupling / pivot;
    }
    return pivot > 0;
}

static double highest_tuned_amplitude(double length, const double *shape, int top)
{
    double low = STRONG_AMPLITUDE;
    if (has_eigenvalues_under(low, length, shape, top))
        return low;
    double high = 1.0;
    for (int i = 0; i < BISECTIONS; i++) {
        const double middle = (low + high) / 2;
        if (has_eigenvalues_under(middle, length, shape, top))
            high = middle;
        else
            low = middle;
    }
    return low;
}

/* solution = matrix^-1 (factor[l] source), by successive over-relaxation (Young 1954).
 *
 * M joins even multipoles to odd ones alone, so relaxing each kind in turn divides the error by
 * about 2 / A(l). A row rests while a bound on its residual is small enough: under a power law the
 * high multipoles, which hold most of the coefficients, are soon done. */
static int solve(modulation_space *space, const modulator *matrix, const double *factor,
                 const double *source, double *solution)
{
    const row_layout *rows = space->rows;
    const int top = rows->top;
    const double *v = matrix->v;
    const double length = sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
    double *bound = space->residual_bound;

    const double highest = highest_tuned_amplitude(length, matrix->shape, top);
    double square = 0.0;
    for (int l = 2; l <= top; l++) {
        const double amplitude = fmin(length * matrix->shape[l], highest);
        space->relaxation[l] = 2 / (1 + sqrt(1 - amplitude * amplitude));
        bound[l] = length > 0 ? INFINITY : 0.0;
        square += row_scale(rows, l, factor[l], source, solution);
    }
    if (!isfinite(square))
        return -1;
    const double allowed = RELATIVE_RESIDUAL * sqrt(square / top);

    long coefficients = 0;
    for (int sweep = 0; sweep < MAX_SWEEPS && coefficients < MAX_COEFFICIENTS; sweep++) {
        int relaxed = 0;
        for (int first = 2; first <= 3; first++)
            for (int l = first; l <= top; l += 2) {
                if (bound[l] <= allowed)
                    continue;
                const double omega = space->relaxation[l];
                const row_coupling coupling = coupling_of(matrix, l, top);
                const double residual =
                    sqrt(row_relax(rows, l, coupling, omega, factor[l], source, solution));
                const double passed_on = COUPLING_NORM * length * omega * residual;
                bound[l] = (omega - 1) * residual;
                bound[l - 1] += passed_on * strength(matrix, l, l - 1);
                if (l < top)
                    bound[l + 1] += passed_on * strength(matrix, l, l + 1);
                relaxed += l + 1;
            }
        if (!relaxed)
            return 0;
        coefficients += relaxed;
    }
    return -1;
}

void modulation_apply(modulation_space *space, const double v[3], const double *shape,
                      int transposed, const double *field, double *result)
{
    const modulator matrix = {v, shape, transposed};
    rows_unpack(space->rows, space->ones, field, space->plane[INPUT]);
    multiply(space->rows, &matrix, space->ones, space->plane[INPUT], space->plane[IMAGE]);
    rows_pack(space->rows, space->plane[IMAGE], result);
}

void modulation_covariance(modulation_space *space, const double v[3], const double *shape,
                           const double *spectrum, const double *before, const double *after,
                           const double *field, double *result)
{
    const modulator transposed = {v, shape, 1};
    const modulator plain = {v, shape, 0};
    rows_unpack(space->rows, before, field, space->plane[INPUT]);
    multiply(space->rows, &transposed, spectrum, space->plane[INPUT], space->plane[IMAGE]);
    multiply(space->rows, &plain, after, space->plane[IMAGE], space->plane[INPUT]);
    rows_pack(space->rows, space->plane[INPUT], result);
}

void modulation_load(modulation_space *space, const double *field)
{
    rows_unpack(space->rows, space->ones, field, space->plane[FIELD]);
    space->has_mean = 0;
}

void modulation_load_with_mean(modulation_space *space, const double *field, const double *gain,
                               const double *mean)
{
    modulation_load(space, field);
    rows_unpack(space->rows, space->ones, mean, space->plane[MEAN]);
    memcpy(space->gain, gain, (size_t)(space->rows->top + 1) * sizeof *gain);
    space->has_mean = 1;
}

int modulation_evaluate(modulation_space *space, const double v[3], const double *shape,
                        const double *ln_multipole, const double *inverse_spectrum, double *power,
                        modulation_energy *energy)
{
    const row_layout *rows = space->rows;
    double *unmodulated = space->plane[UNMODULATED];
    double *adjoint = space->plane[ADJOINT];

    const double squared_length = v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
    if (space->has_mean) {
        if (!has_eigenvalues_under(LARGEST_EIGENVALUE, sqrt(squared_length), shape, rows->top))
            return -1;
        for (int l = 0; l <= rows->top; l++)
            space->gained_shape[l] = shape[l] * space->gain[l];
        shape = space->gained_shape;
    }

    double determinant[3];
    if (modulation_ln_determinant(rows->top - 1, squared_length, shape, ln_multipole,
                                  space->scratch, determinant))
        return -1;
    if (solve(space, &(modulator){v, shape, 0}, space->ones, space->plane[FIELD], unmodulated))
        return -1;

    const double *deviation = unmodulated;
    if (space->has_mean) {
        rows_subtract(rows, unmodulated, space->plane[MEAN], space->plane[INPUT]);
        deviation = space->plane[INPUT];
    }

    *energy = (modulation_energy){.value = determinant[0]};
    for (int l = 2; l <= rows->top; l++) {
        power[l] = row_power(rows, l, deviation);
        energy->value += power[l] * inverse_spectrum[l] / 2;
    }
    if (!ln_multipole)
        return 0;

    if (solve(space, &(modulator){v, shape, 1}, inverse_spectrum, deviation, adjoint))
        return -1;
    for (int i = 0; i < 3; i++)
        energy->by_vector[i] = 2 * v[i] * determinant[1];
    energy->by_index = determinant[2];
    for (int l = 2; l < rows->top; l++) {
        double products[3];
        row_products(rows, l, unmodulated, adjoint, products);
        for (int i = 0; i < 3; i++) {
            energy->by_vector[i] -= shape[l] * products[i];
            energy->by_index -= ln_multipole[l] * shape[l] * v[i] * products[i];
        }
    }
    return 0;
}

void modulation_unmodulated(const modulation_space *space, double *result)
{
    rows_pack(space->rows, space->plane[UNMODULATED], result);
}

void modulation_field_gradient(const modulation_space *space, double *result)
{
    rows_pack(space->rows, space->plane[ADJOINT], result);
}
