/* Products of several rows, a register tile at a time. */
#include "engine/kernels/matrix/tile.h"

#define MAX_VECTORS (VEC_REGISTERS / 8)
#define WIDEST_TILE_ROWS 6
#define MAX_SUMS (WIDEST_TILE_ROWS * MAX_VECTORS)

/* So much of a panel, and as much again that is being prefetched, stay in L2 beside A's rows. */
#define BLOCK_DEPTH 256

/* A packed B of this many floats is taken to lie beyond L2, with the rest of its model's. */
#define FAR_FLOATS ((size_t)64 << 10)

/* Some rows of one panel, and some of their depth. Sums pass from one block to the next through
 * memory, so they are added in the order of a single pass. */
struct panel_block {
    size_t first_row, end_row;
    size_t first_k, depth;
    const float *carried_in; /* [rows, PANEL_COLUMNS], or NULL for the first block */
    float *carried_out;      /* NULL for the last */
    size_t prefetch_step;
};

/* A block's part of a strip. Its tiles share out the prefetching of as much of the next block. */
struct strip_pass {
    struct column_strip strip;
    size_t row, column;
    uintptr_t upcoming;
};

VEC_INLINE size_t carried_at(const struct panel_block *block, struct tile tile, int sum)
{
    return (tile.row - block->first_row + sum / tile.vectors) * PANEL_COLUMNS +
           tile.column % PANEL_COLUMNS + sum % tile.vectors * VEC_WIDTH;
}

VEC_INLINE void prefetch_to_l2(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT: it can lie past B */
}

/* A `ragged` tile is one vector wide, at the edge of a B that has no padding. */
VEC_INLINE void add_terms(vec *sums, struct tile tile, const float *a, size_t a_stride,
                          const float *b, bool ragged)
{
    vec weights[MAX_VECTORS];
    UNROLLED
    for (int v = 0; v < tile.vectors; v++)
        weights[v] = ragged ? vec_load_first(b, tile.lanes) : vec_load(b + v * VEC_WIDTH);
    UNROLLED
    for (int r = 0; r < tile.rows; r++) {
        vec x = vec_splat(a[r * a_stride]);
        UNROLLED
        for (int v = 0; v < tile.vectors; v++)
            sums[r * tile.vectors + v] = vec_fma(x, weights[v], sums[r * tile.vectors + v]);
    }
}

/* Two steps at once leave more of a core that two threads share to the multiplications. */
VEC_INLINE void accumulate(const struct matrix_product *product, const struct panel_block *block,
                           struct strip_pass *pass, struct tile tile, vec *sums, bool ragged,
                           bool prefetches)
{
    size_t a_stride = product->a_stride, b_stride = pass->strip.stride;
    size_t step = block->prefetch_step, k = 0;
    const float *a = product->a + tile.row * a_stride + block->first_k, *b = pass->strip.b;
    uintptr_t upcoming = pass->upcoming;
    if (tile.vectors == MAX_VECTORS && tile.rows >= 4 && 2 * step <= LINE_FLOATS * sizeof(float)) {
        for (; k + 2 <= block->depth; k += 2, b += 2 * b_stride, upcoming += 2 * step) {
            if (prefetches)
                prefetch_to_l2(upcoming);
            add_terms(sums, tile, a + k, a_stride, b, ragged);
            add_terms(sums, tile, a + k + 1, a_stride, b + b_stride, ragged);
        }
    }
    for (; k < block->depth; k++, b += b_stride, upcoming += step) {
        if (prefetches)
            prefetch_to_l2(upcoming);
        add_terms(sums, tile, a + k, a_stride, b, ragged);
    }
    if (prefetches)
        pass->upcoming += block->depth * step;
}

VEC_INLINE void multiply_tile(const struct matrix_product *product, const struct panel_block *block,
                              struct strip_pass *pass, int rows, int vectors, bool ragged)
{
    struct tile tile = tile_at(product, rows, vectors, pass->row, pass->column);
    vec sums[MAX_SUMS];
    if (block->carried_in) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vec_load(block->carried_in + carried_at(block, tile, i));
    } else {
        tile_start(product, tile, sums);
    }

    if (vectors == MAX_VECTORS && block->prefetch_step)
        accumulate(product, block, pass, tile, sums, ragged, true);
    else
        accumulate(product, block, pass, tile, sums, ragged, false);
    pass->row += rows;

    if (block->carried_out) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            vec_store(block->carried_out + carried_at(block, tile, i), sums[i]);
    } else {
        tile_finish(product, tile, sums);
    }
}

