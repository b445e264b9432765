/* Chooses the kernel for a product, and transposes operands that suit none. */
#include "engine/kernels/matrix/tile.h"

static void activate_rows(const struct matrix_product *product, size_t first, size_t end)
{
    size_t columns = columns_end(product) - product->first_column;
    size_t run = product->c_stride == columns ? end - first : 1;
    for (size_t row = first; row < end; row += run) {
        float *c = product->c + row * product->c_stride + product->first_column;
        ISA_NAME(activation_kernels).apply(&product->activation, c, c, run * columns);
    }
}

static bool is_narrow(const struct matrix_product *product)
{
    return product->b_layout >= MATRIX_FLOAT16;
}

static void multiply_blocks(const struct matrix_product *product)
{
    for (size_t first = 0; first < product->rows; first += BLOCK_ROWS) {
        size_t end = product->rows - first < BLOCK_ROWS ? product->rows : first + BLOCK_ROWS;
        if (is_narrow(product))
            ISA_NAME(multiply_narrow)(product, first, end);
        else
            ISA_NAME(multiply_rows)(product, first, end);
        if (!is_cheap(product->activation.kind))
            activate_rows(product, first, end);
    }
}

/* Zero times infinity or NaN is not zero. */
static bool skips_zeros(const struct matrix_product *product)
{
    return product->has_many_zeros && product->b_layout == MATRIX_PACKED &&
           product->depth <= MAX_SPARSE_DEPTH && *finite_mark(product) != 0;
}

static void multiply(const struct matrix_product *product)
{
    if (product->b_layout == MATRIX_TRANSPOSED)
        ISA_NAME(multiply_transposed)(product, product->b_stride);
    else if (product->b_layout == MATRIX_PACKED &&
             packs_transposed(product->depth, product->columns))
        ISA_NAME(multiply_transposed)(product, product->depth);
    else if (skips_zeros(product))
        ISA_NAME(multiply_sparse)(product);
    else if (product->rows == 1 && !is_narrow(product))
        ISA_NAME(multiply_vector)(product);
    else
        return multiply_blocks(product);
    if (!is_cheap(product->activation.kind))
        activate_rows(product, 0, product->rows);
}

static void multiply_batch(const struct matrix_product *products, size_t count)
{
    bool shares_weights = count > 1 && products->rows == 1 && products->b_layout == MATRIX_PACKED &&
                          products->columns >= PANEL_COLUMNS && !skips_zeros(products);
    for (size_t i = 1; i < count; i++)
        shares_weights &= products[i].b == products->b;
    if (shares_weights)
        ISA_NAME(multiply_vectors)(products, count);
    for (size_t i = 0; i < count; i++) {
        if (!shares_weights)
            multiply(&products[i]);
        else if (!is_cheap(products->activation.kind))
            activate_rows(&products[i], 0, 1);
    }
}

VEC_INLINE void transpose_block(float *to, size_t to_stride, const float *from, size_t from_stride,
                                size_t rows, size_t columns)
{
    vec block[VEC_WIDTH];
    UNROLLED
    for (size_t i = 0; i < VEC_WIDTH; i++)
        block[i] = i < rows ? vec_load_first(from + i * from_stride, columns) : vec_zero();
    vec_transpose(block);
    UNROLLED
    for (size_t i = 0; i < VEC_WIDTH; i++)
        if (i < columns)
            vec_store_first(to + i * to_stride, block[i], rows);
}

static void transpose(float *to, size_t to_stride, const float *from, size_t from_stride,
                      size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row += VEC_WIDTH)
        for (size_t column = 0; column < columns; column += VEC_WIDTH)
            transpose_block(to + column * to_stride + row, to_stride,
                            from + row * from_stride + column, from_stride, vec_lanes(rows - row),
                            vec_lanes(columns - column));
}

const struct matrix_kernels ISA_NAME(matrix_kernels) = {
    .multiply = multiply,
    .multiply_batch = multiply_batch,
    .transpose = transpose,
};
