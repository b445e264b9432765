/* Element-wise operations on float32, one or several in a row, over a tile that stays in L1. */
#pragma once

#include "engine/kernels/activation/activation.h"

#include <ringside/tensor.h>

/* Of operands a, b and c. Truth is 1 and falsehood 0. */
enum operation {
    OPERATION_COPY,
    OPERATION_ACTIVATE,
    OPERATION_NEGATE,
    OPERATION_ABS,
    OPERATION_SIGN,
    OPERATION_RECIPROCAL,
    OPERATION_SQRT,
    OPERATION_FLOOR,
    OPERATION_CEIL,
    OPERATION_ROUND,
    OPERATION_SIN,
    OPERATION_COS,
    OPERATION_IS_ZERO,
    OPERATION_IS_NONZERO,
    OPERATION_IS_NAN,
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,
    OPERATION_MIN,
    OPERATION_MAX,
    OPERATION_POWER,
    OPERATION_PRELU,
    OPERATION_EQUAL,
    OPERATION_UNEQUAL,
    OPERATION_LESS,
    OPERATION_LESS_EQUAL,
    OPERATION_WHERE, /* a ? b : c */
    OPERATION_CLIP,  /* min(max(a, b), c) */

    /* Between a value a and its level as a byte, with the scale b and the zero point c. Only the
     * CPU's lowering makes them, and only in float32. NaN gets the lowest level. */
    OPERATION_QUANTIZE_SIGNED,
    OPERATION_QUANTIZE_UNSIGNED,
    OPERATION_DEQUANTIZE,

    /* The rest cannot be in a chain. */
    OPERATION_UNCHAINED,
    OPERATION_TAN = OPERATION_UNCHAINED,
    OPERATION_ASIN,
    OPERATION_ACOS,
    OPERATION_ATAN,
    OPERATION_SINH,
    OPERATION_COSH,
    OPERATION_ASINH,
    OPERATION_ACOSH,
    OPERATION_ATANH,
    OPERATION_IS_INFINITE, /* positive if alpha is not 0, negative if beta is not */
    OPERATION_SHRINK,      /* towards 0 by beta, and 0 within alpha of it */
    OPERATION_MODULO,      /* has the sign of b */
    OPERATION_REMAINDER,   /* has the sign of a */
    OPERATION_BIT_NOT,
    OPERATION_BIT_AND,
    OPERATION_BIT_OR,
    OPERATION_BIT_XOR,
    OPERATION_SHIFT_LEFT,
    OPERATION_SHIFT_RIGHT,
    OPERATION_COUNT
};

/* A quantized sum has two operands and three pairs of a scale and a zero point. */
#define CHAIN_INPUTS 8
#define CHAIN_STEPS 16
#define STEP_SOURCES 3

/* Slot i holds input i, and slot CHAIN_INPUTS + i the result of step i. */
#define CHAIN_SLOTS (CHAIN_INPUTS + CHAIN_STEPS)

struct chain_step {
    uint8_t operation;
    uint8_t sources[STEP_SOURCES]; /* slots; those that the operation ignores repeat the first */
    struct activation activation;
};

/* The last step gives the output. */
struct chain {
    uint8_t input_count;
    uint8_t step_count;
    uint8_t converts; /* whether any of these types is not float32 */
    uint8_t output_type;
    uint8_t input_types[CHAIN_INPUTS];
    struct chain_step steps[CHAIN_STEPS];
};

/* Inputs become float32, and the result becomes the output's type, as by a cast. */
#define CHAIN_OUTPUT_TYPES                                                                         \
    (1u << RINGSIDE_FLOAT32 | 1u << RINGSIDE_FLOAT16 | 1u << RINGSIDE_BFLOAT16 |                   \
     1u << RINGSIDE_BOOL | 1u << RINGSIDE_UINT8 | 1u << RINGSIDE_INT8)
#define CHAIN_INPUT_TYPES                                                                          \
    (CHAIN_OUTPUT_TYPES | 1u << RINGSIDE_FLOAT64 | 1u << RINGSIDE_INT16 | 1u << RINGSIDE_INT32 |   \
     1u << RINGSIDE_INT64)

/* Strides count elements. */
struct chain_slot {
    const void *data;
    size_t row_stride;
    size_t column_stride; /* 0 or 1 */
};

/* How many tiles of float32 a run keeps in its scratch. */
static inline size_t chain_temporaries(const struct chain *chain)
{
    size_t count = chain->step_count - (chain->output_type == RINGSIDE_FLOAT32);
    for (size_t i = 0; i < chain->input_count; i++)
        count += chain->input_types[i] != RINGSIDE_FLOAT32;
    return count;
}

/* The floats that each of them takes: whole cache lines. */
static inline size_t chain_temporary_floats(size_t elements)
{
    return (elements + 15) & ~(size_t)15;
}

struct chain_kernels {
    /* The caller fills the inputs' slots; all slots are overwritten. `to` is dense, and can be an
     * input that is dense and has elements of the same size. */
    void (*run)(const struct chain *chain, struct chain_slot slots[CHAIN_SLOTS], void *to,
                size_t rows, size_t columns, float *scratch);
};

ISA_DECLARE(struct chain_kernels, chain_kernels);
