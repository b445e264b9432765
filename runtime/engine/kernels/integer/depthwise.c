/* Products in which each column of B meets levels of its own, as in a depthwise convolution. */
#include "engine/kernels/integer/block.h"

#define TILE_ROWS 8

/* Of levels below 256 and weights within 16 bits, of either sign. */
VEC_INLINE words multiply_small(words levels, words weights)
{
#if defined(KERNEL_ISA_AVX512)
    return (words)_mm512_madd_epi16((__m512i)levels, (__m512i)weights);
#elif defined(KERNEL_ISA_AVX2)
    return (words)_mm256_madd_epi16((__m256i)levels, (__m256i)weights);
#else
    return levels * weights;
#endif
}

struct depthwise_columns {
    const uint8_t *a, *quads;
    words zeros, start;
    words *sums; /* a panel's vectors apart */
};

VEC_INLINE void multiply_tile(const struct integer_product *product,
                              const struct depthwise_columns *columns, size_t row, int rows,
                              uint32_t flip)
{
    size_t depth = product->depth, step = product->columns, pitch = depth * step;
    const uint8_t *a = columns->a + row * pitch;
    words sums[TILE_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++)
        sums[r] = columns->start;
    for (size_t k = 0; k < depth; k++, a += step) {
        words quad = load_words(columns->quads + k / INTEGER_QUAD * INTEGER_LINE_BYTES);
        words weights =
            (words)((signed_words)(quad << (24 - k % INTEGER_QUAD * 8)) >> 24) - columns->zeros;
        UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r] += multiply_small(widen_bytes(a + r * pitch) ^ flip, weights);
    }
    UNROLLED
    for (int r = 0; r < rows; r++)
        columns->sums[(row + r) * PANEL_VECTORS] = sums[r];
}

VEC_INLINE void multiply_columns(const struct integer_product *product, size_t column, words *sums,
                                 uint32_t flip)
{
    const uint8_t *head = column_at(product, column);
    words zeros = load_zeros(&product->b_zeros, column, vec_lanes(product->columns - column));
    words start =
        (zeros * (uint32_t)product->depth - load_words(head)) * zero_at(&product->a_zeros, 0);
    struct depthwise_columns columns = {product->a + column, head + INTEGER_LINE_BYTES, zeros,
                                        start, sums};
    size_t row = 0;
    for (; row + TILE_ROWS <= product->rows; row += TILE_ROWS)
        multiply_tile(product, &columns, row, TILE_ROWS, flip);
    for (; row < product->rows; row++)
        multiply_tile(product, &columns, row, 1, flip);
}

void ISA_NAME(multiply_depthwise)(const struct integer_product *product)
{
    /* The sums come without their zero points, so finishing gets none to take off. */
    struct row_block block = {.count = product->rows};
    words sums[INTEGER_BLOCK_ROWS * PANEL_VECTORS];
    for (size_t first = 0; first < product->columns; first += INTEGER_PANEL) {
        for (size_t v = 0; v < PANEL_VECTORS && first + v * VEC_WIDTH < product->columns; v++) {
            if (product->a_zeros.flip)
                multiply_columns(product, first + v * VEC_WIDTH, sums + v, BYTE_SIGN);
            else
                multiply_columns(product, first + v * VEC_WIDTH, sums + v, 0);
        }
        ISA_NAME(finish_integer_strip)(product, &block, first, PANEL_VECTORS, sums);
    }
}
