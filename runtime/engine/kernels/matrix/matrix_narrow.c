/* Products with a narrow B. Each sum takes its terms in order, whatever tile it is in. */
#include "base/half.h"
#include "engine/kernels/matrix/narrow.h"
#include "engine/kernels/matrix/tile.h"

#define TILE_ROWS 6
#define TILE_VECTORS (VEC_REGISTERS / 8)
#define ROW_VECTORS 8
#define PAIR_VECTORS 4
#define MAX_SUMS (TILE_ROWS * TILE_VECTORS)

/* VEC_WIDTH elements of each type, as floats. */
#if defined(KERNEL_ISA_AVX512)
VEC_INLINE vec load_float16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

VEC_INLINE vec load_int8(const void *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
}
#elif defined(KERNEL_ISA_AVX2)
/* Every processor with AVX2 and FMA has F16C, but the compiler is not told so. */
VEC_INLINE vec load_float16(const void *from)
{
    vec x;
    __asm__("vcvtph2ps %1, %0" : "=x"(x) : "m"(*(const __m128i_u *)from));
    return x;
}

VEC_INLINE vec load_int8(const void *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)));
}
#elif defined(KERNEL_ISA_NEON)
VEC_INLINE vec load_float16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

VEC_INLINE vec load_int8(const void *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes)))));
}
#else
VEC_INLINE vec load_float16(const void *from)
{
    return float16_to_float(*(const uint16_t *)from);
}

VEC_INLINE vec load_int8(const void *from)
{
    return *(const int8_t *)from;
}
#endif

/* Not a layout, but MATRIX_INT8 with finite scales and zero points of 0. Its sums are scaled. */
#define MATRIX_PLAIN_INT8 ((enum matrix_layout)(MATRIX_INT8 + 1))

VEC_INLINE vec load_bfloat16(const char *row, size_t column)
{
    typedef uint32_t pairs __attribute__((vector_size(sizeof(vec))));
    size_t place = bfloat16_place(column);
    pairs both;
    memcpy(&both, row + place / 2 * sizeof(uint32_t), sizeof both);
    both = place % 2 ? both & 0xffff0000 : both << 16;
    vec x;
    memcpy(&x, &both, sizeof x);
    return x;
}

/* From a column of a panel on, in row `k`. */
VEC_INLINE vec load_weights(enum matrix_layout layout, const char *panel, size_t k, size_t column)
{
    if (layout == MATRIX_FLOAT16)
        return load_float16(panel + (k * PANEL_COLUMNS + column) * sizeof(uint16_t));
    if (layout == MATRIX_BFLOAT16)
        return load_bfloat16(panel + k * PANEL_COLUMNS * sizeof(uint16_t), column);
    const float *scales = (const float *)panel + column;
    vec levels = load_int8(panel + narrow_scale_bytes(MATRIX_INT8) + k * PANEL_COLUMNS + column);
    if (layout == MATRIX_PLAIN_INT8)
        return levels;
    return (levels - vec_load(scales + PANEL_COLUMNS)) * vec_load(scales);
}

/* A vector at a time, since the tile can reach into the panel's padding. */
static void finish_tile(const struct matrix_product *product, struct tile tile, const vec *sums)
{
    for (int r = 0; r < tile.rows; r++) {
        for (int v = 0; v < tile.vectors; v++) {
            size_t column = tile.column + (size_t)v * VEC_WIDTH;
            if (column >= product->columns)
                break;
            struct tile one = tile_at(product, 1, 1, tile.row + (size_t)r, column);
            vec sum;
            tile_start(product, one, &sum);
            sum += sums[r * tile.vectors + v];
            tile_finish(product, one, &sum);
        }
    }
}

/* Of the `count` terms in `list`, or with no list of the first so many. */
VEC_INLINE void multiply_tile(const struct matrix_product *product, enum matrix_layout layout,
                              struct tile tile, const uint16_t *list, size_t count)
{
    enum matrix_layout stored = layout == MATRIX_PLAIN_INT8 ? MATRIX_INT8 : layout;
    const size_t width = (size_t)tile.vectors * VEC_WIDTH;
    size_t within = width < PANEL_COLUMNS ? tile.column % PANEL_COLUMNS : 0;
    const char *panels[2];
    panels[0] =
        (const char *)product->b + narrow_bytes(stored, product->depth, tile.column - within);
    panels[1] = panels[0] + narrow_panel_bytes(stored, product->depth);
    size_t a_stride = product->a_stride;
    const float *a = product->a + tile.row * a_stride;

