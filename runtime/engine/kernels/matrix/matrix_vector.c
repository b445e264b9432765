/* Products of one row. Each weight is used once, so the limits are the cache's bandwidth and the
 * latency of a chain of additions: a narrow strip splits the depth over several sums. */
#include "engine/kernels/matrix/tile.h"

/* Two fused multiply-adds a cycle, each taking four. */
#define SUMS 8

VEC_INLINE void accumulate(vec *sums, struct tile tile, float x, const float *b, bool ragged)
{
    UNROLLED
    for (int v = 0; v < tile.vectors; v++) {
        vec weights = ragged ? vec_load_first(b, tile.lanes) : vec_load(b + v * VEC_WIDTH);
        sums[v] = vec_fma(vec_splat(x), weights, sums[v]);
    }
}

VEC_INLINE size_t multiply_strip(const struct matrix_product *product, size_t column, int vectors,
                                 bool ragged)
{
    const size_t phases = SUMS / vectors;
    struct tile tile = tile_at(product, 1, vectors, 0, column);
    struct strip strip = strip_at(product, column);
    vec sums[SUMS];
    tile_start(product, tile, sums);
    UNROLLED
    for (int i = vectors; i < SUMS; i++)
        sums[i] = vec_zero();

    const float *a = product->a;
    size_t k = 0;
    for (; k + phases <= product->depth; k += phases) {
        UNROLLED
        for (size_t phase = 0; phase < phases; phase++)
            accumulate(sums + phase * vectors, tile, a[k + phase],
                       strip.b + (k + phase) * strip.stride, ragged);
    }
    for (; k < product->depth; k++)
        accumulate(sums, tile, a[k], strip.b + k * strip.stride, ragged);

    UNROLLED
    for (int i = SUMS - 1; i >= vectors; i--)
        sums[(i / vectors - 1) / 2 * vectors + i % vectors] += sums[i];
    tile_finish(product, tile, sums);
    return (size_t)vectors * VEC_WIDTH;
}

VEC_INLINE void multiply_panel(const struct matrix_product *product, size_t first)
{
    for (size_t column = first; column < first + PANEL_COLUMNS && column < product->columns;) {
        size_t vectors = loadable_vectors(product, product->columns - column);
        if (8 * VEC_WIDTH <= PANEL_COLUMNS && vectors >= 8)
            column += multiply_strip(product, column, 8, false);
        else if (vectors >= 4)
            column += multiply_strip(product, column, 4, false);
        else if (vectors >= 2)
            column += multiply_strip(product, column, 2, false);
        else if (vectors == 1)
            column += multiply_strip(product, column, 1, false);
        else if (VEC_WIDTH > 1)
            column += multiply_strip(product, column, 1, true);
    }
}

void ISA_NAME(multiply_vector)(const struct matrix_product *product)
{
    size_t panels = (product->columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    for (size_t i = 0; i < panels; i++)
        multiply_panel(product, (product->backwards ? panels - 1 - i : i) * PANEL_COLUMNS);
}
