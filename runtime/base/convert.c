#include "base/convert.h"

#include "base/half.h"

#include <math.h>
#include <stdlib.h>

/* The widest vector. */
#define MIN_SCANNED_BYTES 64

union element {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
};

bool type_is_floating(ringside_type type)
{
    return type == RINGSIDE_FLOAT32 || type == RINGSIDE_FLOAT64 || type == RINGSIDE_FLOAT16 ||
           type == RINGSIDE_BFLOAT16;
}

static inline union element load_element(const void *values, size_t size, size_t index)
{
    const uint8_t *at = (const uint8_t *)values + index * size;
    union element element = {.u64 = 0};
    if (size == 8)
        memcpy(&element, at, 8);
    else if (size == 4)
        memcpy(&element, at, 4);
    else if (size == 2)
        memcpy(&element, at, 2);
    else
        element.u8 = *at;
    return element;
}

static inline double element_as_double(union element element, ringside_type type)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        return element.f32;
    case RINGSIDE_FLOAT64:
        return element.f64;
    case RINGSIDE_FLOAT16:
        return float16_to_float(element.u16);
    case RINGSIDE_BFLOAT16:
        return bfloat16_to_float(element.u16);
    case RINGSIDE_BOOL:
        return element.u8 != 0;
    case RINGSIDE_UINT8:
        return element.u8;
    case RINGSIDE_INT8:
        return element.i8;
    case RINGSIDE_UINT16:
        return element.u16;
    case RINGSIDE_INT16:
        return element.i16;
    case RINGSIDE_UINT32:
        return element.u32;
    case RINGSIDE_INT32:
        return element.i32;
    case RINGSIDE_UINT64:
        return (double)element.u64;
    case RINGSIDE_INT64:
        return (double)element.i64;
    }
    return NAN;
}

/* On x86-64 and AArch64, a long double holds every value of every type. */
static long double element_exactly(union element element, ringside_type type)
{
    if (type == RINGSIDE_INT64)
        return (long double)element.i64;
    return type == RINGSIDE_UINT64 ? (long double)element.u64 : element_as_double(element, type);
}

double value_as_double(const void *values, ringside_type type, size_t index)
{
    return element_as_double(load_element(values, ringside_type_size(type), index), type);
}

/* An inexact result gets an odd last bit, so that rounding it again to 16 bits is the same as
 * rounding `value` once. */
static float round_to_odd(double value)
{
    float rounded = (float)value;
    if ((double)rounded == value || isnan(value))
        return rounded;
    return float_from_bits((float_to_bits(rounded) - (fabs((double)rounded) > fabs(value))) | 1);
}

static inline union element floating_element(double value, ringside_type type)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        return (union element){.f32 = (float)value};
    case RINGSIDE_FLOAT16:
        return (union element){.u16 = float16_from_float(round_to_odd(value))};
    case RINGSIDE_BFLOAT16:
        return (union element){.u16 = bfloat16_from_float(round_to_odd(value))};
    default:
        return (union element){.f64 = value};
    }
}

/* Out of the type's range the result is some other value, which the caller notices. */
static union element integer_element(long double value, ringside_type type)
{
    uint64_t bits = 0;
    if (value >= -0x1p63L && value < 0x1p64L)
        bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    switch (ringside_type_size(type)) {
    case 1:
        return (union element){.u8 = (uint8_t)bits};
    case 2:
        return (union element){.u16 = (uint16_t)bits};
    case 4:
        return (union element){.u32 = (uint32_t)bits};
    default:
        return (union element){.u64 = bits};
    }
}

static bool convert_by_rounding(union element from, ringside_type from_type, union element *to,
                                ringside_type to_type)
{
    double value = element_as_double(from, from_type);
    *to = floating_element(value, to_type);
    return !isinf(element_as_double(*to, to_type)) || isinf(value);
}

static bool convert_exactly(union element from, ringside_type from_type, union element *to,
                            ringside_type to_type)
{
    long double value = element_exactly(from, from_type);
    *to = type_is_floating(to_type) ? floating_element((double)value, to_type)
                                    : integer_element(value, to_type);
    return element_exactly(*to, to_type) == value;
}

int convert_values(void *to, ringside_type to_type, const void *from, ringside_type from_type,
                   size_t count, struct error *error)
{
    size_t to_size = ringside_type_size(to_type);
    size_t from_size = ringside_type_size(from_type);
    if (to_type == from_type) {
        if (count)
            memcpy(to, from, count * to_size);
        return 0;
    }
    bool rounds = type_is_floating(to_type) && type_is_floating(from_type);
    for (size_t i = 0; i < count; i++) {
        union element element = load_element(from, from_size, i);
        union element converted;
        if (rounds ? !convert_by_rounding(element, from_type, &converted, to_type)
                   : !convert_exactly(element, from_type, &converted, to_type))
            return fail(error, -EINVAL, "element %zu is the %s %.*Lg, which %s cannot hold", i,
                        ringside_type_name(from_type), type_is_floating(from_type) ? 9 : 20,
                        element_exactly(element, from_type), ringside_type_name(to_type));
        memcpy((uint8_t *)to + i * to_size, &converted, to_size);
    }
    return 0;
}

