/* The convolution and pooling kernels against plain loops, over seeded random geometries. */
#include "engine/kernels/convolution/convolution.h"
#include "support.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define RANDOM_CASES 480
#define WINOGRAD_ROUNDS 42
#define PAIRED_ROUNDS 14

static uint32_t seed;

static ptrdiff_t pick(ptrdiff_t least, ptrdiff_t most)
{
    seed = seed * 1664525 + 1013904223;
    return least + (ptrdiff_t)(seed >> 8) % (most - least + 1);
}

static struct window_axis random_axis(ptrdiff_t shortest, ptrdiff_t longest, ptrdiff_t taps,
                                      ptrdiff_t stride)
{
    struct window_axis axis = {.taps = taps, .stride = stride, .weight_step = 1};
    axis.dilation = pick(0, 3) ? 1 : pick(2, 3);
    ptrdiff_t span = (taps - 1) * axis.dilation + 1, max_padding = pick(0, 2) ? span : 0;
    ptrdiff_t end_pad = pick(0, max_padding);
    axis.first = -pick(0, max_padding);
    axis.input = pick(shortest, longest);
    if (axis.input - axis.first + end_pad < span)
        axis.input = span;
    axis.output = (axis.input - axis.first + end_pad - span) / stride + 1;
    return axis;
}

static void random_window(struct window_axis *rows, struct window_axis *columns, ptrdiff_t max_taps)
{
    bool square = pick(0, 1);
    ptrdiff_t taps = pick(1, max_taps), stride = pick(1, 3);
    *rows = random_axis(1, 6, taps, stride);
    *columns = random_axis(1, pick(0, 1) ? 6 : 54, square ? taps : pick(1, 4),
                           square ? stride : pick(1, 3));
    rows->weight_step = columns->taps;
}

/* Its place in a plane; negative for padding. */
static ptrdiff_t tap_pixel(const struct window_axis *rows, const struct window_axis *columns,
                           ptrdiff_t position, ptrdiff_t tap)
{
    ptrdiff_t row = rows->first + position / columns->output * rows->stride +
                    tap / columns->taps * rows->dilation;
    ptrdiff_t column = columns->first + position % columns->output * columns->stride +
                       tap % columns->taps * columns->dilation;
    bool inside = row >= 0 && row < rows->input && column >= 0 && column < columns->input;
    return inside ? row * columns->input + column : -1;
}

/* The floats from pixel to pixel and from channel to channel. */
struct pitches {
    size_t pixel, channel;
};

static struct pitches pitches_of(bool channels_last, size_t pixels, size_t channels)
{
    return channels_last ? (struct pitches){channels, 1} : (struct pitches){1, pixels};
}

static size_t filter_index(const struct convolution *shape, size_t taps, size_t channel, size_t tap,
                           size_t input)
{
    if (is_depthwise(shape->inputs, shape->outputs))
        return shape->layout == LAYOUT_PLANAR ? channel * taps + tap
                                              : tap * shape->groups + channel;
    size_t group = channel / shape->outputs, output = channel % shape->outputs;
    size_t block = group * filter_blocks(shape->outputs) + output / FILTER_BLOCK;
    return ((block * taps + tap) * shape->inputs + input) * FILTER_BLOCK + output % FILTER_BLOCK;
}

/* `size` is the sum of the terms' magnitudes. */
static double convolved(const struct convolution *shape, const struct convolution_data *data,
                        size_t channel, ptrdiff_t position, double *size)
{
    struct pitches pitches =
        pitches_of(shape->layout == LAYOUT_CHANNELS_LAST, shape->rows.input * shape->columns.input,
                   shape->groups * shape->inputs);
    const float *group = data->input + channel / shape->outputs * shape->inputs * pitches.channel;
    double sum = data->bias ? data->bias[channel] : 0;
    *size = 1;
    for (size_t tap = 0; tap < shape->filter_taps; tap++) {
        ptrdiff_t pixel = tap_pixel(&shape->rows, &shape->columns, position, tap);
        const float *filter =
            data->filters + filter_index(shape, shape->filter_taps, channel, tap, 0);
        for (size_t input = 0; pixel >= 0 && input < shape->inputs; input++) {
            double term = (double)group[pixel * pitches.pixel + input * pitches.channel] *
                          filter[input * FILTER_BLOCK];
            sum += term;
            *size += fabs(term);
        }
    }
    return sum;
}

