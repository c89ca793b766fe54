#include "disc_variance.h"

#include <stdlib.h>
#include <string.h>

#include "lanes.h"

/* The modes at so many pixels stay in the cache while every sky is multiplied by them. */
enum { PIXELS_AT_ONCE = 1024 };

/* Of the pixels and of their squares, with a sky in each lane. */
typedef struct {
    lanes first;
    lanes second;
} moments;

/* The skies that share the vectors. If they are too few, the last is repeated. */
typedef struct {
    const real *maps[LANES];
    const real *modes;
    size_t pixels;
    lanes amounts[FITTED_MODES];
} sky_group;

/* The next LANES values, or the `left` that there are and then zeros. */
INLINE lanes load(const real *values, size_t left)
{
    if (left >= LANES)
        return *(const lanes *)values;
    lanes padded = {0};
    memcpy(&padded, values, left * sizeof(real));
    return padded;
}

/* Writes the vector, or its first lanes if only `left` fit. */
INLINE void store(real *place, lanes values, size_t left)
{
    if (left >= LANES)
        *(lanes *)place = values;
    else
        memcpy(place, &values, left * sizeof(real));
}

/* Adds each sky's products with the modes, over the pixels from `start` to `end`. */
static void add_products(const sky_group *group, size_t start, size_t end,
                         double products[FITTED_MODES][LANES])
{
    lanes by_sky[FITTED_MODES][LANES];
    for (size_t sky = 0; sky < LANES; sky++) {
        lanes sums[FITTED_MODES] = {{0}};
        for (size_t pixel = start; pixel < end; pixel += LANES) {
            const lanes values = load(group->maps[sky] + pixel, end - pixel);
            const real *modes = group->modes + pixel;
            UNROLLED
            for (size_t mode = 0; mode < FITTED_MODES; mode++)
                sums[mode] += values * load(modes + mode * group->pixels, end - pixel);
        }
        UNROLLED
        for (size_t mode = 0; mode < FITTED_MODES; mode++)
            by_sky[mode][sky] = sums[mode];
    }
    for (size_t mode = 0; mode < FITTED_MODES; mode++) {
        const lanes totals = sums_across(by_sky[mode]);
        for (size_t sky = 0; sky < LANES; sky++)
            products[mode][sky] += totals[sky];
    }
}

static void fit_amounts(sky_group *group, const double *inverse)
{
    double products[FITTED_MODES][LANES] = {{0}};
    for (size_t start = 0; start < group->pixels; start += PIXELS_AT_ONCE) {
        const size_t end = start + PIXELS_AT_ONCE;
        add_products(group, start, end < group->pixels ? end : group->pixels, products);
    }
    for (size_t mode = 0; mode < FITTED_MODES; mode++) {
        for (size_t sky = 0; sky < LANES; sky++) {
            double amount = 0;
            for (size_t other = 0; other < FITTED_MODES; other++)
                amount += inverse[mode * FITTED_MODES + other] * products[other][sky];
            group->amounts[mode][sky] = (real)amount;
        }
    }
}

/* running[i] becomes the moments of the band's first i pixels, less the fit. */
static void sum_band(const sky_group *group, size_t start, size_t end, moments *restrict running)
{
    moments sums = {{0}, {0}};
    *running++ = sums;
    for (size_t pixel = start; pixel < end; pixel += LANES) {
        const size_t left = end - pixel;
        lanes values[LANES];
        UNROLLED
        for (size_t sky = 0; sky < LANES; sky++)
            values[sky] = load(group->maps[sky] + pixel, left);
        transpose(values);

        for (size_t i = 0; i < LANES && i < left; i++) {
            const real *modes = group->modes + pixel + i;
            lanes rest = (values[i] - group->amounts[0]) * modes[0];
            UNROLLED
            for (size_t mode = 1; mode < FITTED_MODES; mode++)
                rest -= group->amounts[mode] * modes[mode * group->pixels];
            sums.first += rest;
            sums.second += rest * rest;
            *running++ = sums;
        }
    }
}

static void add_slices(const disc_table *table, size_t band, const moments *restrict running,
                       moments *restrict discs)
{
    for (size_t slice = table->band_slices[band]; slice < table->band_slices[band + 1]; slice++) {
        const uint16_t *runs = table->runs + slice * RUNS_IN_SLICE * 2;
        moments sums = {{0}, {0}};
        UNROLLED
        for (size_t run = 0; run < RUNS_IN_SLICE; run++) {
            const moments *start = running + runs[2 * run];
            const moments *end = running + runs[2 * run + 1];
            sums.first += end->first - start->first;
            sums.second += end->second - start->second;
        }
        discs[table->owners[slice]].first += sums.first;
        discs[table->owners[slice]].second += sums.second;
    }
}

static void write_variances(const disc_table *table, const moments *discs, size_t count,
                            real *variances)
{
    for (size_t first = 0; first < table->disc_count; first += LANES) {
        const size_t left = table->disc_count - first;
        lanes values[LANES] = {{0}};
        for (size_t i = 0; i < LANES && i < left; i++) {
            const real share = (real)(1 / table->counts[first + i]);
            const lanes mean = discs[first + i].first * share;
            values[i] = discs[first + i].second * share - mean * mean;
        }
        transpose(values);
        for (size_t sky = 0; sky < count; sky++)
            store(variances + sky * table->disc_count + first, values[sky], left);
    }
}

static size_t longest_band(const disc_table *table)
{
    size_t longest = 0;
    for (size_t band = 0; band < table->band_count; band++) {
        const size_t length = table->band_pixels[band + 1] - table->band_pixels[band];
        longest = length > longest ? length : longest;
    }
    return longest;
}

/* For at most LANES skies. */
static int measure_group(const disc_table *table, const mode_fit *fit, const real *maps,
                         size_t count, real *variances)
{
    const size_t needed = table->disc_count + longest_band(table) + 1;
    moments *discs = aligned_alloc(sizeof(moments), needed * sizeof(moments));
    if (!discs)
        return 1;
    moments *running = discs + table->disc_count;
    memset(discs, 0, table->disc_count * sizeof(moments));

    sky_group group = {.modes = fit->modes, .pixels = table->band_pixels[table->band_count]};
    for (size_t sky = 0; sky < LANES; sky++)
        group.maps[sky] = maps + (sky < count ? sky : count - 1) * group.pixels;
    fit_amounts(&group, fit->inverse);

    for (size_t band = 0; band < table->band_count; band++) {
        sum_band(&group, table->band_pixels[band], table->band_pixels[band + 1], running);
        add_slices(table, band, running, discs);
    }
    write_variances(table, discs, count, variances);
    free(discs);
    return 0;
}

static int measure(const disc_table *table, const mode_fit *fit, const void *maps, size_t count,
                   void *variances, int threads)
{
    const size_t pixels = table->band_pixels[table->band_count];
    int status = 0;
#pragma omp parallel for num_threads(threads) reduction(| : status) if (count > LANES)
    for (size_t first = 0; first < count; first += LANES) {
        const size_t left = count - first;
        status |= measure_group(table, fit, (const real *)maps + first * pixels,
                                left < LANES ? left : LANES,
                                (real *)variances + first * table->disc_count);
    }
    return status;
}

const disc_variance VARIANT(disc_variance) = {measure};
