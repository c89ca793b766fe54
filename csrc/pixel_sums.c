#include "pixel_sums.h"

#include "lanes.h"

/* A tile's sums fill half of the registers. */
enum { TILE_MAPS = 4, TILE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2 };
/* So many pixels of every map and vector stay in the cache. Their sums are then added in double. */
enum { STRETCH = 2048 };

INLINE size_t lesser(size_t one, size_t other)
{
    return one < other ? one : other;
}

/* The sum over the lanes, and the products of the pixels from `first` that fill no vector. */
INLINE double finished(lanes sums, const real *left, const real *right, size_t first, size_t count)
{
    real total = 0;
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    for (size_t pixel = first; pixel < count; pixel++)
        total += left[pixel] * right[pixel];
    return total;
}

/* Adds `count` pixels to the products of the first few maps and vectors. If too few are left, the
 * last is repeated and its sums are dropped. */
INLINE void add_tile(const real *maps, size_t maps_left, const real *vectors, size_t vectors_left,
                     size_t length, size_t count, double *products, size_t width)
{
    const real *left[TILE_MAPS];
    const real *right[TILE_VECTORS];
    for (size_t i = 0; i < TILE_MAPS; i++)
        left[i] = maps + lesser(i, maps_left - 1) * length;
    for (size_t j = 0; j < TILE_VECTORS; j++)
        right[j] = vectors + lesser(j, vectors_left - 1) * length;

    lanes sums[TILE_MAPS][TILE_VECTORS] = {{{0}}};
    size_t pixel = 0;
    for (; pixel + LANES <= count; pixel += LANES) {
        UNROLLED
        for (size_t i = 0; i < TILE_MAPS; i++) {
            const lanes values = *(const lanes *)(left[i] + pixel);
            UNROLLED
            for (size_t j = 0; j < TILE_VECTORS; j++)
                sums[i][j] += values * *(const lanes *)(right[j] + pixel);
        }
    }

    UNROLLED
    for (size_t i = 0; i < TILE_MAPS; i++) {
        UNROLLED
        for (size_t j = 0; j < TILE_VECTORS; j++) {
            if (i < maps_left && j < vectors_left)
                products[i * width + j] += finished(sums[i][j], left[i], right[j], pixel, count);
        }
    }
}

static void products(const void *maps, size_t map_count, const void *vectors, size_t vector_count,
                     size_t length, double *sums)
{
    for (size_t index = 0; index < map_count * vector_count; index++)
        sums[index] = 0;

    for (size_t first = 0; first < length; first += STRETCH) {
        const size_t count = lesser(STRETCH, length - first);
        for (size_t i = 0; i < map_count; i += TILE_MAPS) {
            for (size_t j = 0; j < vector_count; j += TILE_VECTORS)
                add_tile((const real *)maps + i * length + first, map_count - i,
                         (const real *)vectors + j * length + first, vector_count - j, length,
                         count, sums + i * vector_count + j, vector_count);
        }
    }
}

INLINE double dot(const real *left, const real *right, size_t count)
{
    lanes sums = {0};
    size_t pixel = 0;
    for (; pixel + LANES <= count; pixel += LANES)
        sums += *(const lanes *)(left + pixel) * *(const lanes *)(right + pixel);
    return finished(sums, left, right, pixel, count);
}

/* A pixel's antipode lies half a turn along the mirror image of its ring. */
static double antipodal(const void *map, size_t nside)
{
    const real *north = map;
    const real *south = north + 12 * nside * nside;
    double total = 0;
    for (size_t ring = 1; ring <= 2 * nside; ring++) {
        const size_t half = 2 * lesser(ring, nside);
        south -= 2 * half;
        const double sum = dot(north, south + half, half) + dot(north + half, south, half);
        total += north == south ? sum : 2 * sum;
        north += 2 * half;
    }
    return total;
}

const pixel_sums VARIANT(pixel_sums) = {products, antipodal};
