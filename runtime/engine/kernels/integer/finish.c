/* From the sums of a strip to C: zero points, offsets, scales, biases and requantization. */
#include "engine/kernels/integer/block.h"
#include "engine/kernels/integer/levels.h"

enum result_kind { RESULT_SUMS, RESULT_FLOATS, RESULT_LEVELS, RESULT_BYTES };

/* Some of a strip's columns, down its rows. */
struct column_group {
    size_t column, lanes;
    words *sums;
    size_t stride;
};

VEC_INLINE words load_first_words(const int32_t *from, size_t lanes)
{
    if (lanes == VEC_WIDTH)
        return load_words(from);
    words x = {0};
    memcpy(&x, from, lanes * sizeof *from);
    return x;
}

VEC_INLINE vec as_floats(words x)
{
    vec floats;
    memcpy(&floats, &x, sizeof floats);
    return floats;
}

VEC_INLINE void store_results(void *c, size_t at, vec results, size_t lanes, enum result_kind kind)
{
    if (kind != RESULT_BYTES) {
        vec_store_lanes((float *)c + at, results, lanes);
    } else if (lanes == VEC_WIDTH) {
        store_low_bytes((uint8_t *)c + at, load_words(&results));
    } else {
        uint8_t each[VEC_WIDTH];
        store_low_bytes(each, load_words(&results));
        memcpy((uint8_t *)c + at, each, lanes);
    }
}

/* For a C whose columns lie in rows of memory. The group's sums are its results by now. */
VEC_INLINE void store_transposed(const struct integer_product *product,
                                 const struct row_block *block, struct column_group group,
                                 enum result_kind kind)
{
    for (size_t row = 0; row < block->count; row += VEC_WIDTH) {
        size_t rows = vec_lanes(block->count - row);
        vec square[VEC_WIDTH] = {0};
        UNROLLED
        for (size_t i = 0; i < VEC_WIDTH; i++)
            square[i] = as_floats(group.sums[(row + (i < rows ? i : 0)) * group.stride]);
        vec_transpose(square);
        for (size_t i = 0; i < VEC_WIDTH && i < group.lanes; i++)
            store_results(product->c,
                          (group.column + i) * product->c_column_stride + block->first + row,
                          square[i], rows, kind);
    }
}

/* What is the same down a vector of columns. */
struct column_terms {
    words sums, zeros, offsets;
    vec scales, bias;
};

VEC_INLINE struct column_terms load_terms(const struct integer_product *product,
                                          const struct row_block *block, size_t column,
                                          size_t lanes, enum result_kind kind)
{
    struct column_terms terms = {load_words(column_at(product, column)),
                                 load_zeros(&product->b_zeros, column, lanes),
                                 .bias = vec_splat(-0.0f)};
    if (product->offsets)
        terms.offsets = load_first_words(product->offsets + column, lanes);
    if (product->a_zeros.stride == 0)
        terms.offsets -= terms.sums * block->zeros[0];
    if (kind != RESULT_SUMS)
        terms.scales = product->scale_stride ? vec_load_first(product->scales + column, lanes)
                                             : vec_splat(*product->scales);
    if (product->bias)
        terms.bias = vec_load_first(product->bias + column, lanes);
    return terms;
}

/* A whole panel whose rows share their zero point is the usual case. Any other group is one vector.
 */
VEC_INLINE void finish_group(const struct integer_product *product, const struct row_block *block,
                             struct column_group group, bool is_usual, enum result_kind kind)
{
    const size_t vectors = is_usual ? PANEL_VECTORS : 1, lanes = is_usual ? VEC_WIDTH : group.lanes;
    struct column_terms terms[PANEL_VECTORS];
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        terms[v] = load_terms(product, block, group.column + v * VEC_WIDTH, lanes, kind);
    struct requantization levels = {0};
    if (kind >= RESULT_LEVELS)
        levels = *product->levels;

    bool has_column_zeros = !is_usual;
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        has_column_zeros |=
            vec_mask_bits(vec_less(
                vec_zero(), vec_abs(vec_from_int(vec_to_bits(as_floats(terms[v].zeros)))))) != 0;

    void *c = product->c;
    bool has_row_zeros = !is_usual && product->a_zeros.stride, divides = levels.scale != 1;
    bool is_transposed = product->c_column_stride != 1;
    size_t rows = block->count, stride = product->c_row_stride;
    size_t at = block->first * stride + group.column;
    for (size_t row = 0; row < rows; row++, at += stride) {
        words *sums = &group.sums[row * group.stride];
        vec results[PANEL_VECTORS];
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            words exact = sums[v] + terms[v].offsets;
            if (has_column_zeros)
                exact -= terms[v].zeros * block->centered_sums[row];
            if (has_row_zeros)
                exact -= terms[v].sums * block->zeros[row];
            results[v] = as_floats(exact);
            if (kind != RESULT_SUMS)
                results[v] =
                    vec_from_int(vec_to_bits(results[v])) * terms[v].scales + terms[v].bias;
        }
        if (kind >= RESULT_LEVELS && divides) {
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                results[v] /= levels.scale;
        }
        if (kind == RESULT_BYTES && is_usual && !is_transposed) {
            store_panel_levels((uint8_t *)c + at, results, levels);
            continue;
        }
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            if (kind >= RESULT_LEVELS)
                results[v] = round_to_level(results[v], levels, kind == RESULT_BYTES);
            if (is_transposed)
                sums[v] = load_words(&results[v]);
            else
                store_results(c, at + v * VEC_WIDTH, results[v], lanes, kind);
        }
    }
    for (size_t v = 0; is_transposed && v < vectors; v++)
        store_transposed(product, block,
                         (struct column_group){group.column + v * VEC_WIDTH, lanes, group.sums + v,
                                               group.stride},
                         kind);
}

VEC_INLINE void finish_strip(const struct integer_product *product, const struct row_block *block,
                             struct column_group group, enum result_kind kind)
{
    for (size_t left = group.stride, vectors; left > 0 && group.column < product->columns;
         left -= vectors) {
        size_t columns = product->columns - group.column;
        bool is_usual =
            left >= PANEL_VECTORS && columns >= INTEGER_PANEL && !product->a_zeros.stride;
        group.lanes = vec_lanes(columns);
        if (is_usual)
            finish_group(product, block, group, true, kind);
        else
            finish_group(product, block, group, false, kind);
        vectors = is_usual ? PANEL_VECTORS : 1;
        group.column += vectors * VEC_WIDTH;
        group.sums += vectors;
    }
}

void ISA_NAME(finish_integer_strip)(const struct integer_product *product,
                                    const struct row_block *block, size_t column, size_t vectors,
                                    words *sums)
{
    struct column_group group = {.column = column, .sums = sums, .stride = vectors};
    if (!product->scales)
        finish_strip(product, block, group, RESULT_SUMS);
    else if (!product->levels)
        finish_strip(product, block, group, RESULT_FLOATS);
    else if (!product->levels->in_bytes)
        finish_strip(product, block, group, RESULT_LEVELS);
    else
        finish_strip(product, block, group, RESULT_BYTES);
}
