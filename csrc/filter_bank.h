/* The Legendre half of convolving one sky with many isotropic filters.
 *
 *     phases[f][ring][m] = sum over l of filters[f][l] alm[l, m] lambda_lm(theta[ring])
 *
 * All filters share one recursion for lambda_lm, which turns the sum into a matrix product.
 */
#ifndef PYCORE_FILTER_BANK_H
#define PYCORE_FILTER_BANK_H

#include <stddef.h>

/* The recursion starts from sin^m(theta) without rescaling, and past this limit that would underflow too early. */
enum { FILTER_BANK_MAX_L = 1536 };

typedef struct {
    size_t lmax, mmax;
    const double *alm;        /* complex, in healpy's order */
    const double *recurrence; /* sqrt((4 l^2 - 1) / (l^2 - m^2)) and its reciprocal in the same order; at l = m, the
                                 coefficient of sin^m(theta) in lambda_mm, and 0 */
    size_t filter_count;
    const double *filters; /* filter_count x (lmax + 1) */
} filter_bank;

/* `phases` is complex, filter_count x rings x (mmax + 1). If `mirror` is set it has twice the rings, and the second
 * half is for pi - theta. Returns 0, or -1 if memory ran out. */
int filter_bank_phases(const filter_bank *bank, const double *restrict theta, size_t rings, int mirror,
                       double *restrict phases, int threads);

#endif
