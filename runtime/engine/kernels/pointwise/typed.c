#include "engine/kernels/pointwise/typed.h"

#include "engine/kernels/pointwise/trigonometry.h"
#include "engine/kernels/wide/loop.h"

#include <math.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define EACH(operand, expression, first, second)                                                   \
    VECTORIZED                                                                                     \
    for (size_t i = 0; i < count; i++) {                                                           \
        __attribute__((unused)) operand a = first, b = second;                                     \
        to[i] = (expression);                                                                      \
    }

/* A kernel whose results are an expression of a and b. */
#define BINARY(name, operand, result, expression)                                                  \
    static void name(const struct typed_row *row)                                                  \
    {                                                                                              \
        const operand *as = row->operands[0], *bs = row->operands[1];                              \
        const operand first_a = *as, first_b = *bs;                                                \
        result *to = row->to;                                                                      \
        size_t count = row->count;                                                                 \
        if (row->repeats[0]) {                                                                     \
            EACH(operand, expression, first_a, bs[i])                                              \
        } else if (row->repeats[1]) {                                                              \
            EACH(operand, expression, as[i], first_b)                                              \
        } else {                                                                                   \
            EACH(operand, expression, as[i], bs[i])                                                \
        }                                                                                          \
    }

/* The same for an expression of a alone. */
#define UNARY(name, operand, result, expression)                                                   \
    static void name(const struct typed_row *row)                                                  \
    {                                                                                              \
        const operand *as = row->operands[0];                                                      \
        result *to = row->to;                                                                      \
        size_t count = row->count;                                                                 \
        EACH(operand, expression, as[i], a)                                                        \
    }

