#include "engine/kernels/normalize/softmax.h"

#include "engine/kernels/rows.h"
#include "engine/kernels/vector_math.h"

#define MAXIMA 4
#define PAIRED _Pragma("GCC unroll 2")

/* A block of rows is read three times, so it and its results should stay in L1. */
#define LONGEST_IN_BLOCK (4096 / VEC_WIDTH)

/* For a logarithm, the weights of the largest elements, which are 1, are summed apart from the
 * others, which they would swallow. */
VEC_INLINE void add_weight(vec *total, vec *ones, vec shifted, vec weight, bool logarithm)
{
    if (logarithm) {
        vec_mask is_largest = vec_equal(shifted, vec_zero());
        *ones += vec_select(is_largest, vec_splat(1), vec_zero());
        weight = vec_select(is_largest, vec_zero(), weight);
    }
    *total += weight;
}

/* log(ones + others), corrected for what rounding that sum loses. */
VEC_INLINE vec log_of_total(vec ones, vec others)
{
    vec total = ones + others;
    return vec_log(total) + (others - (total - ones)) / total;
}

/* Up to VEC_WIDTH neighbouring columns, one in each lane. */
VEC_INLINE void softmax_strip(float *to, const float *from, size_t length, size_t stride,
                              size_t lanes, bool logarithm)
{
    vec largest = vec_splat(-INFINITY), total = vec_zero(), ones = vec_zero();
    for (size_t i = 0; i < length; i++)
        largest = vec_max(vec_load_first(from + i * stride, lanes), largest);
    for (size_t i = 0; i < length; i++) {
        vec shifted = vec_load_first(from + i * stride, lanes) - largest;
        vec weight = vec_exp_negative(shifted);
        add_weight(&total, &ones, shifted, weight, logarithm);
        vec_store_lanes(to + i * stride, logarithm ? shifted : weight, lanes);
    }
    vec norm = logarithm ? log_of_total(ones, total) : 1.0f / total;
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
    for (size_t r = 0; r < rows && r < VEC_WIDTH; r++)
        vec_store_first(to + r * length, block[r], length);
}

/* The part of a row that starts at `i`; lanes past its end count for nothing. */
VEC_INLINE vec scores_at(const float *row, size_t i, size_t length)
{
    if (VEC_WIDTH < 16 && length - i >= VEC_WIDTH)
        return vec_load(row + i);
    return vec_load_first_or(row + i, vec_lanes(length - i), vec_splat(-INFINITY));
}

/* Maxima are slow to depend on each other, so a row alone has several. */
VEC_INLINE vec row_maxima(const float *row, size_t length)
{
    vec parts[MAXIMA];
    UNROLLED
    for (int part = 0; part < MAXIMA; part++)
        parts[part] = vec_splat(-INFINITY);
    size_t i = 0;
    for (; i + MAXIMA * VEC_WIDTH <= length; i += MAXIMA * VEC_WIDTH) {
        UNROLLED
        for (int part = 0; part < MAXIMA; part++)
            parts[part] = vec_max(vec_load(row + i + part * VEC_WIDTH), parts[part]);
    }
    for (; i < length; i += VEC_WIDTH)
        parts[0] = vec_max(scores_at(row, i, length), parts[0]);
    return vec_max(vec_max(parts[0], parts[1]), vec_max(parts[2], parts[3]));
}

/* Stores a row's weights or, for a logarithm, its distances from the largest. Gives the total. */
VEC_INLINE vec weigh_row(float *to, const float *from, size_t length, float largest, vec *ones,
                         bool logarithm)
{
    vec total = vec_zero();
    size_t i = 0;
    for (; i + VEC_WIDTH <= length; i += VEC_WIDTH) {
        vec shifted = vec_load(from + i) - largest, weight = vec_exp_negative(shifted);
        add_weight(&total, ones, shifted, weight, logarithm);
        vec_store(to + i, logarithm ? shifted : weight);
    }
    if (i < length) {
        vec shifted = scores_at(from, i, length) - largest, weight = vec_exp_negative(shifted);
        add_weight(&total, ones, shifted, weight, logarithm);
        vec_store_first(to + i, logarithm ? shifted : weight, length - i);
    }
    return total;
}

VEC_INLINE void normalize_row(float *row, size_t length, float norm, bool logarithm)
{
    size_t i = 0;
    PAIRED
    for (; i + VEC_WIDTH <= length; i += VEC_WIDTH)
        vec_store(row + i, logarithm ? vec_load(row + i) - norm : vec_load(row + i) * norm);
    if (i < length) {
        vec last = vec_load_first(row + i, length - i);
        vec_store_first(row + i, logarithm ? last - norm : last * norm, length - i);
    }
}

/* A block of rows, or a single one. */
VEC_INLINE void softmax_long_rows(float *to, const float *from, bool is_block, size_t length,
                                  bool logarithm)
{
    const int rows = 1 + is_block * (VEC_WIDTH - 1);
    vec partial[VEC_WIDTH], ones[VEC_WIDTH];
    float largest[VEC_WIDTH] = {0}, norms[VEC_WIDTH];
    UNROLLED
    for (int r = 0; r < rows; r++)
        partial[r] = is_block ? scores_at(from + r * length, 0, length) : row_maxima(from, length);
    for (size_t i = VEC_WIDTH; is_block && i < length; i += VEC_WIDTH) {
        UNROLLED
        for (int r = 0; r < rows; r++)
            partial[r] = vec_max(scores_at(from + r * length, i, length), partial[r]);
    }
    vec_store(largest, reduce_rows(partial, rows, true));

    for (int r = 0; r < rows; r++) {
        vec count = vec_zero();
        partial[r] =
            weigh_row(to + r * length, from + r * length, length, largest[r], &count, logarithm);
        ones[r] = count;
    }
    vec total = reduce_rows(partial, rows, false);
    vec_store(norms,
              logarithm ? log_of_total(reduce_rows(ones, rows, false), total) : 1.0f / total);
    for (int r = 0; r < rows; r++)
        normalize_row(to + r * length, length, norms[r], logarithm);
}

static void along_rows(float *to, const float *from, size_t rows, size_t length, bool logarithm)
{
    for (size_t first = 0, done; first < rows; first += done) {
        size_t at = first * length;
        done = vec_lanes(rows - first);
        if (length < VEC_WIDTH && 2 * rows >= VEC_WIDTH) {
            softmax_short_rows(to + at, from + at, done, length, logarithm);
            continue;
        }
        bool is_block = VEC_WIDTH > 1 && done == VEC_WIDTH && length <= LONGEST_IN_BLOCK;
        done = is_block ? done : 1;
        if (logarithm && is_block)
            softmax_long_rows(to + at, from + at, true, length, true);
        else if (logarithm)
            softmax_long_rows(to + at, from + at, false, length, true);
        else if (is_block)
            softmax_long_rows(to + at, from + at, true, length, false);
        else
            softmax_long_rows(to + at, from + at, false, length, false);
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
