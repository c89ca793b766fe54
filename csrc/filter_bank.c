#include "filter_bank.h"

#include <math.h>
#include <string.h>

#include "simd.h"

/* A tile of RINGS complex numbers by FILTERS fills 12 of AVX2's 16 registers. */
enum { RINGS = 8, WIDTH = 2 * RINGS, FILTERS = 3 };

/* terms[l - m] = alm lambda_lm: the real parts for all rings, then the imaginary. Returns how many. */
INLINE size_t legendre_terms(const filter_bank *bank, size_t m, const double cosine[RINGS],
                             const double sine_power[RINGS], double (*restrict terms)[WIDTH])
{
    const size_t offset = 2 * (m * (2 * bank->lmax + 1 - m) / 2 + m), count = bank->lmax + 1 - m;
    const double *alm = bank->alm + offset, *recurrence = bank->recurrence + offset;
    double previous[RINGS] = {0}, current[RINGS];
    for (size_t r = 0; r < RINGS; r++)
        current[r] = recurrence[0] * sine_power[r];
    for (size_t k = 0; k < count; k++) {
        const double up = k + 1 < count ? recurrence[2 * k + 2] : 0.0, down = up * recurrence[2 * k + 1];
#pragma omp simd
        for (size_t r = 0; r < RINGS; r++) {
            terms[k][r] = alm[2 * k] * current[r];
            terms[k][RINGS + r] = alm[2 * k + 1] * current[r];
            const double next = up * cosine[r] * current[r] - down * previous[r];
            previous[r] = current[r];
            current[r] = next;
        }
    }
    return count;
}

/* sums[f] = the sum over k = first, first + 2, ... of filters[f][k] terms[k]. */
INLINE void sum_alternate(const double *const filters[FILTERS], double (*restrict terms)[WIDTH], size_t first,
                          size_t count, double sums[FILTERS][WIDTH])
{
    double a[WIDTH] = {0}, b[WIDTH] = {0}, c[WIDTH] = {0};
    for (size_t k = first; k < count; k += 2) {
        const double fa = filters[0][k], fb = filters[1][k], fc = filters[2][k];
#pragma omp simd
        for (size_t i = 0; i < WIDTH; i++) {
            a[i] += fa * terms[k][i];
            b[i] += fb * terms[k][i];
            c[i] += fc * terms[k][i];
        }
    }
    memcpy(sums[0], a, sizeof a);
    memcpy(sums[1], b, sizeof b);
    memcpy(sums[2], c, sizeof c);
}

VECTORISED static void ring_block(const filter_bank *bank, const double *restrict theta, size_t block_rings,
                                  size_t ring_stride, size_t filter_stride, size_t mirror_offset,
                                  double (*restrict terms)[WIDTH], double *restrict phases)
{
    double cosine[RINGS] = {0}, sine[RINGS] = {0}, sine_power[RINGS] = {0}, last_m[RINGS] = {0};
    for (size_t r = 0; r < block_rings; r++) {
        cosine[r] = cos(theta[r]), sine[r] = sin(theta[r]), sine_power[r] = 1.0;
        /* Past its turning point lambda_lm dies off like an Airy function: here it is below rounding. */
        const double turning = (double)bank->lmax * fabs(sine[r]);
        last_m[r] = turning + 12.0 * cbrt(turning) + 12.0;
    }
    for (size_t m = 0; m <= bank->mmax; m++) {
        int alive = 0;
        for (size_t r = 0; r < RINGS; r++)
            alive |= sine_power[r] != 0.0;
        const size_t count = alive ? legendre_terms(bank, m, cosine, sine_power, terms) : 0;

        for (size_t f = 0; f < bank->filter_count; f += FILTERS) {
            const size_t live = bank->filter_count - f < FILTERS ? bank->filter_count - f : FILTERS;
            const double *filters[FILTERS];
            for (size_t i = 0; i < FILTERS; i++)
                filters[i] = bank->filters + (f + (i < live ? i : 0)) * (bank->lmax + 1) + m;
            double even[FILTERS][WIDTH], odd[FILTERS][WIDTH];
            sum_alternate(filters, terms, 0, count, even);
            sum_alternate(filters, terms, 1, count, odd);
            for (size_t i = 0; i < live; i++)
                for (size_t r = 0; r < block_rings; r++) {
                    double *phase = phases + (f + i) * filter_stride + r * ring_stride + 2 * m;
                    phase[0] = even[i][r] + odd[i][r];
                    phase[1] = even[i][RINGS + r] + odd[i][RINGS + r];
                    if (mirror_offset) {
                        phase[mirror_offset] = even[i][r] - odd[i][r];
                        phase[mirror_offset + 1] = even[i][RINGS + r] - odd[i][RINGS + r];
                    }
                }
        }
        for (size_t r = 0; r < RINGS; r++)
            sine_power[r] = (double)m < last_m[r] && fabs(sine_power[r]) > 1e-290 ? sine_power[r] * sine[r] : 0.0;
    }
}

int filter_bank_phases(const filter_bank *bank, const double *restrict theta, size_t rings, int mirror,
                       double *restrict phases, int threads)
{
    const size_t ring_stride = 2 * (bank->mmax + 1), mirror_offset = mirror ? rings * ring_stride : 0;
    int failed = 0;
#pragma omp parallel for schedule(dynamic) reduction(| : failed) num_threads(threads) if (rings > RINGS)
    for (size_t ring = 0; ring < rings; ring += RINGS) {
        double(*terms)[WIDTH] = aligned_alloc(64, (bank->lmax + 1) * sizeof *terms);
        if (terms)
            ring_block(bank, theta + ring, rings - ring < RINGS ? rings - ring : RINGS, ring_stride,
                       rings * ring_stride + mirror_offset, mirror_offset, terms, phases + ring * ring_stride);
        failed |= !terms;
        free(terms);
    }
    return -failed;
}