/* A kernel for a function of a vector. */
#define MAP(function)                                                                              \
    static void map_##function(const struct typed_row *row)                                        \
    {                                                                                              \
        map_row(function, row);                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

VEC_INLINE int32_t saturated(float x)
{
    int32_t beyond = x < 0 ? INT32_MIN : x > 0 ? INT32_MAX : 0;
    bool fits = fabsf(x) < 0x1p31f;
    return (int32_t)(fits ? x : 0) | (fits ? 0 : beyond);
}

BINARY(add_float64, double, double, a + b)
BINARY(subtract_float64, double, double, a - b)
BINARY(multiply_float64, double, double, (a) * (b))
BINARY(divide_float64, double, double, a / b)
BINARY(add_32, uint32_t, uint32_t, a + b)
BINARY(subtract_32, uint32_t, uint32_t, a - b)
BINARY(multiply_32, uint32_t, uint32_t, (a) * (b))
BINARY(equal_32, uint32_t, uint8_t, a == b)
BINARY(less_int32, int32_t, uint8_t, a < b)
BINARY(bit_and_32, uint32_t, uint32_t, (a) & (b))
BINARY(bit_or_32, uint32_t, uint32_t, a | b)
BINARY(bit_xor_32, uint32_t, uint32_t, a ^ b)
UNARY(bit_not_32, uint32_t, uint32_t, ~a)
BINARY(add_64, uint64_t, uint64_t, a + b)
BINARY(subtract_64, uint64_t, uint64_t, a - b)
BINARY(multiply_64, uint64_t, uint64_t, (a) * (b))
BINARY(equal_64, uint64_t, uint8_t, a == b)
BINARY(less_int64, int64_t, uint8_t, a < b)
BINARY(both, uint8_t, uint8_t, (a != 0) & (b != 0))
BINARY(either, uint8_t, uint8_t, (a | b) != 0)
BINARY(just_one, uint8_t, uint8_t, (a != 0) != (b != 0))
UNARY(is_false, uint8_t, uint8_t, a == 0)
UNARY(float32_to_int32, float, int32_t, saturated(a))
UNARY(float32_to_float64, float, double, a)

static void is_infinite(const struct typed_row *row)
{
    const float *as = row->operands[0];
    const float high = row->alpha != 0 ? INFINITY : NAN, low = row->beta != 0 ? -INFINITY : NAN;
    uint8_t *to = row->to;
    size_t count = row->count;
    EACH(float, (a == high) | (a == low), as[i], a)
}

VEC_INLINE void map_row(vec (*function)(vec), const struct typed_row *row)
{
    const float *from = row->operands[0];
    float *to = row->to;
    for (size_t i = 0, count = row->count; i < count; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(count - i);
        vec x = lanes == VEC_WIDTH ? vec_load(from + i) : vec_load_first(from + i, lanes);
        vec_store_lanes(to + i, function(x), lanes);
    }
}

MAP(tangent)
MAP(arcsine)
MAP(arccosine)
MAP(arctangent)
MAP(hyperbolic_sine)
MAP(hyperbolic_cosine)
MAP(area_sine)
MAP(area_cosine)
MAP(area_tangent)

static typed_kernel *find(enum operation operation, ringside_type from, ringside_type to)
{
    static const struct {
        enum operation operation;
        ringside_type from, to;
        typed_kernel *kernel;
    } kernels[] = {
        {OPERATION_ADD, RINGSIDE_FLOAT64, RINGSIDE_FLOAT64, add_float64},
        {OPERATION_SUBTRACT, RINGSIDE_FLOAT64, RINGSIDE_FLOAT64, subtract_float64},
        {OPERATION_MULTIPLY, RINGSIDE_FLOAT64, RINGSIDE_FLOAT64, multiply_float64},
        {OPERATION_DIVIDE, RINGSIDE_FLOAT64, RINGSIDE_FLOAT64, divide_float64},
        {OPERATION_ADD, RINGSIDE_INT32, RINGSIDE_INT32, add_32},
        {OPERATION_SUBTRACT, RINGSIDE_INT32, RINGSIDE_INT32, subtract_32},
        {OPERATION_MULTIPLY, RINGSIDE_INT32, RINGSIDE_INT32, multiply_32},
        {OPERATION_EQUAL, RINGSIDE_INT32, RINGSIDE_BOOL, equal_32},
        {OPERATION_LESS, RINGSIDE_INT32, RINGSIDE_BOOL, less_int32},
        {OPERATION_BIT_AND, RINGSIDE_INT32, RINGSIDE_INT32, bit_and_32},
        {OPERATION_BIT_OR, RINGSIDE_INT32, RINGSIDE_INT32, bit_or_32},
        {OPERATION_BIT_XOR, RINGSIDE_INT32, RINGSIDE_INT32, bit_xor_32},
        {OPERATION_BIT_NOT, RINGSIDE_INT32, RINGSIDE_INT32, bit_not_32},
        {OPERATION_ADD, RINGSIDE_INT64, RINGSIDE_INT64, add_64},
        {OPERATION_SUBTRACT, RINGSIDE_INT64, RINGSIDE_INT64, subtract_64},
        {OPERATION_MULTIPLY, RINGSIDE_INT64, RINGSIDE_INT64, multiply_64},
        {OPERATION_EQUAL, RINGSIDE_INT64, RINGSIDE_BOOL, equal_64},
        {OPERATION_LESS, RINGSIDE_INT64, RINGSIDE_BOOL, less_int64},
        {OPERATION_MULTIPLY, RINGSIDE_BOOL, RINGSIDE_BOOL, both},
        {OPERATION_MAX, RINGSIDE_BOOL, RINGSIDE_BOOL, either},
        {OPERATION_UNEQUAL, RINGSIDE_BOOL, RINGSIDE_BOOL, just_one},
        {OPERATION_IS_ZERO, RINGSIDE_BOOL, RINGSIDE_BOOL, is_false},
        {OPERATION_COPY, RINGSIDE_FLOAT32, RINGSIDE_INT32, float32_to_int32},
        {OPERATION_COPY, RINGSIDE_FLOAT32, RINGSIDE_FLOAT64, float32_to_float64},
        {OPERATION_IS_INFINITE, RINGSIDE_FLOAT32, RINGSIDE_BOOL, is_infinite},
        {OPERATION_TAN, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_tangent},
        {OPERATION_ASIN, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_arcsine},
        {OPERATION_ACOS, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_arccosine},
        {OPERATION_ATAN, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_arctangent},
        {OPERATION_SINH, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_hyperbolic_sine},
        {OPERATION_COSH, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_hyperbolic_cosine},
        {OPERATION_ASINH, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_area_sine},
        {OPERATION_ACOSH, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_area_cosine},
        {OPERATION_ATANH, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, map_area_tangent},
    };
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (kernels[i].operation == operation && kernels[i].from == from && kernels[i].to == to)
            return kernels[i].kernel;
    return NULL;
}

const struct typed_kernels ISA_NAME(typed_kernels) = {.find = find};
