/* The pattern's Legendre moments are time integrals of the radial eigenfunctions Phi_l of
 * hyperbolic space, so no quadrature in angle is needed. Time is t = ln(1 + z), in panels short
 * enough for the spiral's phase. */
#include <complex.h>
#include <math.h>

#include "bianchi.h"
#include "simd.h"

#ifndef CMPLX /* glibc defines it for GCC alone */
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#endif

#define PI 3.14159265358979323846
/* What one panel's nodes can integrate: its length in t, and the radians of phase within it. */
#define LONGEST_PANEL 3.6
#define PHASE_IN_PANEL 22.0
#define PANEL_SHRINKAGE 0.75
/* Keeps a universe with no matter from dividing by zero. */
#define TINY 1e-300
/* Upwards in l, rounding adds a multiple of the irregular solution to Phi_l. Once that solution has
 * grown by DOMINANT, the multiple can be read off and removed. Once it has grown by NEGLIGIBLE,
 * Phi_l has fallen as far, and is zero. */
#define DOMINANT 1e8
#define NEGLIGIBLE 1e13
enum {
    SPARE_STEPS = 6,
    MOST_STEPS = BIANCHI_MAX_L + 3 + SPARE_STEPS,
};
/* Fewer patterns than this do not repay starting threads. */
enum { THREADED_FROM = 256 };
enum { PATTERNS_PER_CHUNK = 32 };

typedef struct {
    double matter;    /* Omega_m */
    double curvature; /* Omega_k */
    double lambda;    /* Omega_Lambda */
    double K;         /* sqrt(Omega_k) */
    double k;         /* the wavenumber 1 / x */
    size_t top;       /* the highest l of Phi_l that is needed */

    double s[MOST_STEPS]; /* sqrt(k^2 + l^2 K^2) */
    double inverse_s[MOST_STEPS];
} universe;

/* d eta / dt at 1 + z = `stretch`. */
INLINE double distance_rate(const universe *u, double stretch)
{
    return stretch / sqrt((u->matter * stretch + u->curvature) * stretch * stretch + u->lambda);
}

/* sums[l] += sum of weight * Phi_l(eta) over `count` nodes, for l up to u->top. */
INLINE void add_eigenfunctions(const universe *u, size_t count, const double *eta,
                               const double *weight, double *sums)
{
    double cotangent[BIANCHI_NODES];
    double limit[BIANCHI_NODES];
    double last[2][BIANCHI_NODES];
    double regular[MOST_STEPS][BIANCHI_NODES];
    double irregular[MOST_STEPS][BIANCHI_NODES];

    /* l = 0 and l = 1, in closed form. */
    for (size_t i = 0; i < count; i++) {
        const double grown = expm1(u->K * eta[i]);
        const double sinh_rho = grown * (grown + 2) / (2 * grown + 2);
        const double radius = u->K > 0 ? sinh_rho / u->K : eta[i];
        const double size = 1 / (u->k * radius);
        const double sine = size * sin(u->k * eta[i]);
        const double cosine = size * cos(u->k * eta[i]);
        cotangent[i] = (grown + 1 - sinh_rho) * u->k * size;
        regular[0][i] = sine;
        irregular[0][i] = cosine;
        regular[1][i] = (cotangent[i] * sine - u->k * cosine) * u->inverse_s[1];
        irregular[1][i] = (cotangent[i] * cosine + u->k * sine) * u->inverse_s[1];
        limit[i] = NEGLIGIBLE * (size < 1 ? size : 1);
        last[0][i] = regular[1][i];
        last[1][i] = irregular[1][i];
    }

    /* `last` keeps both solutions as they were when the irregular one passed its limit. */
    for (size_t l = 1; l < u->top + SPARE_STEPS; l++) {
        const double up = (double)(2 * l + 1) * u->inverse_s[l + 1];
        const double back = u->s[l] * u->inverse_s[l + 1];
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            const double next = up * cotangent[i] * regular[l][i] - back * regular[l - 1][i];
            const double growth = up * cotangent[i] * irregular[l][i] - back * irregular[l - 1][i];
            const int live = fabs(last[1][i]) < limit[i];
            regular[l + 1][i] = live ? next : 0;
            irregular[l + 1][i] = live ? growth : 0;
            last[0][i] = live ? next : last[0][i];
            last[1][i] = live ? growth : last[1][i];
        }
    }

    double multiple[BIANCHI_NODES];
    for (size_t i = 0; i < count; i++)
        multiple[i] =
            fabs(last[1][i]) > DOMINANT / NEGLIGIBLE * limit[i] ? last[0][i] / last[1][i] : 0;
    for (size_t l = 0; l <= u->top; l++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < count; i++)
            sum += weight[i] * (regular[l][i] - multiple[i] * irregular[l][i]);
        sums[l] += sum;
    }
}

