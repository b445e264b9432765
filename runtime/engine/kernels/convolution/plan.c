#include "base/checked.h"
#include "engine/kernels/convolution/parts.h"

#include <math.h>
#include <stdint.h>

/* A staged band stays well inside L2, and still has positions for several tiles. */
#define BAND_FLOATS (32 * 1024)
#define BAND_POSITIONS 192

/* From here on, vectors along the output channels pay for storing their lanes one by one. */
#define LONG_FILTER 64

static ptrdiff_t common_divisor(ptrdiff_t a, ptrdiff_t b)
{
    while (b) {
        ptrdiff_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

struct window_axis axis_trim(struct window_axis axis)
{
    ptrdiff_t last = axis.first + (axis.output - 1) * axis.stride;
    ptrdiff_t skipped = last < 0 ? (axis.dilation - 1 - last) / axis.dilation : 0;
    ptrdiff_t end = axis.first < axis.input ? (axis.input - 1 - axis.first) / axis.dilation + 1 : 0;
    axis.taps = axis.input ? larger(smaller(axis.taps, end) - skipped, 0) : 0;
    if (axis.taps) {
        axis.first += skipped * axis.dilation;
        axis.first_weight += skipped * axis.weight_step;
    }
    return axis;
}

struct window_axis axis_phase(const struct window_axis *transposed, ptrdiff_t phase)
{
    ptrdiff_t stride = transposed->stride, dilation = transposed->dilation;
    ptrdiff_t period = stride / common_divisor(stride, dilation);
    ptrdiff_t tap = transposed->taps - 1;
    while (tap >= 0 && (phase - transposed->first - tap * dilation) % stride)
        tap--;
    return (struct window_axis){
        .input = transposed->input,
        .output = (transposed->output - phase + stride - 1) / stride,
        .first = (phase - transposed->first - tap * dilation) / stride,
        .stride = 1,
        .taps = tap < 0 ? 0 : tap / period + 1,
        .dilation = period * dilation / stride,
        .first_weight = tap * transposed->weight_step,
        .weight_step = -period * transposed->weight_step,
    };
}

static bool needs_staging(const struct convolution *convolution)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    if (!rows->taps || !columns->taps)
        return false;
    if (reads_padding(rows) || reads_padding(columns))
        return true;
    if (columns->stride == 1)
        return rows->output > 1 && (rows->stride > 1 || columns->output != columns->input);
    /* Staging is quick up to a stride of 2, unless there is little to copy for each tap. */
    return (columns->stride == 2 && rows->output > 1) || convolution->outputs < FILTER_BLOCK ||
           convolution->inputs * rows->taps * columns->taps < LONG_FILTER;
}

static bool plan_staging(struct convolution *convolution, size_t *floats)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    ptrdiff_t period = rows->stride / common_divisor(rows->stride, rows->dilation);
    convolution->phases = rows->output > 1 ? smaller(period, rows->taps) : rows->taps;
    convolution->shift = period * rows->dilation / rows->stride;
    ptrdiff_t halo = (rows->taps - 1) / convolution->phases * convolution->shift;
    ptrdiff_t copies = convolution->phases * columns->taps * (ptrdiff_t)convolution->inputs;
    ptrdiff_t positions = larger(BAND_FLOATS / larger(copies, 1), BAND_POSITIONS);

    size_t pitch;
    if (rows->output > 1) {
        ptrdiff_t bands = rows->output / larger(positions / columns->output, halo + 1);
        convolution->band = (rows->output - 1) / larger(bands, 1) + 1;
        if (!checked_multiply(convolution->band + halo, columns->output, &pitch))
            return false;
    } else {
        convolution->band = smaller(columns->output, positions / BAND_POSITIONS * BAND_POSITIONS);
        pitch = convolution->band;
    }
    convolution->staged_pitch = odd_lines(pitch);
    return pitch <= PTRDIFF_MAX && checked_multiply(convolution->staged_pitch, copies, floats);
}

static struct window_axis simplify(struct window_axis axis)
{
    axis = axis_trim(axis);
    if (axis.output == 1)
        axis.stride = 1;
    return axis;
}

struct convolution convolution_simplified(const struct convolution *convolution)
{
    struct convolution simple = *convolution;
    struct window_axis rows = simplify(simple.rows), columns = simplify(simple.columns);
    bool one_column = columns.input == 1 && columns.output == 1;
    simple.rows = one_column ? columns : rows;
    simple.columns = one_column ? rows : columns;
    return simple;
}

static void plan_clipping(struct convolution *convolution)
{
    struct activation *activation = &convolution->activation;
    bool clips = activation->kind == ACTIVATION_CLIP,
         rectifies = activation->kind == ACTIVATION_RELU;
    convolution->low = clips ? activation->alpha : rectifies ? 0 : -INFINITY;
    convolution->high = clips ? activation->beta : INFINITY;
    if (clips || rectifies)
        activation->kind = ACTIVATION_NONE;
}

bool convolution_plan(struct convolution *convolution)
{
    if (!winograd_suits(convolution))
        convolution->winograd = WINOGRAD_NONE;
    *convolution = convolution_simplified(convolution);
    plan_clipping(convolution);
    convolution->scratch_bytes = 0;
    size_t floats = 0, table;
    if (convolution->layout != LAYOUT_PLANAR && !plan_channels_last(convolution, &floats))
        return false;
    if (is_depthwise(convolution->inputs, convolution->outputs))
        return true;

    convolution->staged = convolution->layout == LAYOUT_PLANAR && needs_staging(convolution);
    return (!convolution->staged || plan_staging(convolution, &floats)) &&
           checked_multiply(floats, sizeof(float), &floats) &&
           checked_multiply(convolution->rows.taps * convolution->columns.taps,
                            sizeof(struct tap_offsets), &table) &&
           checked_add(floats, table, &convolution->scratch_bytes);
}

void convolve(const struct convolution *convolution, const struct convolution_data *data)
{
    if (convolution->layout != LAYOUT_PLANAR) {
        struct convolution_part all = {0, banded_axis(convolution)->output, 0,
                                       convolution->outputs};
        convolve_part(convolution, data, &all);
        return;
    }
    if (is_depthwise(convolution->inputs, convolution->outputs))
        ISA_TABLE(depthwise_kernels)->run(convolution, data);
    else
        ISA_TABLE(direct_kernels)->run(convolution, data);
    finish_activation(convolution, data->output);
}
