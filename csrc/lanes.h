/* For a file that is built once for each instruction set and precision, as meson.build lists.
 *
 * It sees `real`, and `lanes`, a vector of LANES of them that fills one register. It exports one
 * struct of functions, named VARIANT(name); see variants.h.
 */
#ifndef PYCORE_LANES_H
#define PYCORE_LANES_H

#include <stddef.h>
#include <stdint.h>

#include "simd.h"
#include "variants.h"

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if REAL_BYTES == 4
typedef float real;
typedef int32_t lane_number;
#else
typedef double real;
typedef int64_t lane_number;
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)
/* It may lie at any address, though one on a cache line is faster. */
typedef real lanes __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));

#define JOINED(name, suffix) name##_##suffix
#define EXPANDED(name, suffix) JOINED(name, suffix)
#define VARIANT(name) EXPANDED(name, VARIANT_SUFFIX)

/* A loop of a fixed length, whose arrays must become registers. */
#define UNROLLED _Pragma("GCC unroll 32")

/* Stops the compiler from loading a vector again for each use. */
#if defined(__x86_64__)
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value) (void)(value)
#endif

#if LANES == 16
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif LANES == 8
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#elif LANES == 4
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#else
#define EVEN_LANES 0, 2
#define ODD_LANES 1, 3
#endif

#if defined(__clang__)
#define SHUFFLED(first, second, numbers) __builtin_shufflevector(first, second, numbers)
#else
typedef lane_number lane_numbers __attribute__((vector_size(VECTOR_BYTES)));
#define SHUFFLED(first, second, numbers) __builtin_shuffle(first, second, (lane_numbers){numbers})
#endif

/* Swaps the rows and columns of LANES vectors. */
INLINE void transpose(lanes *rows)
{
    UNROLLED
    for (size_t step = 1; step < LANES; step *= 2) {
        lanes dealt[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            dealt[i] = SHUFFLED(rows[2 * i], rows[2 * i + 1], EVEN_LANES);
            dealt[LANES / 2 + i] = SHUFFLED(rows[2 * i], rows[2 * i + 1], ODD_LANES);
        }
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            rows[i] = dealt[i];
    }
}

/* The sums of neighbouring lanes: those of the first vector, and then those of the second. */
INLINE lanes pair_sums(lanes first, lanes second)
{
    return SHUFFLED(first, second, EVEN_LANES) + SHUFFLED(first, second, ODD_LANES);
}

/* Lane i of the result is the sum over the lanes of vectors[i], added in one order for all i.
 * There are LANES vectors, which are overwritten. */
INLINE lanes sums_across(lanes *vectors)
{
    UNROLLED
    for (size_t count = LANES / 2; count > 0; count /= 2) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            vectors[i] = pair_sums(vectors[2 * i], vectors[2 * i + 1]);
    }
    return vectors[0];
}

#endif
