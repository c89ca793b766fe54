/* Gaussian numbers that depend only on a key and on their place, so any can be made at any time.
 *
 * Philox4x32-10 (Salmon et al. 2011) turns the counter (place / 4, part, row's low word, row's high
 * word) into two pairs of words, and the Box-Muller transform turns each pair into two numbers.
 * The radius has 39 bits, so the tails reach 7.4 sigma.
 *
 * Places come in groups of 32, from 8 counters. The cosines of their 16 pairs come first, and then
 * the sines. That order is the same for every instruction set.
 */
#ifndef PYCORE_NORMALS_H
#define PYCORE_NORMALS_H

#include <stddef.h>
#include <stdint.h>

#include "variants.h"

typedef struct {
    uint32_t key[2];
    uint32_t part; /* a row has an independent sequence for each */
    uint64_t first_row;
    size_t rows;
    size_t length;       /* of a row: below 2^34 */
    const float *scales; /* the standard deviation at each place */
} normal_rows;

typedef struct {
    /* Fills `values`, which is rows x length, or adds to it. */
    void (*draw)(const normal_rows *wanted, int adds, float *values, int threads);
    /* The two stages alone, for tests. `words` is a counter, which is replaced. */
    void (*philox)(const uint32_t key[2], uint32_t words[4]);
    void (*box_muller)(uint32_t radius_word, uint32_t angle_word, float pair[2]);
} normal_kernels;

DECLARE_SINGLE_VARIANTS(normal_kernels, normals)

#endif
