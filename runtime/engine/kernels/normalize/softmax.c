#include "engine/kernels/normalize/softmax.h"

#include "engine/kernels/vector_math.h"

/* Up to VEC_WIDTH neighbouring columns, one in each lane. */
VEC_INLINE void softmax_strip(float *to, const float *from, size_t length, size_t stride,
                              size_t lanes, bool logarithm)
{
    vec largest = vec_splat(-INFINITY), total = vec_zero();
    for (size_t i = 0; i < length; i++)
        largest = vec_max(vec_load_first(from + i * stride, lanes), largest);
    for (size_t i = 0; i < length; i++) {
        vec shifted = vec_load_first(from + i * stride, lanes) - largest;
        vec weight = vec_exp_negative(shifted);
        total += weight;
        vec_store_lanes(to + i * stride, logarithm ? shifted : weight, lanes);
    }
    vec norm = logarithm ? vec_log(total) : 1.0f / total;
    for (size_t i = 0; i < length; i++) {
        vec x = vec_load_first(to + i * stride, lanes);
        vec_store_first(to + i * stride, logarithm ? x - norm : x * norm, lanes);
    }
}

static void along_columns(float *to, const float *from, size_t length, size_t columns,
                          bool logarithm)
{
    for (size_t i = 0; i < columns; i += VEC_WIDTH)
        softmax_strip(to + i, from + i, length, columns, vec_lanes(columns - i), logarithm);
}

/* Up to VEC_WIDTH rows that would each leave most of a vector empty, as columns. */
static void softmax_short_rows(float *to, const float *from, size_t rows, size_t length,
                               bool logarithm)
{
    vec block[VEC_WIDTH];
    UNROLLED
    for (size_t r = 0; r < VEC_WIDTH; r++)
        block[r] = r < rows ? vec_load_first(from + r * length, length) : vec_zero();
    vec_transpose(block);
    softmax_strip((float *)block, (float *)block, length, VEC_WIDTH, VEC_WIDTH, logarithm);
    vec_transpose(block);
    for (size_t r = 0; r < rows; r++)
        vec_store_first(to + r * length, block[r], length);
}

VEC_INLINE float row_largest(const float *row, size_t length)
{
    vec largest = vec_splat(-INFINITY);
    size_t i = 0;
    for (; i + VEC_WIDTH <= length; i += VEC_WIDTH)
        largest = vec_max(vec_load(row + i), largest);
    if (i < length)
        largest = vec_max(vec_load_first_or(row + i, length - i, largest), largest);
    return vec_largest(largest);
}

/* Stores the exponentials, or their arguments, and returns the sum of the former. */
VEC_INLINE float row_exponentials(float *to, const float *from, size_t length, float largest,
                                  bool logarithm)
{
    vec total = vec_zero();
    size_t i = 0;
    for (; i + VEC_WIDTH <= length; i += VEC_WIDTH) {
        vec shifted = vec_load(from + i) - largest, weight = vec_exp_negative(shifted);
        total += weight;
        vec_store(to + i, logarithm ? shifted : weight);
    }
    if (i < length) {
        vec shifted = vec_load_first_or(from + i, length - i, vec_splat(-INFINITY)) - largest;
        vec weight = vec_exp_negative(shifted);
        total += weight;
        vec_store_first(to + i, logarithm ? shifted : weight, length - i);
    }
    return vec_sum(total);
}

/* Up to VEC_WIDTH rows. Each pass goes over all of them, so that their chains overlap. */
VEC_INLINE void softmax_long_rows(float *to, const float *from, size_t rows, size_t length,
                                  bool logarithm)
{
    float largest[VEC_WIDTH], norms[VEC_WIDTH];
    for (size_t r = 0; r < rows; r++)
        largest[r] = row_largest(from + r * length, length);
    for (size_t r = 0; r < rows; r++) {
        float total =
            row_exponentials(to + r * length, from + r * length, length, largest[r], logarithm);
        norms[r] = logarithm ? logf(total) : 1 / total;
    }
    for (size_t r = 0; r < rows; r++, to += length) {
        for (size_t i = 0; i < length; i += VEC_WIDTH) {
            vec x = vec_load_first(to + i, vec_lanes(length - i));
            vec_store_first(to + i, logarithm ? x - norms[r] : x * norms[r], vec_lanes(length - i));
        }
    }
}

static void along_rows(float *to, const float *from, size_t rows, size_t length, bool logarithm)
{
    for (size_t first = 0; first < rows; first += VEC_WIDTH) {
        size_t at = first * length, block = vec_lanes(rows - first);
        if (length < VEC_WIDTH && 2 * rows >= VEC_WIDTH)
            softmax_short_rows(to + at, from + at, block, length, logarithm);
        else if (logarithm)
            softmax_long_rows(to + at, from + at, block, length, true);
        else
            softmax_long_rows(to + at, from + at, block, length, false);
    }
}

static void add_mask(float *scores, const float *mask, size_t count)
{
    for (size_t i = 0; i < count; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(count - i);
        vec sum = vec_load_first(scores + i, lanes) + vec_load_first(mask + i, lanes);
        vec_store_lanes(scores + i, sum, lanes);
    }
}

const struct softmax_kernels ISA_NAME(softmax_kernels) = {
    .along_rows = along_rows,
    .along_columns = along_columns,
    .add_mask = add_mask,
};
