#include "engine/kernels/normalize/normalize.h"

#include "engine/kernels/vector.h"

#include <math.h>

#define SUMS 4

/* Rows are measured a few at a time, so that their chains of additions and roots overlap. */
#define BLOCK_ROWS 8

/* Of the distances from `center`, or of their squares. */
VEC_INLINE float row_total(const float *row, size_t length, float center, bool squares)
{
    vec sums[SUMS] = {0};
    size_t i = 0;
    for (; i + SUMS * VEC_WIDTH <= length; i += SUMS * VEC_WIDTH) {
        UNROLLED
        for (int s = 0; s < SUMS; s++) {
            vec x = vec_load(row + i + s * VEC_WIDTH) - center;
            sums[s] = squares ? vec_fma(x, x, sums[s]) : sums[s] + x;
        }
    }
    for (; i < length; i += VEC_WIDTH) {
        vec x = vec_load_first_or(row + i, vec_lanes(length - i), vec_splat(center)) - center;
        sums[0] = squares ? vec_fma(x, x, sums[0]) : sums[0] + x;
    }
    return vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

struct moments {
    float mean, inverse_deviation;
};

/* The scale and bias have one value for each element, or one for all. */
VEC_INLINE void rescale(float *to, const float *from, size_t count, struct moments moments,
                        const float *scale, const float *bias, bool per_element)
{
    for (size_t i = 0; i < count; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(count - i);
        vec x = (vec_load_first(from + i, lanes) - moments.mean) * moments.inverse_deviation;
        vec factor = per_element ? vec_load_first(scale + i, lanes) : vec_splat(*scale);
        if (bias)
            x = vec_fma(x, factor,
                        per_element ? vec_load_first(bias + i, lanes) : vec_splat(*bias));
        else
            x *= factor;
        vec_store_first(to + i, x, lanes);
    }
}

/* Returns the index of the next row's first scale. */
VEC_INLINE size_t rescale_row(const struct standardization *how, float *to, const float *from,
                              struct moments moments, size_t index)
{
    if (how->span == 1) {
        rescale(to, from, how->length, moments, how->scale + index,
                how->bias ? how->bias + index : NULL, true);
        index += how->length;
    } else {
        for (size_t i = 0; i < how->length; i += how->span, index++)
            rescale(to + i, from + i, how->span, moments, how->scale + index,
                    how->bias ? how->bias + index : NULL, false);
    }
    return index == how->count ? 0 : index;
}

static void standardize(const struct standardization *given, float *to, const float *from)
{
    const struct standardization how = *given; /* which the stores then cannot alias */
    size_t length = how.length, index = 0;
    for (size_t first = 0; first < how.rows; first += BLOCK_ROWS) {
        size_t rows = how.rows - first < BLOCK_ROWS ? how.rows - first : BLOCK_ROWS;
        struct moments moments[BLOCK_ROWS];
        for (size_t r = 0; r < rows; r++)
            moments[r].mean =
                how.centers ? row_total(from + r * length, length, 0, false) / (float)length : 0;
        for (size_t r = 0; r < rows; r++) {
            float squares = row_total(from + r * length, length, moments[r].mean, true);
            moments[r].inverse_deviation = 1 / sqrtf(squares / (float)length + how.epsilon);
        }
        for (size_t r = 0; r < rows; r++, from += length, to += length)
            index = rescale_row(&how, to, from, moments[r], index);
    }
}

const struct normalize_kernels ISA_NAME(normalize_kernels) = {.standardize = standardize};
