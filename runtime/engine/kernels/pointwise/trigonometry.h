/* The circular and hyperbolic functions that no chain has. For sources that are compiled for each
 * instruction set. */
#pragma once

#include "engine/kernels/pointwise/sine.h"
#include "engine/kernels/vector_math.h"

/* From here on, 1 is nothing beside a square, which would soon overflow. */
#define DWARFS_ONE 0x1p30f

static inline vec tangent(vec x)
{
    return vec_sine(x, 0) / vec_sine(x, 1);
}

/* Up to 1/2 it is the arcsine of `size`, and beyond that it is half the arccosine. */
VEC_INLINE vec small_angle(vec size, vec_mask is_far)
{
    static const float terms[] = {0.0422186181f, 0.024147572f, 0.0454771034f, 0.0749524161f,
                                  0.166667536f};
    vec square = vec_select(is_far, vec_fma(size, vec_splat(-0.5f), vec_splat(0.5f)), size * size);
    vec sine = vec_select(is_far, vec_sqrt(square), size);
    return vec_fma(sine * square, vec_polynomial(square, terms, 5), sine);
}

static inline vec arcsine(vec x)
{
    vec_mask is_far = vec_less(vec_splat(0.5f), vec_abs(x));
    vec angle = small_angle(vec_abs(x), is_far);
    return vec_copy_sign(vec_select(is_far, (float)M_PI_2 - (angle + angle), angle), x);
}

static inline vec arccosine(vec x)
{
    vec_mask is_far = vec_less(vec_splat(0.5f), vec_abs(x));
    vec angle = vec_copy_sign(small_angle(vec_abs(x), is_far), x);
    vec start = vec_select(vec_less(x, vec_zero()), vec_splat((float)M_PI), vec_zero());
    return vec_select(is_far, start + (angle + angle), (float)M_PI_2 - angle);
}

/* Turning by the nearest multiple of pi / 4 leaves a slope for which nine terms of the Taylor
 * series are enough. */
static inline vec arctangent(vec x)
{
    vec size = vec_abs(x), one = vec_splat(1);
    vec_mask is_turned = vec_less(vec_splat((float)(M_SQRT2 - 1)), size);
    vec_mask is_steep = vec_less(vec_splat((float)(M_SQRT2 + 1)), size);
    vec slope = vec_select(is_steep, -one, vec_select(is_turned, size - one, size)) /
                vec_select(is_steep, size, vec_select(is_turned, size + one, one));
    vec turn = vec_select(is_steep, vec_splat((float)M_PI_2),
                          vec_select(is_turned, vec_splat((float)M_PI_4), vec_zero()));
    vec square = slope * slope, sum = vec_splat(1.0f / 17);
    UNROLLED
    for (int power = 15; power > 1; power -= 2)
        sum = vec_fma(sum, square, vec_splat((power % 4 == 1 ? 1.0f : -1.0f) / (float)power));
    return vec_copy_sign(turn + vec_fma(slope * square, sum, slope), x);
}

/* e^|x| / 2, which is finite a little longer than e^|x|. */
VEC_INLINE vec half_exponential(vec x)
{
    vec shifted, r = vec_exp_split(vec_min(vec_splat(90), vec_abs(x)), &shifted);
    return vec_scale(vec_exp_reduced(r), shifted - 1.0f);
}

static inline vec hyperbolic_sine(vec x)
{
    return vec_copy_sign(half_exponential(x) * vec_expm1_negative(vec_abs(x) * -2.0f), x);
}

static inline vec hyperbolic_cosine(vec x)
{
    vec half = half_exponential(x);
    return half + 0.25f / half;
}

/* ln(1 + excess), which for a large `size` is ln(2 size). */
VEC_INLINE vec area(vec size, vec excess)
{
    vec_mask is_large = vec_less(vec_splat(DWARFS_ONE), size);
    return vec_log1p(vec_select(is_large, size, excess)) +
           vec_select(is_large, vec_splat((float)M_LN2), vec_zero());
}

static inline vec area_sine(vec x)
{
    vec size = vec_abs(x), square = x * x;
    return vec_copy_sign(area(size, size + square / (vec_sqrt(square + 1.0f) + 1.0f)), x);
}

static inline vec area_cosine(vec x)
{
    vec above = x - 1.0f;
    return area(x, above + vec_sqrt(above) * vec_sqrt(x + 1.0f));
}

static inline vec area_tangent(vec x)
{
    vec size = vec_abs(x);
    return vec_copy_sign(vec_log1p((size + size) / (1.0f - size)) * 0.5f, x);
}
