/* The likelihood ratio exp(a q - a^2 F / 2) as a density of the amplitude a, on an interval. */
#ifndef PYCORE_AMPLITUDE_H
#define PYCORE_AMPLITUDE_H

#include <stdint.h>

/* Uniform on (0, 1), by SplitMix64 (Steele, Lea and Flood 2014). */
static inline double uniform(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    bits ^= bits >> 31;
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

/* The logarithm of the ratio's mean over the interval. */
double amplitude_ln_mean(double q, double information, double low, double high);

/* An amplitude from that density. It advances the seed. */
double amplitude_draw(double q, double information, double low, double high, uint64_t *seed);

#endif
