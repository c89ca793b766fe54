/* The Fourier stage of a spherical harmonic transform: between legendre.h's phases and pixels.
 *
 * A pair of rings is the real and imaginary part of one complex sequence, in one lane. If a
 * bundle's rings differ in length, as near the poles, each lane's sum is a convolution with a chirp
 * of its own (Bluestein 1970), and all share one length of transform.
 * pycore/sky/ring_tables.py makes the tables, whose complex numbers are [re, im][lane].
 */
#ifndef PYCORE_RINGS_H
#define PYCORE_RINGS_H

#include <stddef.h>
#include <stdint.h>

#include "variants.h"

typedef struct {
    size_t orders; /* m runs below this */
    size_t length; /* of the Fourier transform */
    /* [m][+m, -m]: each order's factor, and its place in the sequence. */
    const void *factors;
    const int32_t *slots;
    /* The chirp's transform, or NULL if there is no convolution; and the factors after it. */
    const void *chirp;
    const void *last_factors;
    size_t longest_ring;
    /* A tile is as many steps along the northern or southern rings as there are lanes. This is
     * [tile][its place among the sequence's vectors, then each ring's place in a map], with -1 for
     * a ring whose pixels do not all follow each other in the map. */
    const int32_t *tile_places;
    size_t tiles;
    /* The rest, as [pixel][its place among the sequence's reals, its place in a map] */
    const int32_t *places;
    size_t pixels;
} ring_bundle;

typedef struct {
    const ring_bundle *bundles;
    size_t bundle_count;
    size_t map_size;
    /* exp(2 pi i k / root_count) as [k][re, im]. The count is the greatest length. */
    const void *roots;
    size_t root_count;
} ring_plan;

/* Both return -1 if memory runs out. `pixels` is [map][map_size]. */
typedef struct {
    int (*to_pixels)(const ring_plan *plan, size_t maps, const void *phases, void *pixels,
                     int threads);
    int (*from_pixels)(const ring_plan *plan, size_t maps, const void *pixels, void *phases,
                       int threads);
} ring_kernels;

DECLARE_VARIANTS(ring_kernels, rings)

#endif
