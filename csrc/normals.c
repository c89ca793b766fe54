#include "normals.h"

#include <math.h>
#include <string.h>

#include "lanes.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* A word in the low half of each lane. Nothing reads the high half. */
typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

enum {
    ROUNDS = 10,
    COUNTERS_IN_VECTOR = VECTOR_BYTES / sizeof(uint64_t),
    /* Independent vectors at a time, which hide the latency of the products. */
    CHAINS = VECTOR_BYTES == 64 ? 4 : 2,
    GROUP_PAIRS = 16,
    /* The numbers that are made at a time. Their words stay in the fastest cache. */
    RUN = 256,
    /* Fewer numbers than this do not repay waking threads. */
    THREADED_FROM = 1 << 16,
};

static const uint32_t MULTIPLIERS[2] = {0xD2511F53, 0xCD9E8D57};
static const uint32_t KEY_STEPS[2] = {0x9E3779B9, 0xBB67AE85};
static const uint32_t ROOT_HALF_BITS = 0x3F3504F3;
static const float LN_2 = 0.69314718056f;
static const float PI = 3.14159265359f;

INLINE words repeated(uint32_t word)
{
    return (words){0} + word;
}

/* All 64 bits. Compilers would multiply the high halves too. */
INLINE words product(words a, words b)
{
#if defined(__AVX512F__)
    return (words)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (words)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (words)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
    return (a & UINT32_MAX) * (b & UINT32_MAX);
#endif
}

/* Philox4x32, in place. */
INLINE void scramble(const uint32_t key[2], words state[CHAINS][4])
{
    UNROLLED
    for (uint32_t round = 0; round < ROUNDS; round++) {
        UNROLLED
        for (size_t chain = 0; chain < CHAINS; chain++) {
            words *x = state[chain];
            const words first = product(x[0], repeated(MULTIPLIERS[0]));
            const words second = product(x[2], repeated(MULTIPLIERS[1]));
            x[0] = (second >> 32) ^ x[1] ^ repeated(key[0] + round * KEY_STEPS[0]);
            x[1] = second;
            x[2] = (first >> 32) ^ x[3] ^ repeated(key[1] + round * KEY_STEPS[1]);
            x[3] = first;
        }
    }
}

INLINE void store_in_turn(uint32_t *place, words even, words odd)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const words both = (even & UINT32_MAX) | (odd << 32);
#else
    const words both = (odd & UINT32_MAX) | (even << 32);
#endif
    memcpy(place, &both, sizeof both);
}

/* The pairs of words for the run of numbers from `start` on. */
INLINE void fill_words(const normal_rows *wanted, uint64_t row, size_t start,
                       uint32_t *restrict radius_words, uint32_t *restrict angle_words)
{
    words lane_offsets = {0};
    UNROLLED
    for (size_t lane = 0; lane < COUNTERS_IN_VECTOR; lane++)
        lane_offsets[lane] = lane;

    for (size_t first = 0; first < RUN / 4; first += CHAINS * COUNTERS_IN_VECTOR) {
        words state[CHAINS][4];
        UNROLLED
        for (size_t chain = 0; chain < CHAINS; chain++) {
            state[chain][0] = lane_offsets + (start / 4 + first + chain * COUNTERS_IN_VECTOR);
            state[chain][1] = repeated(wanted->part);
            state[chain][2] = repeated((uint32_t)row);
            state[chain][3] = repeated((uint32_t)(row >> 32));
        }
        scramble(wanted->key, state);
        UNROLLED
        for (size_t chain = 0; chain < CHAINS; chain++) {
            const size_t pair = 2 * (first + chain * COUNTERS_IN_VECTOR);
            store_in_turn(radius_words + pair, state[chain][0], state[chain][2]);
            store_in_turn(angle_words + pair, state[chain][1], state[chain][3]);
        }
    }
}

/* For 0 < u <= 1. With u = 2^e m and m within a factor sqrt(2) of 1, it sums the series of
 * ln m = 2 artanh((m - 1) / (m + 1)). */
