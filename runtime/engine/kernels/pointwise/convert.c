#include "engine/kernels/pointwise/convert.h"

#include "base/half.h"

VEC_INLINE float element_as_float(ringside_type type, const void *data, size_t index)
{
    switch (type) {
    case RINGSIDE_BOOL:
        return (float)(((const uint8_t *)data)[index] != 0);
    case RINGSIDE_UINT8:
        return ((const uint8_t *)data)[index];
    case RINGSIDE_INT8:
        return ((const int8_t *)data)[index];
    case RINGSIDE_INT16:
        return ((const int16_t *)data)[index];
    case RINGSIDE_INT32:
        return (float)((const int32_t *)data)[index];
    default:
        return (float)((const int64_t *)data)[index];
    }
}

/* Compilers vectorise a loop of this fixed length, even at -O2. */
#define CONVERSION_BLOCK 32

VEC_INLINE void convert_rows(ringside_type type, float *restrict to, const void *restrict from,
                             size_t rows, size_t columns, size_t row_stride)
{
    for (size_t row = 0; row < rows; row++, to += columns) {
        size_t column = 0, first = row * row_stride;
        for (; column + CONVERSION_BLOCK <= columns; column += CONVERSION_BLOCK)
            for (size_t i = 0; i < CONVERSION_BLOCK; i++)
                to[column + i] = element_as_float(type, from, first + column + i);
        for (; column < columns; column++)
            to[column] = element_as_float(type, from, first + column);
    }
}

void ISA_NAME(floats_from_integers)(ringside_type type, float *restrict to,
                                    const void *restrict from, size_t rows, size_t columns,
                                    size_t row_stride)
{
    switch (type) {
    case RINGSIDE_BOOL:
        return convert_rows(RINGSIDE_BOOL, to, from, rows, columns, row_stride);
    case RINGSIDE_UINT8:
        return convert_rows(RINGSIDE_UINT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT8:
        return convert_rows(RINGSIDE_INT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT16:
        return convert_rows(RINGSIDE_INT16, to, from, rows, columns, row_stride);
    case RINGSIDE_INT32:
        return convert_rows(RINGSIDE_INT32, to, from, rows, columns, row_stride);
    default:
        return convert_rows(RINGSIDE_INT64, to, from, rows, columns, row_stride);
    }
}

/* What int32_t cannot hold becomes 0 first, by integer operations, which vectorise. */
VEC_INLINE uint8_t float_as_byte(bool is_truth, float x)
{
    if (is_truth)
        return x != 0;
    uint32_t bits = float_to_bits(x);
    bits &= -(uint32_t)((bits & INT32_MAX) < float_to_bits(0x1p31f));
    return (uint8_t)(int32_t)float_from_bits(bits);
}

VEC_INLINE void store_bytes(bool is_truth, uint8_t *restrict to, const float *restrict from,
                            size_t count)
{
    size_t done = 0;
    for (; done + CONVERSION_BLOCK <= count; done += CONVERSION_BLOCK)
        for (size_t i = 0; i < CONVERSION_BLOCK; i++)
            to[done + i] = float_as_byte(is_truth, from[done + i]);
    for (; done < count; done++)
        to[done] = float_as_byte(is_truth, from[done]);
}

void ISA_NAME(floats_to_bytes)(ringside_type type, uint8_t *restrict to, const float *restrict from,
                               size_t count)
{
    if (type == RINGSIDE_BOOL)
        store_bytes(true, to, from, count);
    else
        store_bytes(false, to, from, count);
}
