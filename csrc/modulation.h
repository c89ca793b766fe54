/* Dipole modulation in harmonic space: a = (I + M) s with M = (v . n) f(l), on 2 <= l <= lmax + 1.
 *
 * Fields are complex, in healpy's order with band limit lmax + 1. Their monopole and dipole are
 * ignored, and come back as zero. `shape` is f(l) for l <= lmax + 1: zero outside 2 <= l <= lmax,
 * and nowhere negative for modulation_evaluate.
 */
#ifndef PYCORE_MODULATION_H
#define PYCORE_MODULATION_H

#include <stddef.h>

/* Tables and scratch space for one lmax. One call at a time may use it. */
typedef struct modulation_space modulation_space;

modulation_space *modulation_space_new(int lmax); /* NULL if memory ran out */
void modulation_space_free(modulation_space *space);

/* result = (I + M) field, or (I + M)^T field. */
void modulation_apply(modulation_space *space, const double v[3], const double *shape,
                      int transposed, const double *field, double *result);

/* result = after[l] (I + M) spectrum[l] (I + M)^T before[l] field. */
void modulation_covariance(modulation_space *space, const double v[3], const double *shape,
                           const double *spectrum, const double *before, const double *after,
                           const double *field, double *result);

/* Makes `field` the a of the calls below. */
void modulation_load(modulation_space *space, const double *field);

/* The same, but the calls below then take f(l) gain[l] for f(l), and s has the mean `mean`. */
void modulation_load_with_mean(modulation_space *space, const double *field, const double *gain,
                               const double *mean);

typedef struct {
    double value;
    double by_vector[3];
    double by_index; /* along df(l) = f(l) ln_multipole[l] */
} modulation_energy;

/* -ln p(a | C, v, f) less its term in ln C:
 *     ln det(I + M) + the sum of |s - mean|^2 / 2 C_l over all l and m.
 * `power` gets the sum of |s - mean|^2 at each l. The gradient is skipped if `ln_multipole` is NULL.
 * Returns 0, or -1 if I + M is not positive definite or too near to singular to solve. */
int modulation_evaluate(modulation_space *space, const double v[3], const double *shape,
                        const double *ln_multipole, const double *inverse_spectrum, double *power,
                        modulation_energy *energy);

/* s, as modulation_evaluate last found it. */
void modulation_unmodulated(const modulation_space *space, double *result);

/* The gradient by a, (I + M)^-T C^-1 s, once modulation_evaluate has taken its own gradient. */
void modulation_field_gradient(const modulation_space *space, double *result);

#endif
