/* float16 and bfloat16, by integer arithmetic so that the floating-point mode makes no difference.
 */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* `bits` >> `shift`, rounded to nearest, ties to even. */
static inline uint32_t shift_rounding(uint32_t bits, unsigned shift)
{
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline float bfloat16_to_float(uint16_t value)
{
    return float_from_bits((uint32_t)value << 16);
}

static inline uint16_t bfloat16_from_float(float value)
{
    uint32_t bits = float_to_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)shift_rounding(bits, 16);
}

static inline float float16_to_float(uint16_t value)
{
    uint32_t sign = (uint32_t)(value & 0x8000) << 16;
    uint32_t magnitude = value & 0x7fff;
    if (magnitude >= 0x7c00)
        return float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return float_from_bits(sign | float_to_bits((float)magnitude * 0x1p-24f));
    return float_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t float16_from_float(float value)
{
    uint32_t sign = float_to_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float_to_bits(value) & 0x7fffffff;
    uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (exponent > 127 + 15)
        return (uint16_t)(sign | 0x7c00);
    if (exponent > 127 - 15)
        return (uint16_t)(sign | shift_rounding(magnitude - ((127 - 15) << 23), 13));
    if (exponent < 127 - 25)
        return (uint16_t)sign;
    return (uint16_t)(sign | shift_rounding((magnitude & 0x7fffff) | 0x800000, 126 - exponent));
}
