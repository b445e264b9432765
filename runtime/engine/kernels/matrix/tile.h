/* What the product kernels share: how a tile of sums starts and ends. */
#pragma once

#include "engine/kernels/matrix/layout.h"
#include "engine/kernels/vector_math.h"

/* Each leaves out an activation that is not a clamp. */
void ISA_NAME(multiply_vector)(const struct matrix_product *product);
void ISA_NAME(multiply_rows)(const struct matrix_product *product, size_t first, size_t end);
void ISA_NAME(multiply_transposed)(const struct matrix_product *product, size_t b_stride);

/* These are applied while the sums are still in registers. */
VEC_INLINE bool is_clamp(enum activation_kind kind)
{
    return kind <= ACTIVATION_CLIP;
}

VEC_INLINE vec clamp(const struct activation *activation, vec x)
{
    if (activation->kind == ACTIVATION_RELU)
        return vec_max(vec_zero(), x);
    if (activation->kind == ACTIVATION_CLIP)
        return vec_clip(x, vec_splat(activation->alpha), vec_splat(activation->beta));
    return x;
}

/* `rows` by `vectors` registers, both constants, of which the last in each row has `lanes` in use.
 */
struct tile {
    int rows, vectors;
    size_t row, column, lanes;
};

VEC_INLINE vec tile_load(struct tile tile, const float *row, int vector)
{
    const float *from = row + tile.column + vector * VEC_WIDTH;
    return vector < tile.vectors - 1 ? vec_load(from) : vec_load_first(from, tile.lanes);
}

VEC_INLINE void tile_start(const struct matrix_product *product, struct tile tile, vec *sums)
{
    UNROLLED
    for (int v = 0; v < tile.vectors; v++) {
        vec bias = product->column_bias ? tile_load(tile, product->column_bias, v) : vec_zero();
        UNROLLED
        for (int r = 0; r < tile.rows; r++)
            sums[r * tile.vectors + v] = bias;
    }
    if (product->row_bias) {
        UNROLLED
        for (int i = 0; i < tile.rows * tile.vectors; i++)
            sums[i] += product->row_bias[tile.row + i / tile.vectors];
    }
}

VEC_INLINE void tile_finish(const struct matrix_product *product, struct tile tile, vec *sums)
{
    const int count = tile.rows * tile.vectors;
    if (product->addend) {
        const float *addend = product->addend + tile.row * product->addend_stride;
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] += tile_load(tile, addend + i / tile.vectors * product->addend_stride,
                                 i % tile.vectors);
    }
    if (product->activation.kind == ACTIVATION_RELU) {
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_max(vec_zero(), sums[i]);
    } else if (product->activation.kind == ACTIVATION_CLIP) {
        vec low = vec_splat(product->activation.alpha), high = vec_splat(product->activation.beta);
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_clip(sums[i], low, high);
    }

    size_t stride = product->c_stride;
    float *c = product->c + tile.row * stride + tile.column;
    UNROLLED
    for (int i = 0; i < count; i++) {
        float *to = c + i / tile.vectors * stride + i % tile.vectors * VEC_WIDTH;
        vec_store_lanes(to, sums[i], i % tile.vectors < tile.vectors - 1 ? VEC_WIDTH : tile.lanes);
    }
}

/* How many whole vectors of B can be loaded for the `remaining` columns: padding counts. */
VEC_INLINE size_t loadable_vectors(const struct matrix_product *product, size_t remaining)
{
    return (remaining + (product->b_layout == MATRIX_PACKED ? VEC_WIDTH - 1 : 0)) / VEC_WIDTH;
}

VEC_INLINE struct tile tile_at(const struct matrix_product *product, int rows, int vectors,
                               size_t row, size_t column)
{
    size_t lanes = vec_lanes(product->columns - column - (size_t)(vectors - 1) * VEC_WIDTH);
    return (struct tile){rows, vectors, row, column, lanes};
}