    vec sums[MAX_SUMS], finished[MAX_SUMS];
    UNROLLED
    for (int i = 0; i < MAX_SUMS; i++)
        sums[i] = vec_zero();
    for (size_t i = 0; i < count; i++) {
        size_t k = list ? list[i] : i;
        vec weights[PAIR_VECTORS] = {0};
        UNROLLED
        for (int r = 0; r < tile.rows; r++) {
            vec x = vec_splat(a[r * a_stride + k]);
            /* One row uses each vector at once: all of them would not fit beside its sums. */
            UNROLLED
            for (int v = 0; v < tile.vectors; v++) {
                size_t at = (size_t)v * VEC_WIDTH;
                if (r == 0)
                    weights[v % PAIR_VECTORS] = load_weights(layout, panels[at / PANEL_COLUMNS], k,
                                                             within + at % PANEL_COLUMNS);
                vec *sum = &sums[r * tile.vectors + v];
                *sum = vec_fma(x, weights[v % PAIR_VECTORS], *sum);
            }
        }
    }
    /* A copy, so that the sums themselves stay in registers. */
    UNROLLED
    for (int i = 0; i < tile.rows * tile.vectors; i++) {
        size_t at = (size_t)(i % tile.vectors) * VEC_WIDTH;
        const float *scales =
            (const float *)panels[at / PANEL_COLUMNS] + within + at % PANEL_COLUMNS;
        finished[i] = layout == MATRIX_PLAIN_INT8 ? sums[i] * vec_load(scales) : sums[i];
    }
    finish_tile(product, tile, finished);
}

/* To have sums enough, a tile of the widest vectors spans two panels. */
VEC_INLINE void multiply_row(const struct matrix_product *product, enum matrix_layout layout,
                             size_t row, const uint16_t *list, size_t count)
{
    const size_t width = (size_t)ROW_VECTORS * VEC_WIDTH, first = product->first_column;
    size_t strips = (columns_end(product) - first + width - 1) / width;
    for (size_t i = 0; i < strips; i++) {
        size_t column = first + (product->backwards ? strips - 1 - i : i) * width;
        if (width > PANEL_COLUMNS && columns_end(product) - column <= PANEL_COLUMNS)
            multiply_tile(product, layout, (struct tile){1, ROW_VECTORS / 2, row, column, 0}, list,
                          count);
        else
            multiply_tile(product, layout, (struct tile){1, ROW_VECTORS, row, column, 0}, list,
                          count);
    }
}

VEC_INLINE void multiply_rows(const struct matrix_product *product, enum matrix_layout layout,
                              size_t first, size_t end)
{
    if (product->has_many_zeros && product->depth <= MAX_SPARSE_DEPTH &&
        product->b[NARROW_IS_FINITE] != 0) {
        uint16_t list[MAX_SPARSE_DEPTH + 16];
        for (size_t row = first; row < end; row++)
            multiply_row(product, layout, row, list,
                         list_nonzero(product->a + row * product->a_stride, product->depth, list));
        return;
    }
    if ((end - first) % 2)
        multiply_row(product, layout, --end, NULL, product->depth);
    if (end - first == 2) {
        for (size_t column = product->first_column; column < columns_end(product);
             column += (size_t)PAIR_VECTORS * VEC_WIDTH)
            multiply_tile(product, layout, (struct tile){2, PAIR_VECTORS, first, column, 0}, NULL,
                          product->depth);
        return;
    }
    for (size_t column = product->first_column; first < end && column < columns_end(product);
         column += (size_t)TILE_VECTORS * VEC_WIDTH) {
        size_t row = first;
        /* Two rows have too few sums to hide an addition's latency: 4 + 4 beats 6 + 2. */
        for (; end - row >= TILE_ROWS && end - row != 8; row += TILE_ROWS)
            multiply_tile(product, layout, (struct tile){TILE_ROWS, TILE_VECTORS, row, column, 0},
                          NULL, product->depth);
        for (; end - row >= 4; row += 4)
            multiply_tile(product, layout, (struct tile){4, TILE_VECTORS, row, column, 0}, NULL,
                          product->depth);
        if (row < end)
            multiply_tile(product, layout, (struct tile){2, TILE_VECTORS, row, column, 0}, NULL,
                          product->depth);
    }
}

void ISA_NAME(multiply_narrow)(const struct matrix_product *product, size_t first, size_t end)
{
    if (product->b_layout == MATRIX_FLOAT16)
        multiply_rows(product, MATRIX_FLOAT16, first, end);
    else if (product->b_layout == MATRIX_BFLOAT16)
        multiply_rows(product, MATRIX_BFLOAT16, first, end);
    else if (product->b[NARROW_IS_PLAIN] != 0)
        multiply_rows(product, MATRIX_PLAIN_INT8, first, end);
    else
        multiply_rows(product, MATRIX_INT8, first, end);
}
