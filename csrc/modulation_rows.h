/* A field as one row of coefficients for each multipole, and what multiplying by n does to a row.
 *
 * A *plane* holds the rows l = 0 ... top + 1, of which those from 2 to top are ever written. Each
 * has its real parts and then its imaginary ones, from m = -1 and with zeros past m = l, so that
 * the loops run over whole vectors and need no special cases. Sums are over all m, negative too.
 */
#ifndef PYCORE_MODULATION_ROWS_H
#define PYCORE_MODULATION_ROWS_H

#include <stdlib.h>

/* Loops are padded to a multiple of this many doubles, which fill the widest vector. */
enum { ROW_LANES = 8 };

static inline int whole_lanes(int count)
{
    return (count + ROW_LANES - 1) & -ROW_LANES;
}

typedef struct {
    int top;
    size_t *start;        /* of each row's real parts, at m = 0 */
    double *root;         /* sqrt(k) */
    double *pair;         /* sqrt(k (k - 1)) */
    double *falling_root; /* the same two of -k, and zero for k >= 0 */
    double *falling_pair;
    double *multiplicity; /* of each m */
} row_layout;

/* Row l of M x is v . n times the rows below and above, each with its own factor. */
typedef struct {
    const double *v;
    double from_below;
    double from_above;
} row_coupling;

/* These two give NULL if memory ran out. A plane starts as zeros, and goes back by free(). */
row_layout *rows_new(int top);
double *rows_new_plane(const row_layout *rows);
void rows_free(row_layout *rows);

/* plane = factor[l] field, and field = plane. A field is complex, and in healpy's order. */
void rows_unpack(const row_layout *rows, const double *factor, const double *field, double *plane);
void rows_pack(const row_layout *rows, const double *plane, double *field);

/* result = plane - other. */
void rows_subtract(const row_layout *rows, const double *plane, const double *other,
                   double *result);

/* The rest act on row l alone. */

/* The sum of squares. */
double row_power(const row_layout *rows, int l, const double *plane);

/* result = factor plane. Returns its sum of squares. */
double row_scale(const row_layout *rows, int l, double factor, const double *plane, double *result);

/* result = factor (I + M) plane. */
void row_multiply(const row_layout *rows, int l, row_coupling coupling, double factor,
                  const double *plane, double *result);

/* solution += omega r, where r = factor source - (I + M) solution. Returns r's sum of squares. */
double row_relax(const row_layout *rows, int l, row_coupling coupling, double omega, double factor,
                 const double *source, double *solution);

/* The products of `plane` with n_x, n_y and n_z times `other`. */
void row_products(const row_layout *rows, int l, const double *plane, const double *other,
                  double products[3]);

#endif
