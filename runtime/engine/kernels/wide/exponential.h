/* The exponential and its relatives in float64, with no call or branch, so that loops over them
 * become vectors. Each is within a few units in the last place. */
#pragma once

#include "engine/kernels/wide/doubles.h"
#include "engine/kernels/wide/loop.h"
#include "engine/kernels/wide/wide.h"

/* Adding it rounds to a whole number, which then lies in the low bits. */
#define ROUNDER 0x1.8p52

/* ln 2 in two parts, of which the first has an exact product with any exponent. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* For a whole number from -1022 to 1023. */
VEC_INLINE double power_of_two(double exponent)
{
    double biased = exponent + (ROUNDER + 1023);
    uint64_t bits;
    memcpy(&bits, &biased, sizeof bits);
    bits <<= 52;
    memcpy(&biased, &bits, sizeof bits);
    return biased;
}

/* The whole number nearest to x / ln 2. */
VEC_INLINE double doublings(double x)
{
    return real_fma(x, M_LOG2E, ROUNDER) - ROUNDER;
}

/* e^x / 2^n - 1, by the Taylor series. */
VEC_INLINE double excess(double x, double n)
{
    static const double reciprocal_factorials[] = {
        1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320,
        1.0 / 5040,       1.0 / 720,       1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2};
    double r = real_fma(n, -LN2_LOW, real_fma(n, -LN2_HIGH, x));
    double sum = reciprocal_factorials[0];
    UNROLLED
    for (size_t i = 1; i < sizeof reciprocal_factorials / sizeof(double); i++)
        sum = real_fma(sum, r, reciprocal_factorials[i]);
    return real_fma(r * r, sum, r);
}

/* NaN stays. */
VEC_INLINE double within(double x, double bound)
{
    x = x < -bound ? -bound : x;
    return x > bound ? bound : x;
}

VEC_INLINE double real_exp(double x)
{
    x = within(x, 800);
    /* In two factors, since 2^n itself can overflow when the result does not. */
    double n = doublings(x), half = (n / 2 + ROUNDER) - ROUNDER;
    return (1 + excess(x, n)) * power_of_two(half) * power_of_two(n - half);
}

/* Right up to x = 700. */
VEC_INLINE double real_expm1(double x)
{
    x = within(x, 700);
    double n = doublings(x), scale = power_of_two(n);
    return excess(x, n) * scale + (scale - 1);
}

VEC_INLINE double real_tanh(double x)
{
    double grown = real_expm1(2 * fabs(x));
    return copysign(grown / (grown + 2), x);
}
