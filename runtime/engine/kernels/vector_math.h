/* Transcendental functions on vectors, good to a few units in the last place, also near zero. NaN
 * and infinity give what libm gives. The polynomials are minimax fits, highest power first. */
#pragma once

#include "engine/kernels/vector.h"

#include <float.h>
#include <math.h>

/* Adding this to a small float rounds it to an integer and leaves that in the low bits. */
#define ROUNDING_SHIFT 0x1.8p23f

/* The same, where the low bits become the exponent of a float. */
#define EXPONENT_SHIFT (ROUNDING_SHIFT + 127)

/* ln 2 in two parts, the first short enough that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

/* An x for which vec_scale_narrow() makes e^x exactly 0. */
#if defined(KERNEL_ISA_AVX512)
#define EXP_UNDERFLOW (-105)
#else
#define EXP_UNDERFLOW (-88)
#endif

VEC_INLINE vec vec_polynomial(vec x, const float *coefficients, int count)
{
    vec sum = vec_splat(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* x * 2^n, from `shifted`, which is n + EXPONENT_SHIFT. Without an instruction for it, n lies in
 * [-127, 128], and the two ends stand for 0 and infinity. */
VEC_INLINE vec vec_scale_narrow(vec x, vec shifted)
{
#if defined(KERNEL_ISA_AVX512)
    return _mm512_scalef_ps(x, shifted - EXPONENT_SHIFT);
#elif defined(KERNEL_ISA_GENERIC)
    return x * vec_from_bits((vec_to_bits(shifted) & 0xff) << 23);
#else
    typedef uint32_t words __attribute__((vector_size(sizeof(vec))));
    return x * (vec)((words)shifted << 23);
#endif
}

/* The same for n in [-252, 254]. */
VEC_INLINE vec vec_scale(vec x, vec shifted)
{
#if defined(KERNEL_ISA_AVX512)
    return vec_scale_narrow(x, shifted);
#else
    vec half = vec_fma(shifted - EXPONENT_SHIFT, vec_splat(0.5f), vec_splat(EXPONENT_SHIFT));
    return vec_scale_narrow(vec_scale_narrow(x, half), shifted - (half - EXPONENT_SHIFT));
#endif
}

/* (e^r - 1) / r for |r| <= ln 2 / 2. */
VEC_INLINE vec vec_exp_slope(vec r)
{
    static const float terms[] = {0.00138825155f, 0.00836653821f, 0.0416672006f,
                                  0.166665435f,   0.49999997f,    1.0f};
    return vec_polynomial(r, terms, 6);
}

VEC_INLINE vec vec_exp_reduced(vec r)
{
    return vec_fma(vec_exp_slope(r), r, vec_splat(1));
}

/* Gives the r for which e^x = 2^n e^r, and n as vec_scale() takes it. With a fused product, one
 * part of ln 2 is enough: it costs a unit in the last place for every 45 that x is away from 0. */
VEC_INLINE vec vec_exp_split(vec x, vec *shifted)
{
    *shifted = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(EXPONENT_SHIFT));
    vec n = *shifted - EXPONENT_SHIFT;
#if defined(KERNEL_ISA_GENERIC)
    return x - n * LN2_HIGH - n * LN2_LOW;
#else
    return vec_fma(n, vec_splat((float)-M_LN2), x);
#endif
}

VEC_INLINE vec vec_clip(vec x, vec low, vec high)
{
    return vec_min(high, vec_max(low, x));
}

VEC_INLINE vec vec_exp(vec x)
{
    vec shifted, r = vec_exp_split(vec_clip(x, vec_splat(-105), vec_splat(89)), &shifted);
    return vec_scale(vec_exp_reduced(r), shifted);
}

/* e^x for x <= 0. What would be a denormal can be 0. */
VEC_INLINE vec vec_exp_negative(vec x)
{
    vec shifted, r = vec_exp_split(vec_max(vec_splat(EXP_UNDERFLOW), x), &shifted);
    return vec_scale_narrow(vec_exp_reduced(r), shifted);
}

/* e^x - 1 for |x| <= 87. */
VEC_INLINE vec vec_expm1_bounded(vec x)
{
    vec shifted, r = vec_exp_split(x, &shifted);
    vec power = vec_scale_narrow(vec_splat(1), shifted);
    return vec_fma(vec_exp_slope(r), power * r, power - 1.0f);
}

/* e^x - 1 for x <= 0. */
VEC_INLINE vec vec_expm1_negative(vec x)
{
    return vec_expm1_bounded(vec_max(vec_splat(-20), x));
}

VEC_INLINE vec vec_log(vec x)
{
    static const float series[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    const int32_t root_of_half = 0x3f3504f3;
    vec_mask denormal = vec_less(x, vec_splat(FLT_MIN));
    vec_int bits = vec_to_bits(vec_abs(vec_select(denormal, x * 0x1p23f, x))) - root_of_half;
    vec exponent = vec_from_int(bits >> 23) - vec_select(denormal, vec_splat(23), vec_zero());
    vec f = vec_from_bits((bits & 0x7fffff) + root_of_half) - 1.0f;

    /* ln(1 + f) = 2 atanh(s), and 2s = f - sf. */
    vec s = f / (f + 2.0f);
    vec result = vec_fma(s, vec_fma(vec_polynomial(s * s, series, 4), s * s, -f), f);
    result = vec_fma(exponent, vec_splat(LN2_HIGH), vec_fma(exponent, vec_splat(LN2_LOW), result));

    result = vec_select(vec_less(x, vec_splat(INFINITY)), result, x);
    result = vec_select(vec_less(x, vec_zero()), vec_splat(NAN), result);
    return vec_select(vec_equal(x, vec_zero()), vec_splat(-INFINITY), result);
}

/* The correction restores what rounding the sum lost. It is NaN where the logarithm is infinite. */
VEC_INLINE vec vec_log1p(vec x)
{
    vec sum = x + 1.0f, correction = (x - (sum - 1.0f)) / sum;
    correction = vec_select(vec_is_nan(correction), vec_zero(), correction);
    return vec_copy_sign(vec_log(sum) + correction, x);
}

VEC_INLINE vec vec_sigmoid(vec x)
{
    vec shifted, r = vec_exp_split(vec_clip(-x, vec_splat(-20), vec_splat(89)), &shifted);
    return 1.0f / (vec_scale_narrow(vec_exp_reduced(r), shifted) + 1.0f);
}

VEC_INLINE vec vec_tanh(vec x)
{
    vec t = vec_expm1_bounded(vec_min(vec_splat(20), vec_abs(x + x)));
    return vec_from_bits(vec_to_bits(t / (t + 2.0f)) | (vec_to_bits(x) & INT32_MIN));
}

/* The probability that a standard normal variable exceeds x >= 0; 0 where it is below 1e-9. */
VEC_INLINE vec vec_normal_tail(vec x)
{
    static const float log2_terms[] = {-2.21521965e-08f,
                                       6.95002541e-07f,
                                       -9.30363422e-06f,
                                       6.73875329e-05f,
                                       -0.000250852521f,
                                       -5.43070601e-05f,
                                       0.00700630667f,
                                       -0.0524766147f,
                                       -0.459210902f,
                                       -1.15110517f,
                                       -1.0f};
    vec exponent = vec_polynomial(x, log2_terms, 11);
    vec shifted = exponent + EXPONENT_SHIFT, fraction = exponent - (shifted - EXPONENT_SHIFT);
    vec tail = vec_scale_narrow(vec_exp_reduced(fraction * (float)M_LN2), shifted);
    return vec_select(vec_less(vec_splat(6), x), vec_zero(), tail);
}

/* The polynomial is ln(1 - erf x) / x. From 4 on, erf rounds to 1. */
VEC_INLINE vec vec_erf(vec x)
{
    static const float terms[] = {-4.07077969e-05f, 0.000380999671f, -0.00125174387f,
                                  -0.000205720018f, 0.0193217192f,   -0.102814414f,
                                  -0.636616468f,    -1.12837923f};
    vec size = vec_min(vec_splat(4), vec_abs(x));
    return vec_copy_sign(vec_expm1_bounded(size * vec_polynomial(size, terms, 8)), x);
}

VEC_INLINE vec vec_gelu(vec x)
{
    vec tail = vec_normal_tail(vec_abs(x));
    return x * vec_select(vec_less(x, vec_zero()), tail, 1.0f - tail);
}

VEC_INLINE vec vec_softplus(vec x)
{
    vec small = vec_exp_negative(-vec_abs(x));
    vec sum = small + 1.0f;
    /* The last term restores what rounding the sum lost. */
    return vec_max(vec_zero(), x) + (vec_log(sum) + (small - (sum - 1.0f)) / sum);
}