/* That of the panel from t = `start`, with `room` left before emission. */
INLINE double panel_length(const universe *u, double start, double room)
{
    const double fastest = cbrt(2 * u->lambda / (u->matter + TINY));
    const double first = exp(start);
    const double pace = u->k + 2 * u->K;
    for (double length = room / ceil(room / LONGEST_PANEL);; length *= PANEL_SHRINKAGE) {
        const double stretch = fmax(first, fmin(fastest, first * exp(length)));
        if (!(length * pace * distance_rate(u, stretch) > PHASE_IN_PANEL))
            return length;
    }
}

/* sums[l] = the integral of (1 + z)^2 Phi_l d eta. Returns the distance to emission. */
INLINE double integrate_along_ray(const universe *u, const panel_rule *rule, double duration,
                                  double *sums)
{
    double distance = 0;
    for (double room = duration, length; room > 0; room -= length) {
        double stretch[BIANCHI_NODES];
        double eta[BIANCHI_NODES];
        double rate[BIANCHI_NODES];
        double weight[BIANCHI_NODES];
        length = panel_length(u, duration - room, room);
        for (size_t i = 0; i < BIANCHI_NODES; i++)
            stretch[i] = exp(duration - room + length * rule->nodes[i]);
        for (size_t i = 0; i < BIANCHI_NODES; i++) {
            rate[i] = length * distance_rate(u, stretch[i]);
            weight[i] = rule->weights[i] * rate[i] * stretch[i] * stretch[i];
            eta[i] = distance;
        }

        for (size_t j = 0; j < BIANCHI_NODES; j++) {
            distance += rule->weights[j] * rate[j];
#pragma omp simd
            for (size_t i = 0; i < BIANCHI_NODES; i++)
                eta[i] += rule->partial[j][i] * rate[j];
        }
        add_eigenfunctions(u, BIANCHI_NODES, eta, weight, sums);
    }
    return distance;
}

/* Without the checks for infinities that C's own product makes. */
INLINE double complex times(double complex a, double complex b)
{
    return CMPLX(creal(a) * creal(b) - cimag(a) * cimag(b),
                 creal(a) * cimag(b) + cimag(a) * creal(b));
}

VECTORISED static void one_pattern(const panel_rule *rule, const double *shape, double redshift,
                                   size_t lmax, double *restrict coefficients)
{
    universe u;
    const double x = shape[2];
    const double h = x * x * shape[1];
    const double unit = 1;
    u.matter = shape[0];
    u.curvature = shape[1];
    u.lambda = fmax(1 - u.matter - u.curvature, 0);
    u.K = sqrt(u.curvature);
    u.k = 1 / x;
    u.top = lmax + 2;

    double along[MOST_STEPS];
    double at_emission[MOST_STEPS];
    for (int l = 0; l <= (int)u.top + SPARE_STEPS; l++) {
        u.s[l] = sqrt(u.k * u.k + l * l * u.curvature);
        u.inverse_s[l] = 1 / u.s[l];
        along[l] = at_emission[l] = 0;
    }
    const double distance = integrate_along_ray(&u, rule, log1p(redshift), along);
    add_eigenfunctions(&u, 1, &distance, &unit, at_emission);

    /* The Doppler term goes as 1 / Omega_m and the shear as Omega_m, so their product is formed
     * first. */
    const double shear_over_matter = 6 * x * x / sqrt(2 * (1 + h) * (1 + 9 * h));
    const double complex doppler = shear_over_matter * (1 + redshift) * CMPLX(u.k / 3, u.K);
    const double complex ray =
        2 * shear_over_matter * u.matter / (u.curvature + u.k * u.k) * CMPLX(u.k, u.K);

    double complex phase = CMPLX(1, 1);
    double complex moments[BIANCHI_MAX_L + 2];
    for (int l = 0; l <= (int)lmax + 1; l++) {
        const double below = l ? l * u.s[l] * along[l - 1] : 0;
        /* The integral of d Phi_l / d eta in place of Phi_l. */
        const double slope = (below - (l + 1) * u.s[l + 1] * along[l + 1]) / (2 * l + 1);
        moments[l] = times(phase, doppler * at_emission[l] + ray * slope);
        phase = times(phase, -u.inverse_s[l + 1] * CMPLX((l + 1) * u.K, u.k));
    }

    coefficients[0] = coefficients[1] = 0;
    for (int l = 1; l <= (int)lmax; l++) {
        const double complex b =
            sqrt(PI * l * (l + 1) / (2 * l + 1)) * (moments[l - 1] - moments[l + 1]);
        coefficients[2 * l] = creal(b);
        coefficients[2 * l + 1] = cimag(b);
    }
}

void bianchi_coefficients(const panel_rule *rule, const double *shapes, size_t count,
                          double redshift, size_t lmax, double *restrict coefficients, int threads)
{
#pragma omp parallel for schedule(dynamic, PATTERNS_PER_CHUNK)                                     \
    num_threads(threads) if (count > THREADED_FROM)
    for (size_t row = 0; row < count; row++)
        one_pattern(rule, shapes + 3 * row, redshift, lmax, coefficients + 2 * (lmax + 1) * row);
}
