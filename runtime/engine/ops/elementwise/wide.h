/* How operators serve every type with little code: they load a block of elements into 64 bits each,
 * compute on those, and store the results in the output's type. */
#pragma once

#include "engine/kernels/pointwise/typed.h"
#include "engine/kernels/wide/lines.h"
#include "engine/ops/op.h"

/* Elements in a block, which can lie on the stack. */
#define WIDE_BLOCK 256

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

/* Whether a tensor's memory can serve as a block of that kind. */
static inline bool is_already_wide(ringside_type type, enum wide_kind kind)
{
    return ringside_type_size(type) == sizeof(union wide) &&
           (type == RINGSIDE_FLOAT64) == (kind == WIDE_REAL);
}

static inline bool wide_less(enum wide_kind kind, union wide a, union wide b)
{
    if (kind == WIDE_REAL)
        return a.real < b.real;
    return kind == WIDE_SIGNED ? a.integer < b.integer : a.bits < b.bits;
}

/* Elements first, first + stride, ... in their own type's kind. */
static inline void wide_load(union wide *to, const struct tensor *from, size_t first, size_t stride,
                             size_t count)
{
    ISA_TABLE(wide_casts)->load(to, from->type, from->data, first, stride, count);
}

static inline void wide_make_real(union wide *values, enum wide_kind kind, size_t count)
{
    if (kind != WIDE_REAL)
        ISA_TABLE(wide_casts)->make_real(values, kind, count);
}

/* As a cast: integers wrap round, and reals are rounded to the nearest float or towards zero. A
 * real that no integer of the type equals gives some value of the type, and NaN gives 0. */
static inline void wide_store(const struct tensor *to, size_t first, const union wide *from,
                              enum wide_kind kind, size_t count)
{
    ISA_TABLE(wide_casts)->store(to->type, to->data, first, from, kind, count);
}

/* to = a `operation` b, for one that cannot fail; an operation on one operand ignores `b`. */
static inline void wide_combine(enum operation operation, enum wide_kind kind, union wide *to,
                                const union wide *a, const union wide *b, size_t count)
{
    ISA_TABLE(wide_arithmetic)
        ->evaluate(&(struct chain_step){.operation = operation}, kind, to,
                   (const union wide *[]){a, b, a}, count);
}

static inline void wide_exponentiate(union wide *reals, size_t count)
{
    const struct chain_step step = {OPERATION_ACTIVATE, .activation = {.kind = ACTIVATION_EXP}};
    ISA_TABLE(wide_arithmetic)
        ->evaluate(&step, WIDE_REAL, reals, (const union wide *[]){reals, reals, reals}, count);
}

/* Adds to each, subtracts from it, multiplies or divides it. */
static inline void wide_adjust(union wide *reals, enum operation operation, double by, size_t count)
{
    ISA_TABLE(typed_kernels)
        ->find(operation, RINGSIDE_FLOAT64, RINGSIDE_FLOAT64)(&(struct typed_row){
            .to = reals, .operands = {reals, &by}, .repeats = {false, true}, .count = count});
}

/* The sum or an extreme of at least one. */
static inline double wide_fold(enum reduce_kind kind, const union wide *reals, size_t count)
{
    double result;
    ISA_TABLE(line_kernels)->find_fold(kind, RINGSIDE_FLOAT64)(&result, reals, 1, count);
    return result;
}

/* wide_store(), to elements first, first + stride, ... */
static inline void wide_store_every(const struct tensor *to, size_t first, size_t stride,
                                    const union wide *from, enum wide_kind kind, size_t count)
{
    size_t run = stride == 1 ? count : 1;
    for (size_t i = 0; i < count; i += run)
        wide_store(to, first + i * stride, from + i, kind, run);
}

static inline union wide wide_element(const struct tensor *tensor, size_t index)
{
    union wide value;
    wide_load(&value, tensor, index, 1, 1);
    return value;
}

static inline int64_t wide_integer(const struct tensor *tensor, size_t index)
{
    return wide_to_integer(wide_element(tensor, index), wide_kind_of(tensor->type));
}
