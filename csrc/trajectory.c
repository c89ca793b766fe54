#include "trajectory.h"

#include <math.h>

/* Stand-ins for zero, by which one can divide. */
static const double SMALLEST_Y = 1e-8;
static const double SMALLEST_SQUARE = 1e-300;
/* Below this y the terms of `bend` cancel, and its limit takes their place. */
static const double SERIES_BELOW = 1e-4;

/* What the chain rule needs of the map from (z, t) to (v, alpha). */
typedef struct {
    double across;   /* dv/dz at right angles to z */
    double along;    /* dv/dz along z */
    double by_alpha; /* dv/dalpha = by_alpha z */
    double alpha_by_t;
    double prior_by_z; /* dln_prior/dz = prior_by_z z */
    double prior_by_t;
} chart;

static double dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static chart locate(const modulation_target *target, const double position[4],
                    modulation_point *point)
{
    const double range = target->alpha_max - target->alpha_min;
    const double t = position[3];
    const double fraction = 1 / (1 + exp(-t));
    const double alpha = target->alpha_min + range * fraction;
    const double *ln_multipole = target->ln_multipole;

    /* From each l, a whole sky measures each component of v with an inverse variance of
     * (2 l + 1) f^2 2/3. */
    double precision = 0.0;
    double precision_slope = 0.0;
    for (int l = target->lmin; l <= target->lmax; l++) {
        const double f = range > 0 ? exp(alpha * ln_multipole[l]) : 1.0;
        target->shape[l] = f;
        const double term = (2 * l + 1) * f * f * 2 / 3;
        precision += term;
        precision_slope += 2 * ln_multipole[l] * term;
    }

    const double radius = target->largest_amplitude / target->shape[target->lmin];
    const double ln_radius_slope = -ln_multipole[target->lmin];
    const double prior_precision = 2 / (radius * radius);
    precision += prior_precision;
    precision_slope -= 2 * ln_radius_slope * prior_precision;
    const double width = 1 / sqrt(precision);
    const double ln_width_slope = -precision_slope / (2 * precision);

    chart map = {
        .across = width,
        .along = width,
        .by_alpha = width * ln_width_slope,
        .alpha_by_t = range * fraction * (1 - fraction),
        .prior_by_z = 0.0,
        .prior_by_t = 0.0,
    };
    double prior_by_alpha = 3 * ln_width_slope;
    point->ln_prior = 3 * log(width);
    if (isfinite(radius)) {
        const double scale = width / radius;
        const double y = fmax(scale * sqrt(dot(position, position)), SMALLEST_Y);
        const double squeeze = tanh(y) / y;
        const double ln_sech = log(2.0) - y - log1p(exp(-2 * y));
        const double sech2 = exp(2 * ln_sech);
        /* The derivative of ln(sech^2 y squeeze^2) by y, over y. */
        const double bend =
            y < SERIES_BELOW ? -10.0 / 3 : 2 * (sech2 / squeeze - 1) / (y * y) - 2 * squeeze;
        const double ln_scale_slope = ln_width_slope - ln_radius_slope;

        map.across = width * squeeze;
        map.along = width * sech2;
        map.by_alpha = ln_radius_slope * map.across + ln_scale_slope * map.along;
        map.prior_by_z = bend * scale * scale;
        point->ln_prior = log(0.75 / acos(-1.0)) + 3 * log(scale) + 2 * ln_sech + 2 * log(squeeze);
        prior_by_alpha = (3 + bend * y * y) * ln_scale_slope;
    }
    if (range > 0) {
        point->ln_prior -= fabs(t) + 2 * log1p(exp(-fabs(t)));
        map.prior_by_t = prior_by_alpha * map.alpha_by_t + 1 - 2 * fraction;
    }

    point->alpha = alpha;
    for (int i = 0; i < 3; i++)
        point->vector[i] = map.across * position[i];
    return map;
}

void trajectory_locate(const modulation_target *target, const double position[4],
                       modulation_point *point)
{
    locate(target, position, point);
}

void trajectory_evaluate(const modulation_target *target, const double position[4],
                         modulation_point *point)
{
    const chart map = locate(target, position, point);
    modulation_energy energy = {0};
    const int failed =
        modulation_evaluate(target->space, point->vector, target->shape, target->ln_multipole,
                            target->inverse_spectrum, target->power, &energy);
    point->energy = failed ? INFINITY : energy.value - point->ln_prior;

    const double outward = dot(energy.by_vector, position);
    const double squared = fmax(dot(position, position), SMALLEST_SQUARE);
    for (int i = 0; i < 3; i++)
        point->gradient[i] =
            map.across * energy.by_vector[i] +
            ((map.along - map.across) * outward / squared - map.prior_by_z) * position[i];
    point->gradient[3] =
        (energy.by_index + map.by_alpha * outward) * map.alpha_by_t - map.prior_by_t;
}

static void leapfrog(const modulation_target *target, const double *inverse_mass, double step,
                     double position[4], double momentum[4], modulation_point *point)
{
    for (int i = 0; i < 4; i++)
        momentum[i] -= step / 2 * point->gradient[i];
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            position[i] += step * inverse_mass[4 * i + j] * momentum[j];
    trajectory_evaluate(target, position, point);
    for (int i = 0; i < 4; i++)
        momentum[i] -= step / 2 * point->gradient[i];
}

void trajectory_run(const modulation_target *target, const double *inverse_mass, double step,
                    int steps, int forest_ruth, double position[4], double momentum[4],
                    modulation_point *point)
{
    /* Forest and Ruth's fourth-order step is three leapfrog steps, the middle one backwards. */
    const double outer = 1 / (2 - cbrt(2.0));
    const double fractions[3] = {outer, 1 - 2 * outer, outer};
    for (int i = 0; i < steps * (forest_ruth ? 3 : 1) && isfinite(point->energy); i++)
        leapfrog(target, inverse_mass, forest_ruth ? step * fractions[i % 3] : step, position,
                 momentum, point);
}