/* Goes down the rows while the strip of B stays in the cache. */
VEC_INLINE size_t multiply_strip(const struct matrix_product *product,
                                 const struct panel_block *block, size_t column, int vectors,
                                 bool ragged)
{
    const size_t tallest = vectors == MAX_VECTORS ? WIDEST_TILE_ROWS : 8, end = block->end_row;
    struct strip_pass pass = {strip_at(product, column), block->first_row, column, 0};
    pass.strip.b += block->first_k * pass.strip.stride;
    size_t within = column % PANEL_COLUMNS;
    pass.upcoming = (uintptr_t)pass.strip.b +
                    (block->depth * (PANEL_COLUMNS + within) - within) * sizeof(float);
    /* Short tiles have too few sums to hide an addition's latency: 5 + 5 beats 6 + 4. */
    size_t tiles = (end - pass.row + tallest - 1) / tallest;
    for (; end - pass.row >= tallest && end - pass.row > 5 * tiles; tiles--)
        multiply_tile(product, block, &pass, (int)tallest, vectors, ragged);
    for (; end - pass.row >= 5 && end - pass.row > 4 * tiles; tiles--)
        multiply_tile(product, block, &pass, 5, vectors, ragged);
    while (end - pass.row >= 4)
        multiply_tile(product, block, &pass, 4, vectors, ragged);
    if (end - pass.row == 3)
        multiply_tile(product, block, &pass, 3, vectors, ragged);
    else if (end - pass.row == 2)
        multiply_tile(product, block, &pass, 2, vectors, ragged);
    else if (end - pass.row == 1)
        multiply_tile(product, block, &pass, 1, vectors, ragged);
    return (size_t)vectors * VEC_WIDTH;
}

VEC_INLINE void multiply_block(const struct matrix_product *product,
                               const struct panel_block *block, size_t panel)
{
    for (size_t column = panel; column < panel + PANEL_COLUMNS && column < product->columns;) {
        size_t vectors = loadable_vectors(product, product->columns - column);
        if (vectors >= MAX_VECTORS)
            column += multiply_strip(product, block, column, MAX_VECTORS, false);
#if MAX_VECTORS > 2
        else if (vectors == 3)
            column += multiply_strip(product, block, column, 3, false);
        else if (vectors == 2)
            column += multiply_strip(product, block, column, 2, false);
#endif
        else if (vectors == 1)
            column += multiply_strip(product, block, column, 1, false);
        else if (VEC_WIDTH > 1)
            column += multiply_strip(product, block, column, 1, true);
    }
}

/* In bytes for each step along the depth; 0 if B is near. */
static size_t prefetch_step(const struct matrix_product *product, size_t rows)
{
    if (product->b_layout != MATRIX_PACKED || product->depth * product->columns < FAR_FLOATS)
        return 0;
    size_t tiles = (rows + WIDEST_TILE_ROWS - 1) / WIDEST_TILE_ROWS;
    return (MAX_VECTORS * sizeof(vec) + tiles - 1) / tiles;
}

void ISA_NAME(multiply_rows)(const struct matrix_product *product, size_t first, size_t end)
{
    _Alignas(64) float carried[BLOCK_ROWS * PANEL_COLUMNS];
    size_t depth = product->depth, step = depth;
    if (depth > BLOCK_DEPTH)
        step = (depth - 1) / ((depth - 1) / BLOCK_DEPTH + 1) + 1;
    struct panel_block block = {first, end, .prefetch_step = prefetch_step(product, end - first)};
    for (size_t panel = product->first_column; panel < columns_end(product);
         panel += PANEL_COLUMNS) {
        block.first_k = 0;
        do {
            bool is_last = depth - block.first_k <= step;
            block.depth = is_last ? depth - block.first_k : step;
            block.carried_in = block.first_k ? carried : NULL;
            block.carried_out = is_last ? NULL : carried;
            multiply_block(product, &block, panel);
            block.first_k += step;
        } while (block.carried_out);
    }
}
