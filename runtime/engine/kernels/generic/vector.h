/* Plain C, one lane wide. Include engine/kernels/vector.h, which has the contracts. */
#pragma once

#include <math.h>

#define ISA_NAME(name) name##_generic
#define VEC_WIDTH 1
#define VEC_REGISTERS 16

typedef float vec;
typedef int32_t vec_int;
typedef bool vec_mask;

VEC_INLINE vec vec_splat(float x)
{
    return x;
}

VEC_INLINE vec vec_load(const float *from)
{
    return *from;
}

VEC_INLINE void vec_store(float *to, vec x)
{
    *to = x;
}

VEC_INLINE vec_mask vec_first_lanes(size_t count)
{
    return count > 0;
}

VEC_INLINE vec vec_load_first(const float *from, size_t count)
{
    return count ? *from : 0;
}

VEC_INLINE void vec_store_first(float *to, vec x, size_t count)
{
    if (count)
        *to = x;
}

VEC_INLINE vec vec_gather(const float *from, vec_int indices)
{
    return from[indices];
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

VEC_INLINE vec vec_min(vec a, vec b)
{
    return a < b ? a : b;
}

VEC_INLINE vec vec_max(vec a, vec b)
{
    return a > b ? a : b;
}

VEC_INLINE vec vec_sqrt(vec x)
{
    return sqrtf(x);
}

VEC_INLINE vec vec_floor(vec x)
{
    return floorf(x);
}

VEC_INLINE vec vec_ceil(vec x)
{
    return ceilf(x);
}

VEC_INLINE vec vec_round(vec x)
{
    return rintf(x);
}

VEC_INLINE vec_mask vec_less(vec a, vec b)
{
    return a < b;
}

VEC_INLINE vec_mask vec_less_equal(vec a, vec b)
{
    return a <= b;
}

VEC_INLINE vec_mask vec_equal(vec a, vec b)
{
    return a == b;
}

VEC_INLINE vec_mask vec_is_nan(vec x)
{
    return isnan(x);
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return mask ? if_true : if_false;
}

VEC_INLINE unsigned vec_mask_bits(vec_mask mask)
{
    return mask;
}

VEC_INLINE float vec_sum(vec x)
{
    return x;
}

VEC_INLINE float vec_largest(vec x)
{
    return x;
}

VEC_INLINE vec vec_from_int(vec_int x)
{
    return (float)x;
}

VEC_INLINE void vec_transpose(vec rows[VEC_WIDTH])
{
    (void)rows;
}

VEC_INLINE vec vec_even_lanes(vec a, vec b)
{
    (void)b;
    return a;
}

VEC_INLINE vec vec_odd_lanes(vec a, vec b)
{
    (void)a;
    return b;
}
