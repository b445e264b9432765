/* Products of one row each, which share their weights. Each weight is loaded once for all of them,
 * and each row's terms are added in the order of matrix_vector.c. */
#include "engine/kernels/matrix/tile.h"

/* Over how many sums a product of one row spreads the depth of a whole panel. */
#define PHASES (8 * VEC_WIDTH <= PANEL_COLUMNS ? 1 : 2)

#define MAX_SUMS (VEC_REGISTERS * 3 / 4)
#define NARROW_VECTORS (MAX_SUMS / MATRIX_MAX_BATCH / PHASES)

/* `sums` is [rows, PHASES, vectors]. */
VEC_INLINE void add_term(vec *sums, const float *const *a, int rows, int vectors,
                         struct column_strip strip, size_t k)
{
    vec weights[2 * NARROW_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        weights[v] = vec_load(strip.b + k * PANEL_COLUMNS + v * VEC_WIDTH);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        vec x = vec_splat(a[r][k]), *own = sums + r * PHASES * vectors;
        UNROLLED
        for (int v = 0; v < vectors; v++)
            own[v] = vec_fma(x, weights[v], own[v]);
    }
}

VEC_INLINE void multiply_strip(const struct matrix_product *products, int rows, int vectors,
                               size_t column)
{
    struct tile tile = {1, vectors, 0, column, VEC_WIDTH};
    struct column_strip strip = strip_at(products, column);
    const float *a[MATRIX_MAX_BATCH];
    vec sums[MAX_SUMS];
    UNROLLED
    for (int i = 0; i < MAX_SUMS; i++)
        sums[i] = vec_zero();
    UNROLLED
    for (int r = 0; r < rows; r++) {
        a[r] = products[r].a;
        tile_start(&products[r], tile, sums + r * PHASES * vectors);
    }

    size_t k = 0, depth = products->depth;
    for (; k + PHASES <= depth; k += PHASES) {
        UNROLLED
        for (int phase = 0; phase < PHASES; phase++)
            add_term(sums + phase * vectors, a, rows, vectors, strip, k + phase);
    }
    if (k < depth)
        add_term(sums, a, rows, vectors, strip, k);

    UNROLLED
    for (int r = 0; r < rows; r++) {
        vec *own = sums + r * PHASES * vectors;
        UNROLLED
        for (int i = vectors; i < PHASES * vectors; i++)
            own[i % vectors] += own[i];
        tile_finish(&products[r], tile, own);
    }
}

VEC_INLINE void multiply_panels(const struct matrix_product *products, int rows, size_t end)
{
    /* Few rows need wider strips to hide an addition's latency. */
    const int vectors = 2 * rows <= MATRIX_MAX_BATCH ? 2 * NARROW_VECTORS : NARROW_VECTORS;
    for (size_t column = products->first_column; column < end; column += vectors * VEC_WIDTH)
        multiply_strip(products, rows, vectors, column);
}

void ISA_NAME(multiply_vectors)(const struct matrix_product *products, size_t count)
{
    size_t end = columns_end(products), panels_end = end - end % PANEL_COLUMNS;
    if (count == 2)
        multiply_panels(products, 2, panels_end);
    else if (count == 3)
        multiply_panels(products, 3, panels_end);
    else if (count == 4)
        multiply_panels(products, 4, panels_end);
    else if (count == 5)
        multiply_panels(products, 5, panels_end);
    else
        multiply_panels(products, MATRIX_MAX_BATCH, panels_end);
    for (size_t i = 0; panels_end < end && i < count; i++) {
        struct matrix_product rest = products[i];
        rest.first_column = panels_end;
        ISA_NAME(multiply_vector)(&rest);
    }
}