int convert_tensor(struct named_tensor *tensor, ringside_type type, struct error *error)
{
    struct named_tensor converted = {.info = tensor->info};
    converted.info.type = type;
    if (!shape_bytes(&tensor->info.shape, type, &converted.info.bytes))
        return fail(error, -EINVAL, "%s is too large a shape for %s",
                    shape_text(&tensor->info.shape).text, ringside_type_name(type));
    int status = named_tensor_allocate(&converted, error);
    if (status == 0)
        status = convert_values(converted.owned, type, tensor->data, tensor->info.type,
                                converted.info.bytes / ringside_type_size(type), error);
    if (status < 0) {
        free(converted.owned);
        return status;
    }
    free(tensor->owned);
    *tensor = converted;
    return 0;
}

/* Without its sign, a float's bits order as its magnitude does, and NaN lies above infinity. */
static inline int exceeds(const void *values, size_t size, size_t index, int64_t limit)
{
    union element element = load_element(values, size, index);
    if (size == 2)
        return (int16_t)(element.i16 & INT16_MAX) > (int16_t)limit;
    if (size == 4)
        return (element.i32 & INT32_MAX) > (int32_t)limit;
    return (element.i64 & INT64_MAX) > limit;
}

/* Whether an element exceeds a limit. Adding `headroom` to such a magnitude carries into the
 * element's sign, and no further. It starts at the end, which was written last and is still in the
 * cache. */
#define ANY_CARRIES(name, width, target)                                                           \
    static target bool name(const char *values, size_t bytes, uint64_t signs, uint64_t headroom)   \
    {                                                                                              \
        uint64_t __attribute__((vector_size(width))) words[4], sums = {0};                         \
        for (; bytes >= sizeof words; bytes -= sizeof words) {                                     \
            _Pragma("GCC unroll 4") for (size_t i = 0; i < 4; i++)                                 \
            {                                                                                      \
                memcpy(&words[i], values + bytes - (i + 1) * (width), width);                      \
                words[i] = (words[i] & ~signs) + headroom;                                         \
            }                                                                                      \
            sums |= (words[0] | words[1]) | (words[2] | words[3]);                                 \
        }                                                                                          \
        while (bytes > 0) {                                                                        \
            bytes = bytes > (width) ? bytes - (width) : 0;                                         \
            memcpy(words, values + bytes, width);                                                  \
            sums |= (words[0] & ~signs) + headroom;                                                \
        }                                                                                          \
        uint64_t all = 0;                                                                          \
        for (size_t i = 0; i < (width) / sizeof all; i++)                                          \
            all |= sums[i];                                                                        \
        return all & signs;                                                                        \
    }

ANY_CARRIES(any_carries, 16, )
#if defined(__x86_64__)
ANY_CARRIES(any_carries_avx2, 32, __attribute__((target("avx2"))))
ANY_CARRIES(any_carries_avx512, 64, __attribute__((target("avx512f"))))
#endif

static bool any_exceeds(const void *values, size_t bytes, uint64_t signs, uint64_t headroom)
{
#if defined(__x86_64__)
    /* Processors before VBMI slow their clock for 512 bits. */
    if (__builtin_cpu_supports("avx512vbmi"))
        return any_carries_avx512(values, bytes, signs, headroom);
    if (__builtin_cpu_supports("avx2"))
        return any_carries_avx2(values, bytes, signs, headroom);
#endif
    return any_carries(values, bytes, signs, headroom);
}

static inline __attribute__((always_inline)) size_t find_above(const void *values, size_t size,
                                                               size_t count, int64_t limit)
{
    uint64_t all_bits = UINT64_MAX >> (64 - 8 * size), largest = all_bits >> 1;
    uint64_t in_each = UINT64_MAX / all_bits; /* a factor that repeats an element through a word */
    if (count * size >= MIN_SCANNED_BYTES &&
        !any_exceeds(values, count * size, (largest + 1) * in_each, (largest - limit) * in_each))
        return count;
    size_t index = 0;
    while (index < count && !exceeds(values, size, index, limit))
        index++;
    return index;
}

static size_t find_special(const void *values, ringside_type type, size_t count, bool infinity_too)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        return find_above(values, 4, count, 0x7f800000 - infinity_too);
    case RINGSIDE_FLOAT64:
        return find_above(values, 8, count, 0x7ff0000000000000 - infinity_too);
    case RINGSIDE_FLOAT16:
        return find_above(values, 2, count, 0x7c00 - infinity_too);
    case RINGSIDE_BFLOAT16:
        return find_above(values, 2, count, 0x7f80 - infinity_too);
    default:
        return count;
    }
}

size_t find_nan(const void *values, ringside_type type, size_t count)
{
    return find_special(values, type, count, false);
}

size_t find_nan_or_infinity(const void *values, ringside_type type, size_t count)
{
    return find_special(values, type, count, true);
}
