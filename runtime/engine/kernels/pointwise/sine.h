/* Sine and cosine of a vector. For sources that are compiled for each instruction set. */
#pragma once

#include "engine/kernels/vector.h"

#include <math.h>

/* Below this, three parts of pi / 2 reduce an angle to within a rounding. */
#define LARGEST_REDUCED_ANGLE 0x1p15f

#define HALF_PI_BEYOND_DOUBLE 6.123233995736766e-17

/* Replaces the lanes of `result` that have a bit in `lanes`. */
__attribute__((noinline)) static vec library_sines(vec result, vec x, unsigned lanes,
                                                   int quarter_turns)
{
    float results[VEC_WIDTH], angles[VEC_WIDTH];
    vec_store(results, result);
    vec_store(angles, x);
    for (int i = 0; i < VEC_WIDTH; i++)
        if (lanes >> i & 1)
            results[i] = quarter_turns ? cosf(angles[i]) : sinf(angles[i]);
    return vec_load(results);
}

/* The first terms of a Taylor series in z, the highest first. */
VEC_INLINE vec series(vec z, float a, float b, float c, float d)
{
    return vec_fma(vec_fma(vec_fma(vec_splat(a), z, vec_splat(b)), z, vec_splat(c)), z,
                   vec_splat(d));
}

/* sin(x + quarter_turns pi / 2), for 0 or 1 of them. */
VEC_INLINE vec vec_sine(vec x, int quarter_turns)
{
    if (VEC_WIDTH == 1) /* plain C lacks the fused multiplications that the reduction needs */
        return library_sines(x, x, 1, quarter_turns);

    const float high = (float)M_PI_2, middle = (float)(M_PI_2 - high);
    const float low = (float)(M_PI_2 - high - middle + HALF_PI_BEYOND_DOUBLE);
    vec quadrant = vec_round(x * (float)M_2_PI);
    vec r = vec_fma(quadrant, vec_splat(-high), x);
    r = vec_fma(quadrant, vec_splat(-low), vec_fma(quadrant, vec_splat(-middle), r));
    vec z = r * r;
    vec odd = vec_fma(r * z, series(z, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6), r);
    vec even = vec_fma(z, series(z, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f), vec_splat(1));

    /* Adding this puts the quadrant's number in the low bits. */
    vec_int turns = vec_to_bits(quadrant + (0x1.8p23f + (float)quarter_turns));
    vec_int is_odd = -(turns & 1), sign = -((turns >> 1) & 1) & INT32_MIN;
    vec result =
        vec_from_bits(((vec_to_bits(even) & is_odd) | (vec_to_bits(odd) & ~is_odd)) ^ sign);
    if (!quarter_turns)
        result = vec_select(vec_equal(x, vec_zero()), x, result);
    unsigned large = vec_mask_bits(vec_less(vec_splat(LARGEST_REDUCED_ANGLE), vec_abs(x)));
    return large ? library_sines(result, x, large, quarter_turns) : result;
}
