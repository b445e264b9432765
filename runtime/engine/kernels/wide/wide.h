/* Arithmetic for every type but float32, on elements of 64 bits. */
#pragma once

#include "engine/kernels/pointwise/chain.h"

#include <math.h>

enum wide_kind {
    WIDE_REAL,     /* the floating-point types */
    WIDE_SIGNED,   /* bool, as 0 or 1, and every integer type that int64 can hold */
    WIDE_UNSIGNED, /* uint64 */
};

union wide {
    double real;
    int64_t integer;
    uint64_t bits; /* for arithmetic that wraps round */
};

/* Towards zero, saturating; NaN gives 0. */
static inline int64_t wide_to_integer(union wide value, enum wide_kind kind)
{
    if (kind != WIDE_REAL)
        return kind == WIDE_UNSIGNED && value.integer < 0 ? INT64_MAX : value.integer;
    bool fits = fabs(value.real) < 0x1p63;
    int64_t beyond = value.real < 0 ? INT64_MIN : value.real > 0 ? INT64_MAX : 0;
    return (int64_t)(fits ? value.real : 0) | (fits ? 0 : beyond);
}

/* The contracts are those of engine/ops/elementwise/wide.h. */
struct wide_casts {
    void (*load)(union wide *to, ringside_type type, const void *data, size_t first, size_t stride,
                 size_t count);
    void (*store)(ringside_type type, void *data, size_t first, const union wide *from,
                  enum wide_kind kind, size_t count);
    void (*make_real)(union wide *values, enum wide_kind kind, size_t count);
};

struct wide_arithmetic {
    /* `to` can be one of the operands. False is a division by zero. */
    bool (*evaluate)(const struct chain_step *step, enum wide_kind kind, union wide *to,
                     const union wide *const operands[STEP_SOURCES], size_t count);
};

/* C = A B in float64. C is dense. Of B's strides, one is 1. */
struct wide_product {
    size_t rows, columns, depth;
    const double *a, *b;
    double *c;
    size_t a_row_stride, a_depth_stride;
    size_t b_depth_stride, b_column_stride;
};

struct wide_products {
    void (*multiply)(const struct wide_product *product);
};

ISA_DECLARE(struct wide_casts, wide_casts);
ISA_DECLARE(struct wide_arithmetic, wide_arithmetic);
ISA_DECLARE(struct wide_products, wide_products);