static float *random_filters(const struct convolution *shape, size_t taps)
{
    size_t each = is_depthwise(shape->inputs, shape->outputs)
                      ? 1
                      : filter_blocks(shape->outputs) * FILTER_BLOCK * shape->inputs;
    return random_floats(shape->groups * each * taps);
}

static float *transformed_filters(const struct convolution *shape, const float *filters)
{
    size_t count = shape->filter_taps;
    struct winograd_filters layout = {shape->winograd, shape->inputs, shape->outputs, count,
                                      winograd_width(shape)};
    float *transformed = random_filters(shape, winograd_taps(&layout));
    for (size_t i = 0; i < shape->outputs * shape->inputs; i++) {
        size_t input = i % shape->inputs, output = i / shape->inputs;
        float taps[3 * 7];
        for (size_t tap = 0; tap < count; tap++)
            taps[tap] = filters[filter_index(shape, count, output, tap, input)];
        winograd_pack_filter(&layout, transformed, output, input, taps);
    }
    return transformed;
}

/* One input is `outlier`, unless that is 0. Returns whether the plan took Winograd's method. */
static bool check_convolution(int round, struct convolution shape, float outlier)
{
    shape.filter_taps = shape.rows.taps * shape.columns.taps;
    float low = round % 5 ? -1.5f : -INFINITY, high = round % 7 && !outlier ? 2 : INFINITY;
    shape.activation = (struct activation){ACTIVATION_CLIP, low, high};
    struct convolution planned = shape;
    if (!expect(convolution_plan(&planned), "round %d has no plan", round))
        return false;

    size_t positions = shape.rows.output * shape.columns.output;
    size_t channels = shape.groups * shape.outputs;
    size_t input_size = shape.groups * shape.inputs * shape.rows.input * shape.columns.input;
    bool adds = shape.layout != LAYOUT_PLANAR && !is_depthwise(shape.inputs, shape.outputs);
    float *input = random_floats(input_size);
    if (outlier)
        input[pick(0, input_size - 1)] = outlier;
    struct convolution_data data = {
        .output = random_floats(channels * positions),
        .input = input,
        .filters = random_filters(&shape, shape.filter_taps),
        .bias = pick(0, 2) ? random_floats(channels) : NULL,
        .addend = adds && pick(0, 1) ? random_floats(channels * positions) : NULL,
        .scratch = random_floats((planned.scratch_bytes + 63) / 64 * 16),
    };
    data.winograd_filters = planned.winograd ? transformed_filters(&shape, data.filters) : NULL;
    convolve(&planned, &data);
    struct pitches pitches = pitches_of(shape.layout != LAYOUT_PLANAR, positions, channels);
    for (size_t i = 0; i < channels * positions; i++) {
        size_t at = i / positions * pitches.channel + i % positions * pitches.pixel;
        double size, expected = convolved(&shape, &data, i / positions, i % positions, &size);
        expected += data.addend ? data.addend[at] : 0;
        expected = expected < low ? low : expected > high ? high : expected;
        double tolerance = isfinite(size) ? size * (planned.winograd ? 4e-6 : 1e-6) : 0;
        if (!expect(close_to(data.output[at], expected, tolerance),
                    "convolution %d: output %zu is %g, not %g", round, at, data.output[at],
                    expected))
            break;
    }
    return planned.winograd;
}

/* Below, at and above the whole vectors and tiles of each instruction set. */
static size_t random_channels(void)
{
    return pick(0, 4) ? pick(2, 20) : FILTER_BLOCK * pick(2, 5) + pick(-1, 1);
}

static void check_any_convolution(int round)
{
    bool depthwise = round % 2;
    struct convolution shape = {.layout = round / 2 % (depthwise ? 2 : 3)};
    shape.groups = depthwise ? random_channels() - 1 : (size_t)pick(1, 2);
    shape.inputs = depthwise ? 1 : pick(1, 5);
    shape.outputs = depthwise ? 1 : random_channels();
    random_window(&shape.rows, &shape.columns, depthwise ? 7 : 5);
    check_convolution(round, shape, 0);
}

