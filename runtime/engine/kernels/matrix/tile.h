/* What the product kernels share: how a tile of sums starts and ends. */
#pragma once

#include "engine/kernels/matrix/layout.h"
#include "engine/kernels/vector_math.h"

/* The list of a row's elements that are not zero lies on the stack. */
#define MAX_SPARSE_DEPTH 4096

/* Few enough that their part of A stays in the cache, and a multiple of every tile's height. */
#define BLOCK_ROWS 96

/* Each leaves out an activation that is not cheap. */
void ISA_NAME(multiply_vector)(const struct matrix_product *product);
void ISA_NAME(multiply_vectors)(const struct matrix_product *products, size_t count);
void ISA_NAME(multiply_sparse)(const struct matrix_product *product);
void ISA_NAME(multiply_rows)(const struct matrix_product *product, size_t first, size_t end);
void ISA_NAME(multiply_narrow)(const struct matrix_product *product, size_t first, size_t end);
void ISA_NAME(multiply_transposed)(const struct matrix_product *product, size_t b_stride);

/* Whether it is applied while the sums are still in registers. */
VEC_INLINE bool is_cheap(enum activation_kind kind)
{
    return kind <= ACTIVATION_CLIP || kind == ACTIVATION_AFFINE;
}

VEC_INLINE void activate_if_cheap(const struct activation *activation, vec *sums, int count)
{
    vec alpha = vec_splat(activation->alpha), beta = vec_splat(activation->beta);
    if (activation->kind == ACTIVATION_RELU) {
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_max(vec_zero(), sums[i]);
    } else if (activation->kind == ACTIVATION_CLIP) {
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_clip(sums[i], alpha, beta);
    } else if (activation->kind == ACTIVATION_AFFINE) {
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_fma(sums[i], alpha, beta);
    }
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
    if (product->column_scale) {
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = vec_fma(sums[i], tile_load(tile, product->column_scale, i % tile.vectors),
                              tile_load(tile, product->column_shift, i % tile.vectors));
    }
    if (product->addend) {
        const float *addend = product->addend + tile.row * product->addend_stride;
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] += tile_load(tile, addend + i / tile.vectors * product->addend_stride,
                                 i % tile.vectors);
    }
    activate_if_cheap(&product->activation, sums, count);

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

/* Without a branch on the values, which would be unpredictable. It writes up to 16 entries more. */
VEC_INLINE size_t list_nonzero(const float *a, size_t depth, uint16_t *list)
{
    size_t count = 0;
    for (size_t k = 0; k < depth; k += VEC_WIDTH) {
        /* Lanes past the end load as zero. */
        vec x = vec_load_first(a + k, vec_lanes(depth - k));
        unsigned kept = vec_mask_bits(vec_equal(x, vec_zero())) ^ ((1u << VEC_WIDTH) - 1);
#if defined(KERNEL_ISA_AVX512)
        vec_int indices =
            (vec_int){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + (int32_t)k;
        __m512i packed = _mm512_maskz_compress_epi32((__mmask16)kept, (__m512i)indices);
        _mm256_storeu_si256((__m256i *)(list + count), _mm512_cvtepi32_epi16(packed));
        count += (size_t)__builtin_popcount(kept);
#else
        UNROLLED
        for (size_t lane = 0; lane < VEC_WIDTH; lane++) {
            list[count] = (uint16_t)(k + lane);
            count += kept >> lane & 1;
        }
#endif
    }
    return count;
}
