/* The convolution and pooling kernels against plain loops, over seeded random geometries. */
#include "engine/kernels/convolution/convolution.h"
#include "harness.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define ROUNDS 400

static uint32_t seed;

static ptrdiff_t pick(ptrdiff_t least, ptrdiff_t most)
{
    seed = seed * 1664525 + 1013904223;
    return least + (ptrdiff_t)(seed >> 8) % (most - least + 1);
}

static struct window_axis random_axis(ptrdiff_t longest, ptrdiff_t taps, ptrdiff_t stride)
{
    struct window_axis axis = {.taps = taps, .stride = stride, .weight_step = 1};
    axis.dilation = pick(0, 3) ? 1 : pick(2, 3);
    ptrdiff_t span = (taps - 1) * axis.dilation + 1, most_padding = pick(0, 2) ? span : 0;
    ptrdiff_t end_pad = pick(0, most_padding);
    axis.first = -pick(0, most_padding);
    axis.input = pick(1, longest);
    if (axis.input - axis.first + end_pad < span)
        axis.input = span;
    axis.output = (axis.input - axis.first + end_pad - span) / stride + 1;
    return axis;
}

static void random_window(struct window_axis *rows, struct window_axis *columns)
{
    bool square = pick(0, 1);
    ptrdiff_t taps = pick(1, 5), stride = pick(1, 3);
    *rows = random_axis(6, taps, stride);
    *columns =
        random_axis(pick(0, 1) ? 6 : 54, square ? taps : pick(1, 4), square ? stride : pick(1, 3));
    rows->weight_step = columns->taps;
}

/* NULL for padding. */
static const float *tap_input(const struct window_axis *rows, const struct window_axis *columns,
                              const float *plane, ptrdiff_t position, ptrdiff_t tap)
{
    ptrdiff_t row = rows->first + position / columns->output * rows->stride +
                    tap / columns->taps * rows->dilation;
    ptrdiff_t column = columns->first + position % columns->output * columns->stride +
                       tap % columns->taps * columns->dilation;
    bool inside = row >= 0 && row < rows->input && column >= 0 && column < columns->input;
    return inside ? plane + row * columns->input + column : NULL;
}

static double convolved(const struct convolution *shape, const struct convolution_data *data,
                        size_t channel, ptrdiff_t position)
{
    size_t group = channel / shape->outputs, output = channel % shape->outputs;
    size_t block = group * filter_blocks(shape->outputs) + output / FILTER_BLOCK;
    size_t plane_size = shape->rows.input * shape->columns.input;
    double sum = data->bias ? data->bias[channel] : 0;
    for (size_t tap = 0; tap < shape->filter_taps; tap++) {
        const float *x = tap_input(&shape->rows, &shape->columns,
                                   data->input + group * shape->inputs * plane_size, position, tap);
        for (size_t input = 0; x && input < shape->inputs; input++) {
            size_t packed =
                ((block * shape->filter_taps + tap) * shape->inputs + input) * FILTER_BLOCK +
                output % FILTER_BLOCK;
            bool depthwise = is_depthwise(shape->inputs, shape->outputs);
            sum += x[input * plane_size] *
                   data->filters[depthwise ? channel * shape->filter_taps + tap : packed];
        }
    }
    return fmin(fmax(sum, shape->low), shape->high);
}

static void check_convolution(int round)
{
    bool depthwise = round % 2;
    struct convolution shape = {.groups = pick(1, depthwise ? 10 : 2), .low = -1.5f, .high = 2};
    shape.inputs = depthwise ? 1 : pick(1, 5);
    shape.outputs = depthwise ? 1 : pick(2, pick(0, 5) ? 20 : 70);
    random_window(&shape.rows, &shape.columns);
    shape.filter_taps = shape.rows.taps * shape.columns.taps;
    struct convolution planned = shape;
    if (!expect(convolution_plan(&planned), "round %d has no plan", round))
        return;

    size_t positions = shape.rows.output * shape.columns.output;
    size_t channels = shape.groups * shape.outputs;
    size_t filters = depthwise ? 1 : filter_blocks(shape.outputs) * FILTER_BLOCK * shape.inputs;
    struct convolution_data data = {
        .output = random_floats(channels * positions),
        .input =
            random_floats(shape.groups * shape.inputs * shape.rows.input * shape.columns.input),
        .filters = random_floats(shape.groups * filters * shape.filter_taps),
        .bias = round % 3 ? random_floats(channels) : NULL,
        .scratch = random_floats((planned.scratch_bytes / 64 + 1) * 16),
    };
    (depthwise ? ISA_TABLE(depthwise_kernels) : ISA_TABLE(direct_kernels))->run(&planned, &data);
    for (size_t i = 0; i < channels * positions; i++) {
        double expected = convolved(&shape, &data, i / positions, i % positions);
        if (!expect(close_to(data.output[i], expected, 1e-5),
                    "convolution %d: output %zu is %g, not %g", round, i, data.output[i], expected))
            break;
    }
}

static double pooled(const struct pooling *pooling, const float *plane, ptrdiff_t position)
{
    double sum = 0, largest = -INFINITY;
    for (ptrdiff_t tap = 0; tap < pooling->rows.taps * pooling->columns.taps; tap++) {
        const float *x = tap_input(&pooling->rows, &pooling->columns, plane, position, tap);
        sum += x ? *x : 0;
        largest = x && (*x > largest || isnan(*x)) ? *x : largest;
    }
    if (!pooling->row_counts)
        return largest;
    return sum / pooling->row_counts[position / pooling->columns.output] /
           pooling->column_counts[position % pooling->columns.output];
}

static float *random_counts(size_t count)
{
    float *counts = random_floats(count);
    for (size_t i = 0; i < count; i++)
        counts[i] += 2;
    return counts;
}

static void check_pooling(int round)
{
    struct pooling pooling = {.planes = pick(1, 10)};
    random_window(&pooling.rows, &pooling.columns);
    if (round % 2) {
        pooling.row_counts = random_counts(pooling.rows.output);
        pooling.column_counts = random_counts(pooling.columns.output);
    }
    size_t size = pooling.rows.input * pooling.columns.input;
    size_t positions = pooling.rows.output * pooling.columns.output;
    float *input = random_floats(pooling.planes * size);
    float *output = random_floats(pooling.planes * positions);
    input[pick(0, pooling.planes * size - 1)] = NAN;
    ISA_TABLE(pool_kernels)->windows(&pooling, output, input);
    for (size_t i = 0; i < pooling.planes * positions; i++) {
        double expected = pooled(&pooling, input + i / positions * size, i % positions);
        if (!expect(close_to(output[i], expected, 1e-5), "pooling %d: output %zu is %g, not %g",
                    round, i, output[i], expected))
            break;
    }
}

static void test_convolution(void)
{
    seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        check_convolution(round);
        check_pooling(round);
        release_floats();
    }
}

int main(void)
{
    return run_on_each_isa(test_convolution);
}