/* None may reach an output whose window it is not in. */
static float outlier_of(int round)
{
    static const float outliers[] = {0, 0, 0, NAN, INFINITY, 1e9f, 3e38f};
    return outliers[round % (sizeof outliers / sizeof *outliers)];
}

static bool check_winograd(int round)
{
    struct convolution shape = {
        .groups = 1, .layout = LAYOUT_CHANNELS_LAST, .winograd = WINOGRAD_ROWS};
    shape.inputs = pick(16, 18);
    shape.outputs = round % 8 ? pick(16, 18) : pick(63, 66);
    bool one_row = pick(0, 1);
    shape.rows = one_row ? (struct window_axis){1, 1, 0, 1, 1, 1, 0, 1}
                         : random_axis(4, 6, pick(1, 2), pick(1, 2));
    shape.columns =
        one_row ? random_axis(130, 160, pick(3, 6), 1) : random_axis(40, 54, pick(3, 6), 1);
    shape.rows.weight_step = shape.columns.taps;
    return check_convolution(round, shape, outlier_of(round));
}

static bool check_winograd_pairs(int round)
{
    struct convolution shape = {
        .groups = 1, .layout = LAYOUT_CHANNELS_LAST, .winograd = WINOGRAD_PAIRS};
    shape.inputs = pick(32, 33);
    shape.outputs = round % 5 ? pick(32, 34) : pick(63, 66);
    shape.rows = round % 6 ? random_axis(8, 11, 3, 1) : random_axis(26, 29, 3, 1);
    shape.columns = random_axis(28, 34, round % 4 ? 3 : pick(4, 5), 1);
    shape.rows.weight_step = shape.columns.taps;
    return check_convolution(round, shape, outlier_of(round));
}

static double pooled(const struct pooling *pooling, const float *plane, size_t pitch,
                     ptrdiff_t position)
{
    double sum = 0, largest = -INFINITY;
    for (ptrdiff_t tap = 0; tap < pooling->rows.taps * pooling->columns.taps; tap++) {
        ptrdiff_t pixel = tap_pixel(&pooling->rows, &pooling->columns, position, tap);
        const float *x = pixel < 0 ? NULL : plane + pixel * pitch;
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
    bool channels_last = round / 2 % 2;
    struct pooling pooling = {.channels = random_channels() - 1};
    random_window(&pooling.rows, &pooling.columns, 5);
    if (round % 2) {
        pooling.row_counts = random_counts(pooling.rows.output);
        pooling.column_counts = random_counts(pooling.columns.output);
    }
    size_t size = pooling.rows.input * pooling.columns.input;
    size_t positions = pooling.rows.output * pooling.columns.output;
    float *input = random_floats(pooling.channels * size);
    float *output = random_floats(pooling.channels * positions);
    input[pick(0, pooling.channels * size - 1)] = NAN;
    (channels_last ? pool_channels_last : ISA_TABLE(pool_kernels)->windows)(&pooling, output,
                                                                            input);
    struct pitches from = pitches_of(channels_last, size, pooling.channels);
    struct pitches to = pitches_of(channels_last, positions, pooling.channels);
    for (size_t i = 0; i < pooling.channels * positions; i++) {
        size_t channel = i / positions, at = channel * to.channel + i % positions * to.pixel;
        double expected =
            pooled(&pooling, input + channel * from.channel, from.pixel, i % positions);
        if (!expect(close_to(output[at], expected, 1e-5), "pooling %d: output %zu is %g, not %g",
                    round, at, output[at], expected))
            break;
    }
}

TEST_EACH_ISA(test_convolution)
{
    seed = 1;
    for (int round = 0; round < RANDOM_CASES; round++) {
        check_any_convolution(round);
        check_pooling(round);
        release_floats();
    }
    int taken = 0;
    for (int round = 0; round < WINOGRAD_ROUNDS; round++) {
        taken += check_winograd(round);
        release_floats();
    }
    expect(taken > WINOGRAD_ROUNDS / 2, "only %d rounds took Winograd's method", taken);
    taken = 0;
    for (int round = 0; round < PAIRED_ROUNDS; round++) {
        taken += check_winograd_pairs(round);
        release_floats();
    }
    expect(taken > PAIRED_ROUNDS / 2, "only %d rounds took pairs of rows", taken);
}
