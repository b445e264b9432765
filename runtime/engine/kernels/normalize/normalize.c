#include "engine/kernels/normalize/normalize.h"

#include "engine/kernels/rows.h"

#define SUMS 4

/* The square of how many deviations a first element can lie from the mean of its row. */
#define FARTHEST_ORIGIN 64.0f

VEC_INLINE vec accumulate(vec sum, vec x, float center, bool squares)
{
    return squares ? vec_fma(x - center, x - center, sum) : sum + (x - center);
}

/* For each of 1 or VEC_WIDTH rows: the mean of its elements' distances from its center, or of their
 * squares. */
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

/* A row's elements become (x - center) * inverse_deviation + offset. */
struct moments {
    float center, inverse_deviation, offset;
};

/* The scale and bias have one value for each element, or one for all. */
VEC_INLINE void rescale_vector(float *to, const float *from, size_t i, size_t lanes,
                               struct moments moments, const float *scale, const float *bias,
                               bool per_element)
{
    vec x = vec_fma(vec_load_first(from + i, lanes) - moments.center,
                    vec_splat(moments.inverse_deviation), vec_splat(moments.offset));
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

/* A mean of large values has more digits than a float, so it is `center` plus `rest`. */
struct row_statistics {
    vec center, rest, variance;
};

/* The sums start from `origins`, which lie among the elements. Equal elements then add up to
 * exactly 0, and nearly equal ones lose no digit. */
VEC_INLINE struct row_statistics measure_rows(const float *from, int rows, size_t length,
                                              const float *origins)
{
    vec shift = row_means(from, rows, length, origins, false);
    vec origin = rows == 1 ? vec_splat(*origins) : vec_load(origins);
    vec center = origin + shift, rest = (origin - center) + shift;
    float centers[VEC_WIDTH];
    vec_store(centers, center);
    vec squares = row_means(from, rows, length, centers, true);
    return (struct row_statistics){center, rest, vec_max(vec_zero(), squares - rest * rest)};
}

VEC_INLINE struct row_statistics center_rows(const float *from, int rows, size_t length)
{
    float origins[VEC_WIDTH] = {0};
    UNROLLED
    for (int r = 0; r < rows; r++)
        origins[r] = from[r * length];
    struct row_statistics statistics = measure_rows(from, rows, length, origins);

    /* In a long row, the distances from an outlier would pile up rounding errors. */
    vec distance = statistics.center - origins[0];
    if (rows == 1 &&
        vec_mask_bits(vec_less(statistics.variance * FARTHEST_ORIGIN, distance * distance))) {
        vec_store(origins, statistics.center);
        statistics = measure_rows(from, rows, length, origins);
    }
    return statistics;
}

/* Returns the index of the next row's first scale. */
VEC_INLINE size_t standardize_rows(const struct standardization *how, float *to, const float *from,
                                   int rows, size_t index)
{
    size_t length = how->length;
    float centers[VEC_WIDTH] = {0}, inverse_deviations[VEC_WIDTH], offsets[VEC_WIDTH];
    struct row_statistics statistics = {0};
    if (how->centers)
        statistics = center_rows(from, rows, length);
    else
        statistics.variance = row_means(from, rows, length, centers, true);
    vec inverse_deviation =
        1.0f / (vec_sqrt(statistics.variance + how->epsilon) + how->outer_epsilon);
    vec_store(centers, statistics.center);
    vec_store(inverse_deviations, inverse_deviation);
    vec_store(offsets, -statistics.rest * inverse_deviation);
    for (int r = 0; r < rows; r++)
        index = rescale_row(how, to + r * length, from + r * length,
                            (struct moments){centers[r], inverse_deviations[r], offsets[r]}, index);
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
