/* Picks among the builds of a file that includes lanes.h. */
#ifndef PYCORE_VARIANTS_H
#define PYCORE_VARIANTS_H

/* Level 0 is the compiler's baseline, 1 is AVX2 with FMA, and 2 is AVX-512. */
static inline int highest_vector_level(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq"))
        return 2;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return 1;
#endif
    return 0;
}

/* Declares the builds of a struct, and defines pick_NAME(level, is_single), which points to one.
 * The level is at most highest_vector_level(). */
#if defined(__x86_64__)
#define DECLARE_VARIANTS(type, name)                                                               \
    extern const type name##_base_single, name##_avx2_single, name##_avx512_single;                \
    extern const type name##_base_double, name##_avx2_double, name##_avx512_double;                \
    static inline const type *pick_##name(int level, int is_single)                                \
    {                                                                                              \
        if (level >= 2)                                                                            \
            return is_single ? &name##_avx512_single : &name##_avx512_double;                      \
        if (level == 1)                                                                            \
            return is_single ? &name##_avx2_single : &name##_avx2_double;                          \
        return is_single ? &name##_base_single : &name##_base_double;                              \
    }
#else
#define DECLARE_VARIANTS(type, name)                                                               \
    extern const type name##_base_single, name##_base_double;                                      \
    static inline const type *pick_##name(int level, int is_single)                                \
    {                                                                                              \
        (void)level;                                                                               \
        return is_single ? &name##_base_single : &name##_base_double;                              \
    }
#endif

/* The same for a file that is built in single precision alone: pick_NAME(level). */
#if defined(__x86_64__)
#define DECLARE_SINGLE_VARIANTS(type, name)                                                        \
    extern const type name##_base_single, name##_avx2_single, name##_avx512_single;                \
    static inline const type *pick_##name(int level)                                               \
    {                                                                                              \
        if (level >= 2)                                                                            \
            return &name##_avx512_single;                                                          \
        return level == 1 ? &name##_avx2_single : &name##_base_single;                             \
    }
#else
#define DECLARE_SINGLE_VARIANTS(type, name)                                                        \
    extern const type name##_base_single;                                                          \
    static inline const type *pick_##name(int level)                                               \
    {                                                                                              \
        (void)level;                                                                               \
        return &name##_base_single;                                                                \
    }
#endif

#endif
