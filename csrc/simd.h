/* VECTORISED builds a function for several x86-64 levels and picks one at load time. */
#ifndef PYCORE_SIMD_H
#define PYCORE_SIMD_H

#include <stdlib.h> /* defines __GLIBC__, whose loader does the picking */

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* A helper must be inlined to take on the level of its VECTORISED caller.
 * `vector` is for sums that must stay in registers, which compilers do not manage with arrays of double. */
#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
typedef double vector __attribute__((vector_size(32), aligned(8), may_alias));
#else
#define INLINE static inline
#define NOINLINE
typedef double vector;
#endif

#endif
