/* From the sums of a strip to C: zero points, offsets, scales, biases and requantization. */
#include "engine/kernels/integer/block.h"

/* Added to a level, it leaves that in the float's low byte. */
#define LEVEL_TO_LOW_BYTE 0x1.8p23f

enum result_kind { RESULT_SUMS, RESULT_FLOATS, RESULT_LEVELS, RESULT_BYTES };

/* One vector of a strip's columns, down its rows. */
struct column_group {
    size_t column, lanes;
    words *sums;
    size_t stride;
};

VEC_INLINE words load_zeros(const struct zero_points *zeros, size_t column, size_t lanes)
{
    if (zeros->stride == 0)
        return splat_word(zero_at(zeros, 0));
    uint8_t each[VEC_WIDTH] = {0};
    if (lanes == VEC_WIDTH)
        memcpy(each, zeros->levels + column, VEC_WIDTH);
    else
        memcpy(each, zeros->levels + column, lanes);
    return widen_bytes(each) ^ zeros->flip;
}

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

VEC_INLINE vec requantize(vec x, struct requantization levels, bool divides, enum result_kind kind)
{
    vec level =
        vec_max(vec_round(divides ? x / levels.scale : x) + levels.zero, vec_splat(levels.lowest));
    level = vec_min(level, vec_splat(levels.lowest + UINT8_MAX));
    return kind == RESULT_BYTES ? level + LEVEL_TO_LOW_BYTE : level;
}

VEC_INLINE void finish_group(const struct integer_product *product, const struct row_block *block,
                             struct column_group group, enum result_kind kind)
{
    size_t column = group.column, lanes = group.lanes;
    words column_sums = load_words(column_at(product, column));
    words zeros = load_zeros(&product->b_zeros, column, lanes), offsets = {0};
    if (product->offsets)
        offsets = load_first_words(product->offsets + column, lanes);
    vec scales = vec_zero(), bias = vec_splat(-0.0f);
    if (kind != RESULT_SUMS)
        scales = product->scale_stride ? vec_load_first(product->scales + column, lanes)
                                       : vec_splat(*product->scales);
    if (product->bias)
        bias = vec_load_first(product->bias + column, lanes);
    struct requantization levels = {0};
    if (kind >= RESULT_LEVELS)
        levels = *product->levels;

    bool has_one_zero = product->a_zeros.stride == 0, divides = levels.scale != 1;
    if (has_one_zero)
        offsets -= column_sums * block->zeros[0];

    void *c = product->c;
    bool is_transposed = product->c_column_stride != 1;
    size_t rows = block->count, stride = product->c_row_stride, at = block->first * stride + column;
    for (size_t row = 0; row < rows; row++, at += stride) {
        words *sums = &group.sums[row * group.stride];
        words exact = *sums + offsets - zeros * block->centered_sums[row];
        if (!has_one_zero)
            exact -= column_sums * block->zeros[row];
        vec results = as_floats(exact);
        if (kind != RESULT_SUMS)
            results = vec_from_int(vec_to_bits(results)) * scales + bias;
        if (kind >= RESULT_LEVELS)
            results = requantize(results, levels, divides, kind);
        if (is_transposed)
            *sums = load_words(&results);
        else
            store_results(c, at, results, lanes, kind);
    }
    if (is_transposed)
        store_transposed(product, block, group, kind);
}

void ISA_NAME(finish_integer_strip)(const struct integer_product *product,
                                    const struct row_block *block, size_t column, size_t vectors,
                                    words *sums)
{
    for (size_t v = 0; v < vectors && column < product->columns; v++, column += VEC_WIDTH) {
        struct column_group group = {column, vec_lanes(product->columns - column), sums + v,
                                     vectors};
        if (!product->scales)
            finish_group(product, block, group, RESULT_SUMS);
        else if (!product->levels)
            finish_group(product, block, group, RESULT_FLOATS);
        else if (!product->levels->in_bytes)
            finish_group(product, block, group, RESULT_LEVELS);
        else
            finish_group(product, block, group, RESULT_BYTES);
    }
}
