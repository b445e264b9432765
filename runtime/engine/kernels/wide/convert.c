/* Between the types of tensors and elements of 64 bits. */
#include "base/half.h"
#include "engine/kernels/wide/loop.h"
#include "engine/kernels/wide/wide.h"

/* Makes an assignment for each `i` below `count`, and ends its case of a switch. */
#define EACH(assignment)                                                                           \
    VECTORIZED                                                                                     \
    for (size_t i = 0; i < count; i++)                                                             \
        (assignment);                                                                              \
    break

#define SOURCE(type) ((const type *)data)[first + i * stride]
#define TARGET(type) ((type *)data)[first + i]

VEC_INLINE void load_every(union wide *to, ringside_type type, const void *data, size_t first,
                           size_t stride, size_t count)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        EACH(to[i].real = SOURCE(float));
    case RINGSIDE_FLOAT64:
        EACH(to[i].real = SOURCE(double));
    case RINGSIDE_FLOAT16:
        EACH(to[i].real = float16_to_float(SOURCE(uint16_t)));
    case RINGSIDE_BFLOAT16:
        EACH(to[i].real = bfloat16_to_float(SOURCE(uint16_t)));
    case RINGSIDE_BOOL:
        EACH(to[i].integer = SOURCE(uint8_t) != 0);
    case RINGSIDE_UINT8:
        EACH(to[i].integer = SOURCE(uint8_t));
    case RINGSIDE_INT8:
        EACH(to[i].integer = (int64_t)SOURCE(int8_t));
    case RINGSIDE_UINT16:
        EACH(to[i].integer = SOURCE(uint16_t));
    case RINGSIDE_INT16:
        EACH(to[i].integer = SOURCE(int16_t));
    case RINGSIDE_UINT32:
        EACH(to[i].integer = SOURCE(uint32_t));
    case RINGSIDE_INT32:
        EACH(to[i].integer = SOURCE(int32_t));
    case RINGSIDE_UINT64:
    case RINGSIDE_INT64:
        EACH(to[i].bits = SOURCE(uint64_t));
    }
}

static void load(union wide *to, ringside_type type, const void *data, size_t first, size_t stride,
                 size_t count)
{
    if (stride == 1)
        return load_every(to, type, data, first, 1, count);
    load_every(to, type, data, first, stride, stride == 0 && count ? 1 : count);
    if (stride != 0 || count == 0)
        return;
    uint64_t repeated = to[0].bits;
    VECTORIZED
    for (size_t i = 1; i < count; i++)
        to[i].bits = repeated;
}

VEC_INLINE double as_double(union wide value, enum wide_kind kind)
{
    if (kind == WIDE_REAL)
        return value.real;
    return kind == WIDE_SIGNED ? (double)value.integer : (double)value.bits;
}

/* Not through as_double(), which would round a large integer twice. */
VEC_INLINE float as_float(union wide value, enum wide_kind kind)
{
    if (kind == WIDE_REAL)
        return (float)value.real;
    return kind == WIDE_SIGNED ? (float)value.integer : (float)value.bits;
}

static void make_real(union wide *values, enum wide_kind kind, size_t count)
{
    switch (kind) {
    case WIDE_REAL:
        break;
    case WIDE_SIGNED:
        EACH(values[i].real = (double)values[i].integer);
    case WIDE_UNSIGNED:
        EACH(values[i].real = (double)values[i].bits);
    }
}

VEC_INLINE uint64_t as_bits(union wide value, enum wide_kind kind)
{
    return kind == WIDE_REAL ? (uint64_t)wide_to_integer(value, kind) : value.bits;
}

VEC_INLINE uint64_t as_uint64(union wide value, enum wide_kind kind)
{
    if (kind == WIDE_REAL && value.real >= 0x1p63)
        return value.real < 0x1p64 ? (uint64_t)value.real : UINT64_MAX;
    return as_bits(value, kind);
}

/* Saturating keeps the sign of an infinity, which masks and bounds are made from. */
VEC_INLINE uint32_t as_int32(union wide value, enum wide_kind kind)
{
    if (kind != WIDE_REAL)
        return (uint32_t)value.bits;
    double x = value.real;
    return (uint32_t)(int32_t)(x < INT32_MIN   ? INT32_MIN
                               : x > INT32_MAX ? INT32_MAX
                               : isnan(x)      ? 0
                                               : x);
}

VEC_INLINE void store_kind(ringside_type type, void *data, size_t first, const union wide *from,
                           enum wide_kind kind, size_t count)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        EACH(TARGET(float) = as_float(from[i], kind));
    case RINGSIDE_FLOAT64:
        EACH(TARGET(double) = as_double(from[i], kind));
    case RINGSIDE_FLOAT16:
        EACH(TARGET(uint16_t) = float16_from_float(as_float(from[i], kind)));
    case RINGSIDE_BFLOAT16:
        EACH(TARGET(uint16_t) = bfloat16_from_float(as_float(from[i], kind)));
    case RINGSIDE_BOOL:
        EACH(TARGET(uint8_t) = kind == WIDE_REAL ? from[i].real != 0 : from[i].bits != 0);
    case RINGSIDE_UINT8:
    case RINGSIDE_INT8:
        EACH(TARGET(uint8_t) = (uint8_t)as_bits(from[i], kind));
    case RINGSIDE_UINT16:
    case RINGSIDE_INT16:
        EACH(TARGET(uint16_t) = (uint16_t)as_bits(from[i], kind));
    case RINGSIDE_UINT32:
        EACH(TARGET(uint32_t) = (uint32_t)as_bits(from[i], kind));
    case RINGSIDE_INT32:
        EACH(TARGET(uint32_t) = as_int32(from[i], kind));
    case RINGSIDE_UINT64:
        EACH(TARGET(uint64_t) = as_uint64(from[i], kind));
    case RINGSIDE_INT64:
        EACH(TARGET(uint64_t) = as_bits(from[i], kind));
    }
}

/* A constant kind takes its test out of the loops. */
static void store(ringside_type type, void *data, size_t first, const union wide *from,
                  enum wide_kind kind, size_t count)
{
    if (kind == WIDE_REAL)
        store_kind(type, data, first, from, WIDE_REAL, count);
    else if (kind == WIDE_SIGNED)
        store_kind(type, data, first, from, WIDE_SIGNED, count);
    else
        store_kind(type, data, first, from, WIDE_UNSIGNED, count);
}

const struct wide_casts ISA_NAME(wide_casts) = {
    .load = load, .store = store, .make_real = make_real};
