#include "rings.h"

#include <string.h>

#include "lane_fft.h"

/* One bundle's phases and pixels are far apart in memory, so they are asked for this much early. */
enum {
    PREFETCH_ORDERS = 12,
    PREFETCH_PIXELS = 256,
    PIXELS_PER_PREFETCH = 8,
    PREFETCH_TILES = 2,
};

INLINE void prefetch(const complex_lanes *phases, size_t m, size_t orders, size_t stride)
{
    if (m + PREFETCH_ORDERS < orders)
        for (size_t byte = 0; byte < 2 * sizeof *phases; byte += CACHE_LINE_BYTES)
            __builtin_prefetch((const char *)(phases + (m + PREFETCH_ORDERS) * stride) + byte);
}

/* The northern and southern rings' vectors alternate in `values`. */
INLINE void copy_tile(lanes *restrict values, const int32_t *starts, real *restrict pixels,
                      const int is_adjoint)
{
    lanes rows[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        if (!is_adjoint)
            rows[i] = values[2 * i];
        else if (starts[i] >= 0)
            rows[i] = *(const lanes *)(pixels + starts[i]);
        else
            rows[i] = (lanes){0};
    }
    transpose(rows);
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        if (is_adjoint)
            values[2 * i] = rows[i];
        else if (starts[i] >= 0)
            *(lanes *)(pixels + starts[i]) = rows[i];
    }
}

/* Between a bundle's sequence and a map, in either direction. */
INLINE void copy_pixels(const ring_bundle *bundle, real *restrict values, real *restrict pixels,
                        const int is_adjoint)
{
    for (size_t tile = 0; tile < bundle->tiles; tile++) {
        const int32_t *places = bundle->tile_places + tile * (1 + LANES);
        if (tile + PREFETCH_TILES < bundle->tiles) {
            const int32_t *later = places + PREFETCH_TILES * (1 + LANES) + 1;
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                __builtin_prefetch(pixels + (later[i] + LANES - 1));
        }
        copy_tile((lanes *)values + places[0], places + 1, pixels, is_adjoint);
    }

    for (size_t start = 0; start < bundle->pixels; start += PIXELS_PER_PREFETCH) {
        const int32_t *places = bundle->places + 2 * start;
        const size_t left = bundle->pixels - start;
        if (left > PREFETCH_PIXELS)
            __builtin_prefetch(pixels + places[2 * PREFETCH_PIXELS + 1]);
        UNROLLED
        for (size_t i = 0; i < PIXELS_PER_PREFETCH; i++) {
            if (i == left)
                return;
            if (is_adjoint)
                values[places[2 * i]] = pixels[places[2 * i + 1]];
            else
                pixels[places[2 * i + 1]] = values[places[2 * i]];
        }
    }
}

/* `phases` has the even and the odd part for each m, `stride` apart. */
static void bundle_to_pixels(const ring_bundle *bundle, unit_roots roots,
                             const complex_lanes *phases, size_t stride, complex_lanes *sequence,
                             real *restrict pixels)
{
    const complex_lanes *factors = bundle->factors;
    memset(sequence, 0, bundle->length * sizeof *sequence);
    for (size_t m = 0; m < bundle->orders; m++) {
        prefetch(phases, m, bundle->orders, stride);
        const complex_lanes north = plus(phases[m * stride], phases[m * stride + 1]);
        const complex_lanes south = minus(phases[m * stride], phases[m * stride + 1]);
        const complex_lanes positive = plus(north, times_i(south));
        const complex_lanes negative = conjugate(minus(north, times_i(south)));
        /* m = 0 is counted twice, by halves, which drops its imaginary part. */
        const real weight = m == 0 ? 0.5 : 1.0;
        const complex_lanes both[2] = {positive, negative};
        UNROLLED
        for (size_t sign = 0; sign < 2; sign++) {
            const complex_lanes term = times(both[sign], factors[2 * m + sign]);
            complex_lanes *slot = sequence + bundle->slots[2 * m + sign];
            slot->re += weight * term.re;
            slot->im += weight * term.im;
        }
    }

    if (bundle->chirp) {
        const complex_lanes *chirp = bundle->chirp;
        const complex_lanes *last_factors = bundle->last_factors;
        to_frequencies(sequence, bundle->length, roots);
        for (size_t k = 0; k < bundle->length; k++)
            sequence[k] = times(sequence[k], chirp[k]);
        from_frequencies(sequence, bundle->length, roots);
        for (size_t j = 0; j < bundle->longest_ring; j++)
            sequence[j] = times(sequence[j], last_factors[j]);
    } else {
        from_frequencies(sequence, bundle->length, roots);
    }

    copy_pixels(bundle, (real *)sequence, pixels, 0);
}

