/* A vector of float64, for loops whose order of operations must not be left to the compiler. */
#pragma once

#include "engine/kernels/vector.h"

#define DOUBLE_LANES (VEC_WIDTH < 4 ? 2 : VEC_WIDTH / 2)

typedef double doubles __attribute__((vector_size(DOUBLE_LANES * sizeof(double))));

/* Of a comparison: all ones where it holds. */
typedef int64_t doubles_mask __attribute__((vector_size(sizeof(doubles))));

VEC_INLINE doubles doubles_splat(double x)
{
    return x - (doubles){0}; /* unlike an addition, it keeps -0 */
}

VEC_INLINE doubles doubles_load(const double *from)
{
    doubles x;
    memcpy(&x, from, sizeof x);
    return x;
}

VEC_INLINE void doubles_store(double *to, doubles x)
{
    memcpy(to, &x, sizeof x);
}

typedef float narrowed_doubles __attribute__((vector_size(sizeof(doubles) / 2)));

VEC_INLINE doubles doubles_load_floats(const float *from)
{
    narrowed_doubles x;
    memcpy(&x, from, sizeof x);
#if defined(KERNEL_ISA_AVX2)
    return _mm256_cvtps_pd(x); /* gcc would convert each half by itself */
#else
    return __builtin_convertvector(x, doubles);
#endif
}

VEC_INLINE void doubles_store_floats(float *to, doubles x)
{
    narrowed_doubles narrowed = __builtin_convertvector(x, narrowed_doubles);
    memcpy(to, &narrowed, sizeof narrowed);
}

/* a * b + c, fused except in plain C. */
VEC_INLINE doubles doubles_fma(doubles a, doubles b, doubles c)
{
#if defined(KERNEL_ISA_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(KERNEL_ISA_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(KERNEL_ISA_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* The same for one element. */
VEC_INLINE double real_fma(double a, double b, double c)
{
    return VEC_WIDTH > 1 ? __builtin_fma(a, b, c) : a * b + c;
}

/* a > b ? a : b */
VEC_INLINE doubles doubles_max(doubles a, doubles b)
{
#if defined(KERNEL_ISA_AVX512)
    return _mm512_max_pd(a, b);
#elif defined(KERNEL_ISA_AVX2)
    return _mm256_max_pd(a, b);
#else
    doubles_mask is_a = (doubles_mask)(a > b);
    return (doubles)((is_a & (doubles_mask)a) | (~is_a & (doubles_mask)b));
#endif
}
