#include "engine/kernels/normalize/normalize.h"

#include "engine/kernels/rows.h"

#define SUMS 4

VEC_INLINE vec accumulate(vec sum, vec x, float center, bool squares)
{
    return squares ? vec_fma(x - center, x - center, sum) : sum + x;
}

/* For each of 1 or VEC_WIDTH rows: the mean of its elements, or of their squared distances from its
 * center. */
VEC_INLINE vec row_means(const float *from, int rows, size_t length, const float *centers,
                         bool squares)
{
    vec sums[VEC_WIDTH < SUMS ? SUMS : VEC_WIDTH] = {0};
    size_t i = 0;
    if (rows == 1) {
        for (; i + SUMS * VEC_WIDTH <= length; i += SUMS * VEC_WIDTH) {
            UNROLLED
            for (int s = 0; s < SUMS; s++)
                sums[s] =
                    accumulate(sums[s], vec_load(from + i + s * VEC_WIDTH), *centers, squares);
        }
        sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; i < length; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(length - i);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            vec sum = accumulate(sums[r], vec_load_first(from + r * length + i, lanes), centers[r],
                                 squares);
            sums[r] = vec_select(vec_first_lanes(lanes), sum, sums[r]);
        }
    }
    return reduce_rows(sums, rows, false) / (float)length;
}

struct moments {
    float mean, inverse_deviation;
};

/* The scale and bias have one value for each element, or one for all. */
VEC_INLINE void rescale_vector(float *to, const float *from, size_t i, size_t lanes,
                               struct moments moments, const float *scale, const float *bias,
                               bool per_element)
{
    vec x = (vec_load_first(from + i, lanes) - moments.mean) * moments.inverse_deviation;
    vec factor = per_element ? vec_load_first(scale + i, lanes) : vec_splat(*scale);
    if (bias)
        x = vec_fma(x, factor, per_element ? vec_load_first(bias + i, lanes) : vec_splat(*bias));
    else
        x *= factor;
    vec_store_lanes(to + i, x, lanes);
}

VEC_INLINE void rescale(float *to, const float *from, size_t count, struct moments moments,
                        const float *scale, const float *bias, bool per_element)
{
    size_t i = 0;
    for (; i + VEC_WIDTH <= count; i += VEC_WIDTH)
        rescale_vector(to, from, i, VEC_WIDTH, moments, scale, bias, per_element);
    if (i < count)
        rescale_vector(to, from, i, count - i, moments, scale, bias, per_element);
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

/* Returns the index of the next row's first scale. */
VEC_INLINE size_t standardize_rows(const struct standardization *how, float *to, const float *from,
                                   int rows, size_t index)
{
    size_t length = how->length;
    float means[VEC_WIDTH] = {0}, inverse_deviations[VEC_WIDTH];
    if (how->centers)
        vec_store(means, row_means(from, rows, length, means, false));
    vec variances = row_means(from, rows, length, means, true);
    vec_store(inverse_deviations, 1.0f / vec_sqrt(variances + how->epsilon));
    for (int r = 0; r < rows; r++)
        index = rescale_row(how, to + r * length, from + r * length,
                            (struct moments){means[r], inverse_deviations[r]}, index);
    return index;
}

static void standardize(const struct standardization *given, float *to, const float *from)
{
    const struct standardization how = *given; /* which the stores then cannot alias */
    size_t row = 0, index = 0;
    for (; takes_block(how.rows - row, how.length); row += VEC_WIDTH)
        index = standardize_rows(&how, to + row * how.length, from + row * how.length, VEC_WIDTH,
                                 index);
    for (; row < how.rows; row++)
        index = standardize_rows(&how, to + row * how.length, from + row * how.length, 1, index);
}

const struct normalize_kernels ISA_NAME(normalize_kernels) = {.standardize = standardize};
