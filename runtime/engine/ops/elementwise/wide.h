/* How operators serve every type with little code: they load a block of elements into 64 bits each,
 * compute on those, and store the results in the output's type. */
#pragma once

#include "engine/ops/op.h"

/* Elements in a block, which can lie on the stack. */
#define WIDE_BLOCK 256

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

/* How many of `remaining` elements the next block holds. */
static inline size_t wide_block(size_t remaining)
{
    return remaining < WIDE_BLOCK ? remaining : WIDE_BLOCK;
}

static inline enum wide_kind wide_kind_of(ringside_type type)
{
    if (TYPE_BIT(type) & TYPES_FLOAT)
        return WIDE_REAL;
    return type == RINGSIDE_UINT64 ? WIDE_UNSIGNED : WIDE_SIGNED;
}

static inline bool wide_less(enum wide_kind kind, union wide a, union wide b)
{
    if (kind == WIDE_REAL)
        return a.real < b.real;
    return kind == WIDE_SIGNED ? a.integer < b.integer : a.bits < b.bits;
}

/* Elements first, first + stride, ... in their own type's kind. */
void wide_load(union wide *to, const struct tensor *from, size_t first, size_t stride,
               size_t count);

void wide_make_real(union wide *values, enum wide_kind kind, size_t count);

/* As a cast: integers wrap round, and reals are rounded to the nearest float or towards zero. A
 * real that no integer of the type equals gives some value of the type, and NaN gives 0. */
void wide_store(const struct tensor *to, size_t first, const union wide *from, enum wide_kind kind,
                size_t count);

static inline union wide wide_element(const struct tensor *tensor, size_t index)
{
    union wide value;
    wide_load(&value, tensor, index, 1, 1);
    return value;
}

/* Towards zero, saturating; NaN gives 0. */
int64_t wide_to_integer(union wide value, enum wide_kind kind);

static inline int64_t wide_integer(const struct tensor *tensor, size_t index)
{
    return wide_to_integer(wide_element(tensor, index), wide_kind_of(tensor->type));
}
