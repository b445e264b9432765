#include "engine/kernels/convolution/strip.h"

#include <math.h>

/* Like strip_load(), with minus infinity outside the row. */
VEC_INLINE vec load_for_maximum(const struct pixel_strip *strip, const float *row, ptrdiff_t stride)
{
    if (stride > 2)
        return strip_gather(strip, row, stride, -INFINITY);
    vec min = vec_splat(-INFINITY);
    vec outside = vec_select(strip->inside[0], vec_splat(-0.0f), min);
    if (stride == 2)
        outside = vec_even_lanes(outside, vec_select(strip->inside[1], vec_splat(-0.0f), min));
    return strip_load(strip, row, stride) + outside;
}

/* One vector of outputs in each of `count` planes, which share the work on the edges. */
VEC_INLINE void pool_tile(const struct pooling *pooling, float *output, const float *input,
                          ptrdiff_t row, ptrdiff_t column, size_t count, ptrdiff_t stride,
                          bool average)
{
    const struct window_axis *rows = &pooling->rows, *columns = &pooling->columns;
    vec results[PLANES_AT_ONCE];
    UNROLLED
    for (size_t p = 0; p < count; p++)
        results[p] = vec_splat(average ? 0 : -INFINITY);
    for (ptrdiff_t across = 0; across < columns->taps; across++) {
        struct pixel_strip strip = strip_at(columns, column, across, stride);
        for (ptrdiff_t down = 0; down < rows->taps; down++) {
            ptrdiff_t from = rows->first + row * rows->stride + down * rows->dilation;
            if (!axis_has(rows, from))
                continue;
            const float *line = input + from * columns->input;
            UNROLLED
            for (size_t p = 0; p < count;
                 p++, line = advanced(line, rows->input * columns->input)) {
                if (average)
                    results[p] += strip_load(&strip, line, stride);
                else
                    results[p] = vec_max_or_nan(results[p], load_for_maximum(&strip, line, stride));
            }
        }
    }
    size_t lanes = vec_lanes(columns->output - column);
    UNROLLED
    for (size_t p = 0; p < count; p++) {
        if (average)
            results[p] /= vec_load_first_or(pooling->column_counts + column, lanes, vec_splat(1)) *
                          pooling->row_counts[row];
        vec_store_first(output + (p * rows->output + row) * columns->output + column, results[p],
                        lanes);
    }
}

VEC_INLINE void pool_planes(const struct pooling *pooling, float *output, const float *input,
                            size_t plane, size_t count)
{
    const struct window_axis *rows = &pooling->rows, *columns = &pooling->columns;
    output += plane * rows->output * columns->output;
    input += plane * rows->input * columns->input;
    for (ptrdiff_t row = 0; row < rows->output; row++) {
        for (ptrdiff_t column = 0; column < columns->output; column += VEC_WIDTH) {
            if (pooling->row_counts && columns->stride == 2)
                pool_tile(pooling, output, input, row, column, count, 2, true);
            else if (pooling->row_counts)
                pool_tile(pooling, output, input, row, column, count, columns->stride, true);
            else if (columns->stride == 2)
                pool_tile(pooling, output, input, row, column, count, 2, false);
            else
                pool_tile(pooling, output, input, row, column, count, columns->stride, false);
        }
    }
}

static void pool_windows(const struct pooling *shared, float *output, const float *input)
{
    const struct pooling pooling = *shared;
    size_t plane = 0;
    for (; plane + PLANES_AT_ONCE <= pooling.channels; plane += PLANES_AT_ONCE)
        pool_planes(&pooling, output, input, plane, PLANES_AT_ONCE);
    for (; plane < pooling.channels; plane++)
        pool_planes(&pooling, output, input, plane, 1);
}

static void plane_maxima(float *output, const float *input, size_t planes, size_t size)
{
    for (size_t plane = 0; plane < planes; plane++, input += size) {
        vec largest = vec_splat(-INFINITY);
        unsigned nans = 0;
        for (size_t i = 0; i < size; i += VEC_WIDTH) {
            vec x = vec_load_first_or(input + i, vec_lanes(size - i), vec_splat(-INFINITY));
            nans |= vec_mask_bits(vec_is_nan(x));
            largest = vec_max(x, largest);
        }
        output[plane] = nans ? NAN : vec_largest(largest);
    }
}

VEC_INLINE float sum_of_block(const float *input, size_t count)
{
    vec sums[4] = {0};
    size_t i = 0;
    for (; i + 4 * VEC_WIDTH <= count; i += 4 * VEC_WIDTH) {
        UNROLLED
        for (size_t v = 0; v < 4; v++)
            sums[v] += vec_load(input + i + v * VEC_WIDTH);
    }
    for (; i < count; i += VEC_WIDTH)
        sums[0] += vec_load_first(input + i, vec_lanes(count - i));
    return vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void plane_means(float *output, const float *input, size_t planes, size_t size)
{
    /* Summing in blocks keeps the rounding error of a large plane small. */
    const size_t block = 256 * VEC_WIDTH;
    for (size_t plane = 0; plane < planes; plane++, input += size) {
        double total = 0;
        for (size_t first = 0; first < size; first += block)
            total += sum_of_block(input + first, size - first < block ? size - first : block);
        output[plane] = (float)(total / (double)size);
    }
}

const struct pool_kernels ISA_NAME(pool_kernels) = {pool_windows, plane_maxima, plane_means};
