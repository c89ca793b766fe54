#include "filter_bank.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "simd.h"

/* A tile of RINGS complex numbers by FILTERS fills 12 of AVX2's 16 registers. */
enum {
    RINGS = 8,
    WIDTH = 2 * RINGS,
    FILTERS = 3,
};
enum {
    VECTORS = WIDTH * sizeof(double) / sizeof(vector),
    HALF = VECTORS / 2,
};
enum { CACHE_LINE_BYTES = 64 };
/* Past its turning point lambda_lm dies off like an Airy function. After so many of that function's
 * widths, and as many orders more, it is below rounding. */
static const double AIRY_WIDTHS = 12.0;
/* A smaller sin^m(theta) counts as zero, before it underflows. */
static const double SMALLEST_POWER = 1e-290;

/* terms[l - m] = alm lambda_lm: the real parts for all rings, then the imaginary.
 * Returns how many. */
INLINE size_t legendre_terms(const filter_bank *bank, size_t m, const double cosine[RINGS],
                             const double sine_power[RINGS], double (*restrict terms)[WIDTH])
{
    const size_t offset = 2 * (m * (2 * bank->lmax + 1 - m) / 2 + m);
    const size_t count = bank->lmax + 1 - m;
    const double *alm = bank->alm + offset;
    const double *recurrence = bank->recurrence + offset;
    const vector zero = {0};
    vector previous[HALF];
    vector current[HALF];
    for (size_t i = 0; i < HALF; i++) {
        previous[i] = zero;
        current[i] = recurrence[0] * ((const vector *)sine_power)[i];
    }

    for (size_t k = 0; k < count; k++) {
        const double up = k + 1 < count ? recurrence[2 * k + 2] : 0.0;
        const double down = up * recurrence[2 * k + 1];
        const double re = alm[2 * k];
        const double im = alm[2 * k + 1];
#pragma GCC unroll 8
        for (size_t i = 0; i < HALF; i++) {
            ((vector *)terms[k])[i] = re * current[i];
            ((vector *)terms[k])[HALF + i] = im * current[i];
            const vector next = up * ((const vector *)cosine)[i] * current[i] - down * previous[i];
            previous[i] = current[i];
            current[i] = next;
        }
    }
    return count;
}

/* sums[f] = the sum over k = first, first + 2, ... of filters[f][k] terms[k].
 * Not inlined: its tile needs all the registers to itself. */
VECTORISED NOINLINE static void sum_alternate(const double *const filters[FILTERS],
                                              double (*restrict terms)[WIDTH], size_t first,
                                              size_t count, double sums[FILTERS][WIDTH])
{
    const vector zero = {0};
    vector a[VECTORS];
    vector b[VECTORS];
    vector c[VECTORS];
#pragma GCC unroll 16
    for (size_t i = 0; i < VECTORS; i++)
        a[i] = b[i] = c[i] = zero;
    for (size_t k = first; k < count; k += 2) {
        const double fa = filters[0][k];
        const double fb = filters[1][k];
        const double fc = filters[2][k];
#pragma GCC unroll 16
        for (size_t i = 0; i < VECTORS; i++) {
            const vector term = ((const vector *)terms[k])[i];
            a[i] += fa * term;
            b[i] += fb * term;
            c[i] += fc * term;
        }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < VECTORS; i++) {
        ((vector *)sums[0])[i] = a[i];
        ((vector *)sums[1])[i] = b[i];
        ((vector *)sums[2])[i] = c[i];
    }
}

/* Where order m lands among a ring's bins, and the real 2 x 2 matrix that shifts and folds it. */
typedef struct {
    size_t bin[RINGS];
    double matrix[4][RINGS];
} folding;

INLINE void fold_order(size_t m, size_t r, size_t nphi, double shift_re, double shift_im,
                       folding *fold)
{
    const size_t alias = m % nphi;
    const int own_conjugate = m > 0 && (alias == 0 || 2 * alias == nphi);
    const int reflected = 2 * alias > nphi;
    const double real = own_conjugate ? 2.0 : 1.0;
    const double imaginary = own_conjugate ? 0.0 : reflected ? -1.0 : 1.0;
    fold->bin[r] = reflected ? nphi - alias : alias;
    fold->matrix[0][r] = real * shift_re;
    fold->matrix[1][r] = -real * shift_im;
    fold->matrix[2][r] = imaginary * shift_im;
    fold->matrix[3][r] = imaginary * shift_re;
}