/* The adjoint of bundle_to_pixels. */
static void bundle_from_pixels(const ring_bundle *bundle, unit_roots roots,
                               real *restrict pixels, complex_lanes *sequence,
                               complex_lanes *phases, size_t stride)
{
    memset(sequence, 0, bundle->length * sizeof *sequence);
    copy_pixels(bundle, (real *)sequence, pixels, 1);

    if (bundle->chirp) {
        const complex_lanes *chirp = bundle->chirp;
        const complex_lanes *last_factors = bundle->last_factors;
        for (size_t j = 0; j < bundle->longest_ring; j++)
            sequence[j] = times(sequence[j], conjugate(last_factors[j]));
        to_frequencies(sequence, bundle->length, roots);
        for (size_t k = 0; k < bundle->length; k++)
            sequence[k] = times(sequence[k], conjugate(chirp[k]));
        from_frequencies(sequence, bundle->length, roots);
    } else {
        to_frequencies(sequence, bundle->length, roots);
    }

    const complex_lanes *factors = bundle->factors;
    const real half = 0.5;
    for (size_t m = 0; m < bundle->orders; m++) {
        prefetch(phases, m, bundle->orders, stride);
        const int32_t *slots = bundle->slots + 2 * m;
        const complex_lanes positive = times(sequence[slots[0]], conjugate(factors[2 * m]));
        const complex_lanes negative = times(conjugate(sequence[slots[1]]), factors[2 * m + 1]);
        complex_lanes north = plus(positive, negative);
        complex_lanes south = times_i(minus(negative, positive));
        if (m == 0) {
            north.im = (lanes){0};
            south.im = (lanes){0};
        }
        const complex_lanes even = plus(north, south);
        const complex_lanes odd = minus(north, south);
        phases[m * stride] = (complex_lanes){half * even.re, half * even.im};
        phases[m * stride + 1] = (complex_lanes){half * odd.re, half * odd.im};
    }
}

/* It only reads the side that it comes from. */
static int transform_all(const ring_plan *plan, size_t maps, complex_lanes *phases, real *pixels,
                         int is_adjoint, int threads)
{
    const unit_roots roots = {plan->roots, plan->root_count};
    const size_t stride = 2 * maps * plan->bundle_count;
    int failed = 0;
#pragma omp parallel reduction(| : failed) num_threads(threads)
    {
        complex_lanes *sequence = aligned_alloc(CACHE_LINE_BYTES, roots.count * sizeof *sequence);
        failed |= !sequence;
#pragma omp for schedule(dynamic)
        for (size_t task = 0; task < plan->bundle_count * maps; task++) {
            if (!sequence)
                continue;
            /* Maps vary fastest, so that a bundle's tables stay in the cache. */
            const size_t index = task / maps;
            const size_t map = task % maps;
            complex_lanes *own_phases = phases + 2 * (map * plan->bundle_count + index);
            real *own_pixels = pixels + map * plan->map_size;
            const ring_bundle *bundle = plan->bundles + index;
            if (is_adjoint)
                bundle_from_pixels(bundle, roots, own_pixels, sequence, own_phases, stride);
            else
                bundle_to_pixels(bundle, roots, own_phases, stride, sequence, own_pixels);
        }
        free(sequence);
    }
    return -failed;
}

static int to_pixels(const ring_plan *plan, size_t maps, const void *phases, void *pixels,
                     int threads)
{
    return transform_all(plan, maps, (complex_lanes *)phases, pixels, 0, threads);
}

static int from_pixels(const ring_plan *plan, size_t maps, const void *pixels, void *phases,
                       int threads)
{
    return transform_all(plan, maps, phases, (real *)pixels, 1, threads);
}

const ring_kernels VARIANT(rings) = {to_pixels, from_pixels};
