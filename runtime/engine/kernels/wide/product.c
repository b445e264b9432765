/* float64 matrix products. */
#include "engine/kernels/wide/doubles.h"
#include "engine/kernels/wide/wide.h"

#define LANES DOUBLE_LANES
#define TILE_ROWS 4
#define TILE_VECTORS (VEC_REGISTERS < 32 ? 3 : 4)

/* Enough to hide the latency of an addition. */
#define ROW_VECTORS 8

/* From this many rows on, a strip of B is worth copying to where it stays in L1. */
#define FEWEST_ROWS_FOR_COPY 16
#define STRIP_DEPTH (3072 / (TILE_VECTORS * LANES))

/* Some of B's rows, and of its columns from `column` on. */
struct strip {
    const double *b;
    size_t stride, column;
    size_t first, depth;
};

/* A sum goes on from where the strips above left it, so its bits do not depend on them. */
VEC_INLINE void multiply_tile(const struct wide_product *product, struct strip strip, size_t row,
                              int rows, int vectors)
{
    doubles sums[TILE_ROWS * ROW_VECTORS];
    const double *a =
        product->a + row * product->a_row_stride + strip.first * product->a_depth_stride;
    double *c = product->c + row * product->columns + strip.column;
    size_t columns = product->columns;
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = strip.first ? doubles_load(c + i / vectors * columns + i % vectors * LANES)
                              : (doubles){0};
    for (size_t k = 0; k < strip.depth;
         k++, a += product->a_depth_stride, strip.b += strip.stride) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = doubles_fma(doubles_splat(a[i / vectors * product->a_row_stride]),
                                  doubles_load(strip.b + i % vectors * LANES), sums[i]);
    }
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        doubles_store(c + i / vectors * columns + i % vectors * LANES, sums[i]);
}

/* For a B whose rows are contiguous. The last strip overlaps the one before it. */
VEC_INLINE void multiply_tiles(const struct wide_product *product, size_t first, size_t end,
                               int rows, int vectors)
{
    _Alignas(64) double copy[STRIP_DEPTH * TILE_VECTORS * LANES];
    size_t width = (size_t)vectors * LANES, last = product->columns - width;
    bool copies = rows > 1 && end - first >= FEWEST_ROWS_FOR_COPY;
    for (size_t column = 0; column < product->columns; column += width) {
        struct strip strip = {.column = column < last ? column : last};
        do {
            size_t left = product->depth - strip.first;
            strip.depth = copies && left > STRIP_DEPTH ? STRIP_DEPTH : left;
            strip.stride = product->b_depth_stride;
            strip.b = product->b + strip.first * strip.stride + strip.column;
            if (copies) {
                for (size_t k = 0; k < strip.depth; k++)
                    memcpy(copy + k * width, strip.b + k * strip.stride, width * sizeof *copy);
                strip.b = copy;
                strip.stride = width;
            }
            for (size_t row = first; row < end; row += rows)
                multiply_tile(product, strip, row, rows, vectors);
            strip.first += strip.depth;
        } while (strip.first < product->depth);
    }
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
    doubles sums[TILE_ROWS * TILE_VECTORS] = {0};
    const double *a = product->a + row * product->a_row_stride;
    const double *b = product->b + column * product->b_column_stride;
    for (size_t k = 0; k < vectorized; k += LANES) {
        UNROLLED
        for (int i = 0; i < rows * columns; i++)
            sums[i] =
                doubles_fma(doubles_load(a + i / columns * product->a_row_stride + k),
                            doubles_load(b + i % columns * product->b_column_stride + k), sums[i]);
    }
    UNROLLED
    for (int i = 0; i < rows * columns; i++) {
        const double *a_row = a + i / columns * product->a_row_stride;
        const double *b_column = b + i % columns * product->b_column_stride;
        double sum = 0;
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[i][lane];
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
