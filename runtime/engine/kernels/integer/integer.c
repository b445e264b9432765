#include "engine/kernels/integer/integer.h"

#include "engine/kernels/integer/levels.h"
#include "engine/kernels/wide/loop.h"

#include <math.h>

/* Several vectors at a time, to hide the latency of the comparisons. */
#define FIT_VECTORS 4

static struct byte_scale fit(const float *values, size_t count)
{
    const size_t step = (size_t)FIT_VECTORS * VEC_WIDTH;
    vec lows = vec_zero(), highs = vec_zero();
    unsigned has_nan = 0;
    size_t i = 0;
    for (; i + step <= count; i += step) {
        vec low = vec_zero(), high = vec_zero();
        UNROLLED
        for (size_t v = 0; v < FIT_VECTORS; v++) {
            vec x = vec_load(values + i + v * VEC_WIDTH);
            low = vec_min(x, low);
            high = vec_max(x, high);
            has_nan |= vec_mask_bits(vec_is_nan(x));
        }
        lows = vec_min(low, lows);
        highs = vec_max(high, highs);
    }
    for (; i < count; i += VEC_WIDTH) {
        vec x = vec_load_first(values + i, vec_lanes(count - i));
        lows = vec_min(x, lows);
        highs = vec_max(x, highs);
        has_nan |= vec_mask_bits(vec_is_nan(x));
    }
    float below = vec_largest(-lows), span = vec_largest(highs) + below;
    float scale = has_nan ? NAN : span == 0 ? 1 : span / UINT8_MAX;
    return (struct byte_scale){scale, rintf(fminf(fmaxf(below / scale, 0), UINT8_MAX))};
}

VEC_INLINE void quantize_panel(uint8_t *to, const float *from, struct requantization levels)
{
    vec x[PANEL_VECTORS];
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++)
        x[v] = vec_load(from + v * VEC_WIDTH) / levels.scale;
    store_panel_levels(to, x, levels);
}

static void quantize(uint8_t *to, const float *from, struct requantization levels, size_t count)
{
    size_t rest = count % INTEGER_PANEL, whole = count - rest;
    for (size_t i = 0; i < whole; i += INTEGER_PANEL)
        quantize_panel(to + i, from + i, levels);
    if (rest) {
        float values[INTEGER_PANEL] = {0};
        uint8_t results[INTEGER_PANEL];
        quantize_panel(results, memcpy(values, from + whole, rest * sizeof *from), levels);
        memcpy(to + whole, results, rest);
    }
}

/* Signed levels are read as unsigned ones that are more by 128. */
VEC_INLINE vec values_at(const uint8_t *levels, struct scaled_bytes of)
{
    words unsigned_levels = widen_bytes(levels) ^ (of.is_signed ? BYTE_SIGN : 0);
    vec_int integers;
    memcpy(&integers, &unsigned_levels, sizeof integers);
    return (vec_from_int(integers) - (of.zero + (float)(of.is_signed * BYTE_SIGN))) * of.scale;
}

static void dequantize(float *to, struct scaled_bytes from, size_t count)
{
    size_t rest = count % VEC_WIDTH, whole = count - rest;
    for (size_t i = 0; i < whole; i += VEC_WIDTH)
        vec_store(to + i, values_at(from.levels + i, from));
    if (rest) {
        uint8_t levels[VEC_WIDTH] = {0};
        vec_store_first(to + whole, values_at(memcpy(levels, from.levels + whole, rest), from),
                        rest);
    }
}

VEC_INLINE void combine_panel(uint8_t *to, struct scaled_bytes a, struct scaled_bytes b,
                              size_t first, bool multiplies, struct requantization levels)
{
    vec x[PANEL_VECTORS];
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        vec left = values_at(a.levels + first + v * VEC_WIDTH, a);
        vec right = values_at(b.levels + first + v * VEC_WIDTH, b);
        x[v] = (multiplies ? left * right : left + right) / levels.scale;
    }
    store_panel_levels(to + first, x, levels);
}

static void combine(uint8_t *to, const struct scaled_bytes operands[2], bool multiplies,
                    struct requantization levels, size_t count)
{
    struct scaled_bytes a = operands[0], b = operands[1];
    size_t rest = count % INTEGER_PANEL, whole = count - rest;
    for (size_t i = 0; i < whole; i += INTEGER_PANEL)
        combine_panel(to, a, b, i, multiplies, levels);
    if (rest) {
        uint8_t left[INTEGER_PANEL] = {0}, right[INTEGER_PANEL] = {0};
        a.levels = memcpy(left, a.levels + whole, rest);
        b.levels = memcpy(right, b.levels + whole, rest);
        combine_panel(left, a, b, 0, multiplies, levels);
        memcpy(to + whole, left, rest);
    }
}

static void add_scaled(float *to, const int32_t *sums, float scale, const float *scales,
                       size_t stride, size_t count)
{
    if (stride) {
        VECTORIZED
        for (size_t i = 0; i < count; i++)
            to[i] += (float)sums[i] * (scale * scales[i]);
    } else if (count) {
        float both = scale * scales[0];
        VECTORIZED
        for (size_t i = 0; i < count; i++)
            to[i] += (float)sums[i] * both;
    }
}

const struct integer_kernels ISA_NAME(integer_kernels) = {
    .fit = fit,
    .quantize = quantize,
    .dequantize = dequantize,
    .combine = combine,
    .add_scaled = add_scaled,
};