/* pairs[r] = the folded even + sign * odd, as a complex number. */
INLINE void combine(const double even[WIDTH], const double odd[WIDTH], double sign,
                    const folding *fold, double pairs[RINGS][2])
{
#pragma omp simd
    for (size_t r = 0; r < RINGS; r++) {
        const double re = even[r] + sign * odd[r];
        const double im = even[RINGS + r] + sign * odd[RINGS + r];
        pairs[r][0] = fold->matrix[0][r] * re + fold->matrix[1][r] * im;
        pairs[r][1] = fold->matrix[2][r] * re + fold->matrix[3][r] * im;
    }
}

/* Adds order m to the spectra of a block of rings, under every filter. */
INLINE void add_order(const filter_bank *bank, size_t m, double (*restrict terms)[WIDTH],
                      size_t count, const folding *fold, size_t rings, size_t sides,
                      double *spectra[2][RINGS])
{
    for (size_t f = 0; f < bank->filter_count; f += FILTERS) {
        const size_t live = bank->filter_count - f < FILTERS ? bank->filter_count - f : FILTERS;
        const double *filters[FILTERS];
        for (size_t i = 0; i < FILTERS; i++)
            filters[i] = bank->filters + (f + (i < live ? i : 0)) * (bank->lmax + 1) + m;

        double even[FILTERS][WIDTH];
        double odd[FILTERS][WIDTH];
        double pairs[FILTERS][RINGS][2];
        sum_alternate(filters, terms, 0, count, even);
        sum_alternate(filters, terms, 1, count, odd);

        for (size_t side = 0; side < sides; side++) {
            for (size_t i = 0; i < FILTERS; i++)
                combine(even[i], odd[i], side ? -1.0 : 1.0, fold, pairs[i]);
            for (size_t r = 0; r < rings; r++) {
                double *bin = spectra[side][r] + 2 * (fold->bin[r] * bank->filter_count + f);
                for (size_t i = 0; i < FILTERS; i++)
                    if (i < live) {
                        bin[2 * i] += pairs[i][r][0];
                        bin[2 * i + 1] += pairs[i][r][1];
                    }
            }
        }
    }
}

/* The spectra of up to RINGS rings from `first` on, and of their mirror images. */
VECTORISED static void ring_block(const filter_bank *bank, const ring_set *set, size_t first,
                                  size_t bins, double (*restrict terms)[WIDTH],
                                  double *restrict all_spectra)
{
    const size_t rings = set->count - first < RINGS ? set->count - first : RINGS;
    const size_t sides = set->mirror ? 2 : 1;
    const size_t *nphi = set->nphi + first;
    double cosine[RINGS] = {0};
    double sine[RINGS] = {0};
    double sine_power[RINGS] = {0};
    double last_m[RINGS] = {0};
    double complex shift[RINGS];
    double complex step[RINGS];
    double *spectra[2][RINGS];

    for (size_t r = 0; r < rings; r++) {
        cosine[r] = cos(set->theta[first + r]);
        sine[r] = sin(set->theta[first + r]);
        sine_power[r] = 1.0;
        shift[r] = 1.0;
        step[r] = cexp(I * set->phi0[first + r]);
        const double turning = (double)bank->lmax * fabs(sine[r]);
        last_m[r] = turning + AIRY_WIDTHS * cbrt(turning) + AIRY_WIDTHS;
        for (size_t side = 0; side < sides; side++) {
            spectra[side][r] =
                all_spectra + 2 * (side * set->count + first + r) * bins * bank->filter_count;
            memset(spectra[side][r], 0,
                   2 * (nphi[r] / 2 + 1) * bank->filter_count * sizeof(double));
        }
    }

    folding fold = {0};
    int alive = 1;
    for (size_t m = 0; m <= bank->mmax && alive; m++) {
        const size_t count = legendre_terms(bank, m, cosine, sine_power, terms);
        alive = 0;
        for (size_t r = 0; r < rings; r++) {
            fold_order(m, r, nphi[r], creal(shift[r]), cimag(shift[r]), &fold);
            shift[r] *= step[r];
            sine_power[r] = (double)m < last_m[r] && fabs(sine_power[r]) > SMALLEST_POWER
                                ? sine_power[r] * sine[r]
                                : 0.0;
            alive |= sine_power[r] != 0.0;
        }
        add_order(bank, m, terms, count, &fold, rings, sides, spectra);
    }
}

int filter_bank_spectra(const filter_bank *bank, const ring_set *rings, size_t bins,
                        double *restrict spectra, int threads)
{
    int failed = 0;
#pragma omp parallel for schedule(dynamic) reduction(| : failed)                                   \
    num_threads(threads) if (rings->count > RINGS)
    for (size_t first = 0; first < rings->count; first += RINGS) {
        double (*terms)[WIDTH] = aligned_alloc(CACHE_LINE_BYTES, (bank->lmax + 1) * sizeof *terms);
        if (terms)
            ring_block(bank, rings, first, bins, terms, spectra);
        failed |= !terms;
        free(terms);
    }
    return -failed;
}
