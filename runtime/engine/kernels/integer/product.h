/* Exact products of 8-bit integers. */
#pragma once

#include "engine/kernels/integer/integer.h"

#include <stddef.h>
#include <stdint.h>

/* Flipping this bit makes a signed byte an unsigned one that is more by 128, and the reverse. */
#define BYTE_SIGN 0x80

/* A packed B is signed, in panels of so many columns. A panel has a line with each column's sum,
 * then a line for each quad of rows, with a word for each column, and last a line that starts with
 * a struct integer_runs. Padding is zero. */
#define INTEGER_PANEL 16
#define INTEGER_QUAD 4
#define INTEGER_LINE_BYTES ((size_t)INTEGER_PANEL * INTEGER_QUAD)

/* For runs.c. A run is 2 or 4 quads, from a multiple of that. Its weight is the most that the
 * positive or the negative levels add up to, in the first or the second halves of a column's quads.
 */
#define INTEGER_SHORT_RUN 2
#define INTEGER_LONG_RUN 4
#define INTEGER_RUN_WEIGHT (INT16_MAX / INT8_MAX)
#define INTEGER_LIGHT_WEIGHT (INT16_MAX / UINT8_MAX)

struct integer_runs {
    uint8_t length;  /* the longest whose weights are all within INTEGER_RUN_WEIGHT, or 1 */
    bool are_common; /* at least half of all panels have runs */
    bool are_light;  /* in all panels, single quads are within INTEGER_LIGHT_WEIGHT */
};

/* Rows of A that are taken at a time. */
#define INTEGER_BLOCK_ROWS 32

static inline size_t integer_quads(size_t depth)
{
    return (depth + INTEGER_QUAD - 1) / INTEGER_QUAD;
}

static inline size_t integer_panels(size_t columns)
{
    return (columns + INTEGER_PANEL - 1) / INTEGER_PANEL;
}

static inline size_t integer_panel_bytes(size_t depth)
{
    return (2 + integer_quads(depth)) * INTEGER_LINE_BYTES;
}

static inline size_t integer_packed_bytes(size_t depth, size_t columns)
{
    return integer_panels(columns) * integer_panel_bytes(depth);
}

/* The scratch of a product is so many rows, of so many bytes: three for each element, and a line
 * more. */
static inline size_t integer_scratch_rows(size_t rows)
{
    return rows < INTEGER_BLOCK_ROWS ? rows : INTEGER_BLOCK_ROWS;
}

static inline size_t integer_scratch_pitch(size_t depth)
{
    return ((depth + INTEGER_LINE_BYTES - 1) / INTEGER_LINE_BYTES * 3 + 1) * INTEGER_LINE_BYTES;
}

/* The zero points of A's rows or B's columns, of the same type as that side was given in. */
struct zero_points {
    const uint8_t *levels;
    size_t stride; /* 0 or 1 */
    uint8_t flip;  /* BYTE_SIGN if that type is signed */
};

/* C[row, column] is offset[column] plus the sum over k of (A[row, k] - zero[row]) times
 * (B[k, column] - zero[column]), modulo 2^32. */
struct integer_product {
    size_t rows, columns, depth;
    const uint8_t *a; /* [rows, depth] */
    const uint8_t *b; /* packed */
    struct zero_points a_zeros, b_zeros;
    const int32_t *offsets; /* [columns], or NULL */

    /* With scales, C is float32: that sum times scales[column * scale_stride], plus any bias. */
    const float *scales, *bias;
    size_t scale_stride;                 /* 0 or 1 */
    const struct requantization *levels; /* what becomes of those floats, or NULL */

    void *c;
    size_t c_row_stride, c_column_stride; /* in elements; one of them is 1 */
    void *scratch;
    bool a_has_slack; /* a quad can be read past its end */
};

static inline size_t integer_result_bytes(const struct integer_product *product)
{
    return product->levels && product->levels->in_bytes ? 1 : sizeof(int32_t);
}

struct integer_products {
    /* Whether the processor has an instruction that sums products of four bytes. */
    bool (*has_dot_products)(void);

    /* Both give the same result, but the second needs that instruction. */
    void (*multiply_pairs)(const struct integer_product *product);
    void (*multiply_dots)(const struct integer_product *product);

    /* Each column has its own levels of A, which is [rows, depth, columns] and then INTEGER_PANEL
     * bytes that can be read. It takes one block of rows with one zero point, and no scratch. */
    void (*multiply_depthwise)(const struct integer_product *product);
};

ISA_DECLARE(struct integer_products, integer_products);

static inline void integer_multiply(const struct integer_product *product)
{
    const struct integer_products *kernels = ISA_TABLE(integer_products);
    (kernels->has_dot_products() ? kernels->multiply_dots : kernels->multiply_pairs)(product);
}

/* Packs the B whose element [k, column] is b[k * depth_stride + column * column_stride]. With
 * several `taps`, k runs over depth / taps such elements, then over those one byte further on, and
 * so forth. `flip` is as for its zero points. The layout is the same for every instruction set. */
struct integer_packing {
    size_t depth, columns, depth_stride, column_stride, taps;
    uint8_t flip;
    bool is_kept; /* for many runs of the model, so that it pays to look for long runs of quads */
};

void integer_pack(const struct integer_packing *packing, uint8_t *packed, const uint8_t *b);
