#include "engine/kernels/pointwise/convert.h"

#include "base/half.h"

/* Compilers vectorise a loop of this fixed length, even at -O2. */
#define BLOCK 32

#if defined(__AVX2__)
/* Every processor with AVX2 and FMA has F16C. */
#define HALF_INSTRUCTIONS __attribute__((target("f16c")))

/* These two convert what fills whole vectors, and say how much that was. */
HALF_INSTRUCTIONS static size_t load_halves(float *to, const uint16_t *from, size_t count)
{
    for (size_t i = 0; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
    return count - count % 8;
}

HALF_INSTRUCTIONS static size_t store_halves(uint16_t *to, const float *from, size_t count)
{
    for (size_t i = 0; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    return count - count % 8;
}
#endif

VEC_INLINE float load_element(ringside_type type, const void *data, size_t index)
{
    switch (type) {
    case RINGSIDE_FLOAT64:
        return (float)((const double *)data)[index];
    case RINGSIDE_FLOAT16:
        return float16_to_float(((const uint16_t *)data)[index]);
    case RINGSIDE_BFLOAT16:
        return bfloat16_to_float(((const uint16_t *)data)[index]);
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

/* AVX2 converts only vectors of int32_t. False if a block does not fit that. */
VEC_INLINE bool load_small_integers(float *restrict to, const int64_t *restrict from)
{
    if (VEC_WIDTH != 8)
        return false;
    uint64_t spread = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        spread |= (uint64_t)from[i] - (uint64_t)INT32_MIN;
        to[i] = (float)(int32_t)from[i];
    }
    return spread <= UINT32_MAX;
}

VEC_INLINE void load_rows(ringside_type type, float *restrict to, const void *restrict from,
                          size_t rows, size_t columns, size_t row_stride)
{
    for (size_t row = 0; row < rows; row++, to += columns) {
        size_t done = 0, first = row * row_stride;
#if defined(__AVX2__)
        if (type == RINGSIDE_FLOAT16)
            done = load_halves(to, (const uint16_t *)from + first, columns);
#endif
        for (; done + BLOCK <= columns; done += BLOCK) {
            if (type == RINGSIDE_INT64 &&
                load_small_integers(to + done, (const int64_t *)from + first + done))
                continue;
            for (size_t i = 0; i < BLOCK; i++)
                to[done + i] = load_element(type, from, first + done + i);
        }
        for (; done < columns; done++)
            to[done] = load_element(type, from, first + done);
    }
}

void ISA_NAME(load_floats)(ringside_type type, float *restrict to, const void *restrict from,
                           size_t rows, size_t columns, size_t row_stride)
{
    switch (type) {
    case RINGSIDE_FLOAT64:
        return load_rows(RINGSIDE_FLOAT64, to, from, rows, columns, row_stride);
    case RINGSIDE_FLOAT16:
        return load_rows(RINGSIDE_FLOAT16, to, from, rows, columns, row_stride);
    case RINGSIDE_BFLOAT16:
        return load_rows(RINGSIDE_BFLOAT16, to, from, rows, columns, row_stride);
    case RINGSIDE_BOOL:
        return load_rows(RINGSIDE_BOOL, to, from, rows, columns, row_stride);
    case RINGSIDE_UINT8:
        return load_rows(RINGSIDE_UINT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT8:
        return load_rows(RINGSIDE_INT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT16:
        return load_rows(RINGSIDE_INT16, to, from, rows, columns, row_stride);
    case RINGSIDE_INT32:
        return load_rows(RINGSIDE_INT32, to, from, rows, columns, row_stride);
    default:
        return load_rows(RINGSIDE_INT64, to, from, rows, columns, row_stride);
    }
}

/* What int32_t cannot hold becomes 0 first, by integer operations, which vectorise. */
VEC_INLINE uint8_t low_byte(float x)
{
    uint32_t bits = float_to_bits(x);
    bits &= -(uint32_t)((bits & INT32_MAX) < float_to_bits(0x1p31f));
    return (uint8_t)(int32_t)float_from_bits(bits);
}

VEC_INLINE void store_element(ringside_type type, void *data, size_t index, float x)
{
    if (type == RINGSIDE_FLOAT16)
        ((uint16_t *)data)[index] = float16_from_float(x);
    else if (type == RINGSIDE_BFLOAT16)
        ((uint16_t *)data)[index] = bfloat16_from_float(x);
    else
        ((uint8_t *)data)[index] = type == RINGSIDE_BOOL ? x != 0 : low_byte(x);
}

VEC_INLINE void store_row(ringside_type type, void *restrict to, const float *restrict from,
                          size_t count)
{
    size_t done = 0;
#if defined(__AVX2__)
    if (type == RINGSIDE_FLOAT16)
        done = store_halves(to, from, count);
#endif
    for (; done + BLOCK <= count; done += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            store_element(type, to, done + i, from[done + i]);
    for (; done < count; done++)
        store_element(type, to, done, from[done]);
}

void ISA_NAME(store_floats)(ringside_type type, void *restrict to, const float *restrict from,
                            size_t count)
{
    switch (type) {
    case RINGSIDE_FLOAT16:
        return store_row(RINGSIDE_FLOAT16, to, from, count);
    case RINGSIDE_BFLOAT16:
        return store_row(RINGSIDE_BFLOAT16, to, from, count);
    case RINGSIDE_BOOL:
        return store_row(RINGSIDE_BOOL, to, from, count);
    default:
        return store_row(RINGSIDE_UINT8, to, from, count);
    }
}