INLINE float minus_two_ln(float u)
{
    uint32_t bits;
    memcpy(&bits, &u, sizeof bits);
    const int32_t exponent = (int32_t)(bits - ROOT_HALF_BITS) >> 23;
    bits -= (uint32_t)exponent << 23;
    float m;
    memcpy(&m, &bits, sizeof m);

    const float s = (1 - m) / (1 + m);
    const float q = s * s;
    const float series = 4 + q * (4.f / 3 + q * (4.f / 5 + q * (4.f / 7 + q * (4.f / 9))));
    return s * series - 2 * LN_2 * (float)exponent;
}

/* The angle takes its word's top 24 bits, and half a turn from the other word's lowest bit. The
 * radius takes all the rest. */
INLINE void to_normals(uint32_t radius_word, uint32_t angle_word, float *cosine, float *sine)
{
    const float fine_part = ((float)(int32_t)(angle_word & 0xFF) + 0.5f) * 0x1p-39f;
    const float uniform = (float)(int32_t)(radius_word >> 1) * 0x1p-31f + fine_part;
    const float length = sqrtf(minus_two_ln(uniform));
    const float radius = radius_word & 1 ? -length : length;

    /* Half the angle lies within pi / 4 of zero, where short Taylor series serve. */
    const float half = ((float)((int32_t)angle_word >> 8) + 0.5f) * (PI * 0x1p-25f);
    const float q = half * half;
    const float c = 1 + q * (-1.f / 2 + q * (1.f / 24 + q * (-1.f / 720 + q * (1.f / 40320))));
    const float s =
        half * (1 + q * (-1.f / 6 + q * (1.f / 120 + q * (-1.f / 5040 + q * (1.f / 362880)))));
    *cosine = radius * (c - s) * (c + s);
    *sine = radius * 2 * s * c;
}

INLINE int are_all_zero(const float *scales, size_t count)
{
    if (scales[0] != 0)
        return 0;
    int any = 0;
    for (size_t i = 0; i < count; i++)
        any |= scales[i] != 0;
    return !any;
}

static void draw_row(const normal_rows *wanted, uint64_t row, int adds, float *restrict values)
{
    _Alignas(CACHE_LINE_BYTES) uint32_t radius_words[RUN / 2];
    _Alignas(CACHE_LINE_BYTES) uint32_t angle_words[RUN / 2];
    _Alignas(CACHE_LINE_BYTES) float normals[RUN];

    for (size_t start = 0; start < wanted->length; start += RUN) {
        const size_t count = wanted->length - start < RUN ? wanted->length - start : RUN;
        const float *restrict scales = wanted->scales + start;
        if (adds && are_all_zero(scales, count))
            continue;

        fill_words(wanted, row, start, radius_words, angle_words);
        for (size_t first = 0; first < RUN / 2; first += GROUP_PAIRS) {
            float *group = normals + 2 * first;
#pragma omp simd
            for (size_t i = 0; i < GROUP_PAIRS; i++)
                to_normals(radius_words[first + i], angle_words[first + i], group + i,
                           group + GROUP_PAIRS + i);
        }

        if (adds)
            for (size_t i = 0; i < count; i++)
                values[start + i] += scales[i] * normals[i];
        else
            for (size_t i = 0; i < count; i++)
                values[start + i] = scales[i] * normals[i];
    }
}

static void draw(const normal_rows *wanted, int adds, float *values, int threads)
{
#pragma omp parallel for num_threads(threads) if (wanted->rows * wanted->length > THREADED_FROM)
    for (size_t row = 0; row < wanted->rows; row++)
        draw_row(wanted, wanted->first_row + row, adds, values + row * wanted->length);
}

static void philox(const uint32_t key[2], uint32_t counter[4])
{
    words state[CHAINS][4];
    for (size_t chain = 0; chain < CHAINS; chain++)
        for (size_t i = 0; i < 4; i++)
            state[chain][i] = repeated(counter[i]);
    scramble(key, state);
    for (size_t i = 0; i < 4; i++)
        counter[i] = (uint32_t)state[0][i][0];
}

static void box_muller(uint32_t radius_word, uint32_t angle_word, float pair[2])
{
    to_normals(radius_word, angle_word, pair, pair + 1);
}

const normal_kernels VARIANT(normals) = {draw, philox, box_muller};
