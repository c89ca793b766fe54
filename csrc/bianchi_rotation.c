/* Only the columns n = 1 and n = -1 of Wigner's d^l_{m,n} are needed.
 * They rise in l together for all m. */
#include <math.h>

#include "bianchi.h"
#include "simd.h"

#define ROOT_TWO 1.41421356237309504880

/* Fewer patterns than this do not repay starting threads. */
enum { THREADED_FROM = 256 };

INLINE size_t triangle(size_t l)
{
    return l * (l + 1) / 2;
}

/* d^{l+1}_{m,n} = (rise cos(beta) - n twist) d^l - fall d^{l-1}, at [triangle(l) + m].
 * d^m_{m,n} = start[m] sin(beta) d^{m-1}_{m-1,n}. */
typedef struct {
    double *rise;
    double *twist;
    double *fall;
    double *start;
} recurrence;

static void fill(recurrence table, size_t lmax)
{
    for (size_t degree = 1; degree < lmax; degree++) {
        const double l = (double)degree;
        const double next = l + 1;
        for (size_t order = 0; order <= degree; order++) {
            const double m = (double)order;
            const double inverse = next / sqrt((next * next - m * m) * (next * next - 1));
            table.rise[triangle(degree) + order] = (2 * l + 1) * inverse;
            table.twist[triangle(degree) + order] = (2 * l + 1) * inverse * m / (l * next);
            table.fall[triangle(degree) + order] =
                sqrt((l * l - m * m) * (l * l - 1)) / l * inverse;
        }
        table.start[degree + 1] = -sqrt(2 * next * (2 * next - 1) / (next * next - 1)) / 2;
    }
}

/* a_lm = exp(-i m alpha) (odd Re b + i even Im b), where odd and even are d_{m,1} -+ d_{m,-1}. */
INLINE void write_degree(size_t l, double real, double imaginary, const double *restrict odd,
                         const double *restrict even, const double *restrict cosine,
                         const double *restrict sine, double *restrict modes)
{
    modes[0] = odd[0] * real;
#pragma omp simd
    for (size_t m = 1; m <= l; m++) {
        const double x = odd[m] * real;
        const double y = even[m] * imaginary;
        modes[m] = cosine[m] * x + sine[m] * y;
        modes[l + m] = cosine[m] * y - sine[m] * x;
    }
}

VECTORISED static void rotate_one(recurrence table, const double *b, double alpha, double beta,
                                  size_t lmax, double *restrict modes)
{
    double cosine[BIANCHI_MAX_L + 1];
    double sine[BIANCHI_MAX_L + 1];
    double rows[4][BIANCHI_MAX_L + 1];
    double *odd = rows[0];
    double *even = rows[1];
    double *last_odd = rows[2];
    double *last_even = rows[3];
    double *restrict quarter_turn = modes + (lmax + 1) * (lmax + 1);
    const double cos_alpha = cos(alpha);
    const double sin_alpha = sin(alpha);
    const double cos_beta = cos(beta);
    const double sin_beta = sin(beta);

    /* sqrt(2) cos(m alpha) and sqrt(2) sin(m alpha). */
    cosine[0] = ROOT_TWO;
    sine[0] = 0;
    for (size_t m = 1; m <= lmax; m++) {
        cosine[m] = cosine[m - 1] * cos_alpha - sine[m - 1] * sin_alpha;
        sine[m] = sine[m - 1] * cos_alpha + cosine[m - 1] * sin_alpha;
    }

    /* There is no monopole, and the recurrence starts at l = 1. */
    modes[0] = quarter_turn[0] = 0;
    odd[0] = ROOT_TWO * sin_beta;
    even[0] = 0;
    odd[1] = cos_beta;
    even[1] = 1;
    last_odd[0] = last_even[0] = last_odd[1] = last_even[1] = 0;
    for (size_t l = 1;; l++) {
        write_degree(l, b[2 * l], b[2 * l + 1], odd, even, cosine, sine, modes + l * l);
        write_degree(l, b[2 * l + 1], -b[2 * l], odd, even, cosine, sine, quarter_turn + l * l);
        if (l == lmax)
            return;

        /* Degree l + 1 takes the place of degree l - 1. */
        const size_t row = triangle(l);
#pragma omp simd
        for (size_t m = 0; m <= l; m++) {
            const double rise = table.rise[row + m] * cos_beta;
            const double twist = table.twist[row + m];
            last_odd[m] = rise * odd[m] - twist * even[m] - table.fall[row + m] * last_odd[m];
            last_even[m] = rise * even[m] - twist * odd[m] - table.fall[row + m] * last_even[m];
        }
        last_odd[l + 1] = table.start[l + 1] * sin_beta * odd[l];
        last_even[l + 1] = table.start[l + 1] * sin_beta * even[l];
        odd[l + 1] = even[l + 1] = 0;

        double *const new_odd = last_odd;
        double *const new_even = last_even;
        last_odd = odd;
        last_even = even;
        odd = new_odd;
        even = new_even;
    }
}

int bianchi_rotate(const double *coefficients, const double *alpha, const double *beta,
                   size_t count, size_t lmax, double *restrict modes, int threads)
{
    const size_t size = triangle(lmax + 1);
    const size_t width = lmax + 1;
    double *memory = malloc(4 * size * sizeof *memory);
    if (!memory)
        return -1;

    const recurrence table = {memory, memory + size, memory + 2 * size, memory + 3 * size};
    fill(table, lmax);
#pragma omp parallel for num_threads(threads) if (count > THREADED_FROM)
    for (size_t row = 0; row < count; row++)
        rotate_one(table, coefficients + 2 * width * row, alpha[row], beta[row], lmax,
                   modes + 2 * width * width * row);
    free(memory);
    return 0;
}
