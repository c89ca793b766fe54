#include "amplitude.h"

#include <math.h>

static const double ROOT_TWO_PI = 2.5066282746310002;
static const double ROOT_HALF = 0.7071067811865476;
/* Below this value of a^2 F the quadratic term is nothing, and the error functions would cancel. */
static const double FLAT = 1e-8;
/* In standard deviations: where erfc nears underflow. */
static const double FAR_TAIL = 25.0;
/* In standard deviations: how far from the peak a draw may lie. */
static const double REACH = 7.0;

/* The integral of exp(-x t - t^2 / 2) over t > 0, for x >= 0. */
static double mills_ratio(double x)
{
    if (x < FAR_TAIL)
        return ROOT_TWO_PI / 2 * exp(x * x / 2) * erfc(x * ROOT_HALF);
    const double u = 1 / (x * x);
    return (1 - u * (1 - 3 * u * (1 - 5 * u))) / x;
}

/* The same integral, up to t = width. */
static double falling_integral(double x, double width)
{
    return mills_ratio(x) - exp(-width * (x + width / 2)) * mills_ratio(x + width);
}

/* sqrt(F), which is one over the amplitude's standard deviation. */
static double root_of(double information, double low, double high)
{
    return sqrt(fmax(information, FLAT / fmax(low * low, high * high)));
}

double amplitude_ln_mean(double q, double information, double low, double high)
{
    const double root = root_of(information, low, high);
    /* The interval, in standard deviations from the best fit. */
    const double start = low * root - q / root;
    const double end = high * root - q / root;
    const double width = (high - low) * root;
    const double peak = fmin(fmax(q / (root * root), low), high);

    double integral;
    if (start > 0)
        integral = falling_integral(start, width);
    else if (end < 0)
        integral = falling_integral(-end, width);
    else
        integral = ROOT_TWO_PI / 2 * (erf(end * ROOT_HALF) - erf(start * ROOT_HALF));
    return peak * (q - peak * root * root / 2) + log(integral / width);
}

double amplitude_draw(double q, double information, double low, double high, uint64_t *seed)
{
    const double root = root_of(information, low, high);
    const double peak = fmin(fmax(q / (root * root), low), high);
    const double slope = q - peak * root * root;

    if (fabs(slope) > root) { /* piled on an end: an exponential bounds it */
        const double within = -expm1(-fabs(slope) * (high - low));
        for (;;) {
            const double step = log1p(-within * uniform(seed)) / slope;
            if (!(log(uniform(seed)) > -step * step * root * root / 2))
                return peak + step;
        }
    }

    const double first = fmax(low, peak - REACH / root);
    const double last = fmin(high, peak + REACH / root);
    for (;;) {
        const double step = first + (last - first) * uniform(seed) - peak;
        /* Written so that a NaN ends it too. */
        if (!(log(uniform(seed)) > step * (slope - step * root * root / 2)))
            return peak + step;
    }
}
