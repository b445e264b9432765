/* float32 matrix products. The order of summation depends only on the sizes, the layout of B and
 * the instruction set. */
#pragma once

#include "engine/kernels/activation/activation.h"

enum matrix_layout {
    MATRIX_ROW_MAJOR,  /* b[k * b_stride + column] */
    MATRIX_TRANSPOSED, /* b[column * b_stride + k]; for many rows it pays to transpose it */
    MATRIX_PACKED,     /* by matrix_pack(); b_stride is not used */

    /* By narrow_pack(); b_stride is not used. */
    MATRIX_FLOAT16,
    MATRIX_BFLOAT16,
    MATRIX_INT8,
};

/* C = activation((A B + column_bias + row_bias) * column_scale + column_shift + addend). Strides
 * count floats from row to row. Any size can be 0. C overlaps nothing, except that it can be the
 * addend. */
struct matrix_product {
    size_t rows, columns, depth;
    const float *a; /* [rows, depth] */
    size_t a_stride;
    const float *b; /* [depth, columns] */
    size_t b_stride;
    float *c; /* [rows, columns] */
    size_t c_stride;
    const float *column_bias;  /* [columns], or NULL */
    const float *row_bias;     /* [rows], or NULL */
    const float *column_scale; /* [columns], or NULL */
    const float *column_shift; /* [columns]; only with a scale, and then not NULL */
    const float *addend;       /* [rows, columns], or NULL */
    size_t addend_stride;
    enum matrix_layout b_layout;
    struct activation activation;

    /* A product of one row starts at the last columns. The result has the same bits, but if the
     * previous product with this B went forwards, it begins with what that left in the cache. */
    bool backwards;

    /* A hint that it pays to skip the zeros of A, row by row. The order of summation then also
     * depends on where they are. */
    bool has_many_zeros;

    /* Only the columns from first_column up to end_column are read and written, and they have the
     * bits that the whole product gives them. Each is a multiple of MATRIX_COLUMN_STEP, or else
     * `columns`. An end of 0 means all. */
    size_t first_column, end_column;
};

#define MATRIX_COLUMN_STEP 64

/* Rows keep their bits too in a product of their own, if it starts at a multiple of this and has at
 * least half as many. */
#define MATRIX_ROW_STEP 16

#define MATRIX_MAX_BATCH 6

struct matrix_kernels {
    void (*multiply)(const struct matrix_product *product);
    void (*multiply_batch)(const struct matrix_product *products, size_t count);
    void (*transpose)(float *to, size_t to_stride, const float *from, size_t from_stride,
                      size_t rows, size_t columns);
};

ISA_DECLARE(struct matrix_kernels, matrix_kernels);

static inline void matrix_multiply(const struct matrix_product *product)
{
    ISA_TABLE(matrix_kernels)->multiply(product);
}

/* From 1 to MATRIX_MAX_BATCH products of the same sizes, columns and activation. Each has the bits
 * that matrix_multiply() gives it. It is faster if they have one row each, and one packed B. */
static inline void matrix_multiply_batch(const struct matrix_product *products, size_t count)
{
    ISA_TABLE(matrix_kernels)->multiply_batch(products, count);
}

/* `from` is [rows, columns]. */
static inline void matrix_transpose(float *to, size_t to_stride, const float *from,
                                    size_t from_stride, size_t rows, size_t columns)
{
    ISA_TABLE(matrix_kernels)->transpose(to, to_stride, from, from_stride, rows, columns);
}

/* The size of a packed B in floats, or SIZE_MAX if that overflows. */
size_t matrix_packed_floats(size_t depth, size_t columns);

/* Packs the B whose elements are b[k * depth_stride + column * column_stride], the same for every
 * instruction set. Products are fastest when `packed` is aligned to TENSOR_ALIGNMENT. */
void matrix_pack(float *packed, const float *b, size_t depth, size_t columns, size_t depth_stride,
                 size_t column_stride);
