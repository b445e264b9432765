/* float64 matrix products. Neither side is packed. */
#include "engine/kernels/wide/loop.h"
#include "engine/kernels/wide/wide.h"

#define LANES (VEC_WIDTH < 4 ? 2 : VEC_WIDTH / 2)
#define TILE_ROWS 4
#define TILE_VECTORS (VEC_REGISTERS < 32 ? 2 : 4)

/* Enough to hide the latency of an addition. */
#define ROW_VECTORS 8

typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

VEC_INLINE doubles load(const double *from)
{
    doubles x;
    memcpy(&x, from, sizeof x);
    return x;
}

/* For a B whose rows are contiguous. */
VEC_INLINE void multiply_tile(const struct wide_product *product, size_t row, int rows,
                              size_t column, int vectors)
{
    doubles sums[TILE_ROWS][ROW_VECTORS] = {0};
    const double *a = product->a + row * product->a_row_stride, *b = product->b + column;
    for (size_t k = 0; k < product->depth; k++) {
        UNROLLED
        for (int r = 0; r < rows; r++) {
            double x = a[r * product->a_row_stride + k * product->a_depth_stride];
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[r][v] += x * load(b + k * product->b_depth_stride + v * LANES);
        }
    }
    UNROLLED
    for (int i = 0; i < rows * vectors; i++) {
        doubles sum = sums[i / vectors][i % vectors];
        memcpy(product->c + (row + i / vectors) * product->columns + column + i % vectors * LANES,
               &sum, sizeof sum);
    }
}

/* The last tile overlaps the one before it. */
VEC_INLINE void multiply_tiles(const struct wide_product *product, size_t first, size_t end,
                               int rows, int vectors)
{
    size_t width = (size_t)vectors * LANES, last = product->columns - width;
    for (size_t column = 0; column < product->columns; column += width)
        for (size_t row = first; row < end; row += rows)
            multiply_tile(product, row, rows, column < last ? column : last, vectors);
}

static void multiply_along_rows(const struct wide_product *product)
{
    size_t tiled = product->rows - product->rows % TILE_ROWS, vectors = product->columns / LANES;
    if (vectors >= TILE_VECTORS)
        multiply_tiles(product, 0, tiled, TILE_ROWS, TILE_VECTORS);
    else
        multiply_tiles(product, 0, tiled, TILE_ROWS, 1);
    if (vectors >= ROW_VECTORS)
        multiply_tiles(product, tiled, product->rows, 1, ROW_VECTORS);
    else if (vectors >= TILE_VECTORS)
        multiply_tiles(product, tiled, product->rows, 1, TILE_VECTORS);
    else
        multiply_tiles(product, tiled, product->rows, 1, 1);
}

/* Dot products. Those of the first `vectorized` terms are contiguous on both sides. */
VEC_INLINE void dot_tile(const struct wide_product *product, size_t vectorized, size_t row,
                         int rows, size_t column, int columns)
{
    doubles sums[TILE_ROWS][TILE_VECTORS] = {0};
    const double *a = product->a + row * product->a_row_stride;
    const double *b = product->b + column * product->b_column_stride;
    for (size_t k = 0; k < vectorized; k += LANES) {
        UNROLLED
        for (int i = 0; i < rows * columns; i++)
            sums[i / columns][i % columns] += load(a + i / columns * product->a_row_stride + k) *
                                              load(b + i % columns * product->b_column_stride + k);
    }
    UNROLLED
    for (int i = 0; i < rows * columns; i++) {
        const double *a_row = a + i / columns * product->a_row_stride;
        const double *b_column = b + i % columns * product->b_column_stride;
        double sum = 0;
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[i / columns][i % columns][lane];
        for (size_t k = vectorized; k < product->depth; k++)
            sum += a_row[k * product->a_depth_stride] * b_column[k * product->b_depth_stride];
        product->c[(row + i / columns) * product->columns + column + i % columns] = sum;
    }
}

VEC_INLINE void dot_strip(const struct wide_product *product, size_t vectorized, size_t column,
                          int columns)
{
    size_t row = 0;
    for (; row + TILE_ROWS <= product->rows; row += TILE_ROWS)
        dot_tile(product, vectorized, row, TILE_ROWS, column, columns);
    for (; row < product->rows; row++)
        dot_tile(product, vectorized, row, 1, column, columns);
}

static void multiply_along_depth(const struct wide_product *product)
{
    bool is_contiguous = product->a_depth_stride == 1 && product->b_depth_stride == 1;
    size_t vectorized = is_contiguous ? product->depth - product->depth % LANES : 0, column = 0;
    for (; column + TILE_VECTORS <= product->columns; column += TILE_VECTORS)
        dot_strip(product, vectorized, column, TILE_VECTORS);
    for (; column < product->columns; column++)
        dot_strip(product, vectorized, column, 1);
}

static void multiply(const struct wide_product *product)
{
    if (product->b_column_stride == 1 && product->columns >= LANES)
        multiply_along_rows(product);
    else
        multiply_along_depth(product);
}

const struct wide_products ISA_NAME(wide_products) = {.multiply = multiply};
