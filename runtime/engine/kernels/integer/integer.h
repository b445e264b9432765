/* Conversions between floats and 8-bit levels, and arithmetic on those levels. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

/* The unsigned byte `level` stands for (level - zero) * scale. */
struct byte_scale {
    float scale, zero;
};

/* A float x becomes the level round(x / scale) + zero, from `lowest` to 255 more. */
struct requantization {
    float scale, zero, lowest;
    bool in_bytes; /* or else in floats */
};

/* Bytes that stand for (level - zero) * scale. */
struct scaled_bytes {
    const uint8_t *levels;
    float scale, zero;
    bool is_signed;
};

struct integer_kernels {
    /* The narrowest range that holds the values and 0. A NaN among them makes the scale NaN. */
    struct byte_scale (*fit)(const float *values, size_t count);

    void (*quantize)(uint8_t *to, const float *from, struct requantization levels, size_t count);
    void (*dequantize)(float *to, struct scaled_bytes from, size_t count);

    /* Quantizes the products of two operands, or else their sums. `to` can be either of them. */
    void (*combine)(uint8_t *to, const struct scaled_bytes operands[2], bool multiplies,
                    struct requantization levels, size_t count);

    /* to[i] += sums[i] * (scale * scales[i * stride]), where `stride` is 0 or 1. */
    void (*add_scaled)(float *to, const int32_t *sums, float scale, const float *scales,
                       size_t stride, size_t count);
};

ISA_DECLARE(struct integer_kernels, integer_kernels);
