/* Convolution of each plane with a filter of its own. */
#include "engine/kernels/convolution/strip.h"

#define CHANNELS_AT_ONCE 8

VEC_INLINE const float *weight_at(const struct convolution *convolution, const float *filters,
                                  size_t channel, ptrdiff_t row, ptrdiff_t column)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    return &filters[(ptrdiff_t)(channel * convolution->filter_taps) + rows->first_weight +
                    row * rows->weight_step + columns->first_weight +
                    column * columns->weight_step];
}

/* One vector of outputs in each of `count` channels, which share the work on the edges. */
VEC_INLINE void convolve_tile(const struct convolution *convolution,
                              const struct convolution_data *data, size_t channel, ptrdiff_t row,
                              ptrdiff_t column, size_t count, ptrdiff_t stride)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    size_t plane_size = rows->input * columns->input;
    vec sums[CHANNELS_AT_ONCE];
    UNROLLED
    for (size_t c = 0; c < count; c++)
        sums[c] = vec_splat(data->bias ? data->bias[channel + c] : 0);
    for (ptrdiff_t across = 0; across < columns->taps; across++) {
        struct strip strip = strip_at(columns, column, across, stride);
        for (ptrdiff_t down = 0; down < rows->taps; down++) {
            ptrdiff_t from = rows->first + row * rows->stride + down * rows->dilation;
            if (!axis_has(rows, from))
                continue;
            const float *input = data->input + channel * plane_size + from * columns->input;
            const float *weight = weight_at(convolution, data->filters, channel, down, across);
            UNROLLED
            for (size_t c = 0; c < count; c++) {
                sums[c] = vec_fma(strip_load(&strip, input, stride), vec_splat(*weight), sums[c]);
                input = advanced(input, plane_size);
                weight = advanced(weight, convolution->filter_taps);
            }
        }
    }
    float *output = data->output + (channel * rows->output + row) * columns->output + column;
    UNROLLED
    for (size_t c = 0; c < count; c++, output += rows->output * columns->output)
        vec_store_first(
            output, vec_clip(sums[c], vec_splat(convolution->low), vec_splat(convolution->high)),
            vec_lanes(columns->output - column));
}

VEC_INLINE void convolve_planes(const struct convolution *convolution,
                                const struct convolution_data *data, size_t channel, size_t count)
{
    ptrdiff_t stride = convolution->columns.stride;
    for (ptrdiff_t row = 0; row < convolution->rows.output; row++) {
        for (ptrdiff_t column = 0; column < convolution->columns.output; column += VEC_WIDTH) {
            if (stride == 1)
                convolve_tile(convolution, data, channel, row, column, count, 1);
            else if (stride == 2)
                convolve_tile(convolution, data, channel, row, column, count, 2);
            else
                convolve_tile(convolution, data, channel, row, column, count, stride);
        }
    }
}

static void run(const struct convolution *convolution, const struct convolution_data *data)
{
    size_t channel = 0;
    for (; channel + CHANNELS_AT_ONCE <= convolution->groups; channel += CHANNELS_AT_ONCE)
        convolve_planes(convolution, data, channel, CHANNELS_AT_ONCE);
    for (; channel < convolution->groups; channel++)
        convolve_planes(convolution, data, channel, 1);
}

const struct convolution_kernels ISA_NAME(depthwise_kernels) = {run};
