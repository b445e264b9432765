/* What the files of this area share. */
#pragma once

#include "engine/kernels/convolution/convolution.h"

static inline ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

static inline ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b)
{
    return a > b ? a : b;
}

static inline ptrdiff_t pieces(ptrdiff_t total, ptrdiff_t piece)
{
    return (total + piece - 1) / piece;
}

/* Rounds floats up to an odd number of cache lines, a pitch that uses all the sets of L1. */
static inline size_t odd_lines(size_t floats)
{
    const size_t line = 64 / sizeof(float);
    return ((floats / line + (floats % line != 0)) | 1) * line;
}

/* from + count, but opaque, or the compiler would keep an unrolled loop's every pointer apart and
 * run out of registers. */
static inline const float *advanced(const float *from, ptrdiff_t count)
{
    from += count;
    __asm__("" : "+r"(from));
    return from;
}

static inline bool axis_has(const struct window_axis *axis, ptrdiff_t input)
{
    return (size_t)input < (size_t)axis->input;
}

/* From the first input that is read to the last, with padding. */
static inline ptrdiff_t axis_extent(const struct window_axis *axis)
{
    return (axis->output - 1) * axis->stride + larger(axis->taps - 1, 0) * axis->dilation + 1;
}

static inline bool reads_padding(const struct window_axis *axis)
{
    return axis->first < 0 || axis->first + axis_extent(axis) > axis->input;
}

/* With trimmed axes, and an image of one column as one of one row. */
struct convolution convolution_simplified(const struct convolution *convolution);

/* Applies what clipping has left of the activation. */
static inline void finish_activation(const struct convolution *convolution, float *output)
{
    size_t pixels = convolution->rows.output * convolution->columns.output;
    if (convolution->activation.kind != ACTIVATION_NONE)
        activate(&convolution->activation, output, output,
                 pixels * convolution->groups * convolution->outputs);
}

/* Where one tap reads the input or its staged copy, and a block of filters. */
struct tap_offsets {
    ptrdiff_t input, filter;
};

/* It ends the scratch. */
static inline struct tap_offsets *tap_table(const struct convolution *convolution,
                                            const struct convolution_data *data)
{
    return (struct tap_offsets *)((char *)data->scratch + convolution->scratch_bytes) -
           convolution->rows.taps * convolution->columns.taps;
}

/* Planar kernels. */

/* In depthwise convolution and pooling, they share the work on the edges. */
#define PLANES_AT_ONCE 8

/* The depthwise filters that are kept in registers: 3 by 3 with a stride of 1 or 2, and 5 by 5. */
static inline bool slides_down_planes(const struct convolution *convolution)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    return rows->taps == columns->taps && rows->stride == columns->stride && rows->dilation == 1 &&
           rows->output > 1 &&
           ((rows->taps == 3 && rows->stride <= 2) || (rows->taps == 5 && rows->stride == 1));
}

struct convolution_kernels {
    void (*run)(const struct convolution *convolution, const struct convolution_data *data);
};

ISA_DECLARE(struct convolution_kernels, direct_kernels);
ISA_DECLARE(struct convolution_kernels, depthwise_kernels);

/* With the channels last. A `band` is a convolution whose axes have been cut down to one. */

/* Chooses the band, and gives the floats of scratch that it needs; false if they overflow. */
bool plan_channels_last(struct convolution *convolution, size_t *floats);

/* Each output pixel is the product of packed filters and the input pixels at its taps. Pitches
 * count floats. */
struct pixel_product {
    float *output;
    const float *input, *filters;
    const float *upcoming;      /* as many floats as the filters have are prefetched from here */
    const float *bias, *addend; /* can be NULL; the addend can be the output */
    const struct tap_offsets *taps;
    size_t tap_count, inputs, outputs;
    size_t rows, columns;
    size_t row_pitch, column_pitch, channel_pitch; /* of the input */
    size_t output_pitch, block_pitch;
    float low, high;
};

struct pixel_kernels {
    size_t lanes;
    size_t panel_outputs; /* whose filters are read together */
    void (*multiply)(const struct pixel_product *product);
};

ISA_DECLARE(struct pixel_kernels, pixel_kernels);

struct channelwise_kernels {
    void (*convolve)(const struct convolution *band, const struct convolution_data *data);
    pool_kernel *pool;
};

ISA_DECLARE(struct channelwise_kernels, channelwise_kernels);

#define WINOGRAD_POINTS 8
#define PAIR_PLANES 4

/* Output channels whose points are in the scratch at once. */
#define WINOGRAD_OUTPUTS 64

/* A band takes one product for each point of each plane. */
static inline size_t winograd_products(enum winograd form)
{
    return (size_t)(form == WINOGRAD_PAIRS ? PAIR_PLANES : 1) * WINOGRAD_POINTS;
}

/* Each product has this many rows of inputs, and of results. */
static inline ptrdiff_t winograd_input_rows(const struct convolution *band)
{
    return band->winograd == WINOGRAD_PAIRS ? pieces(band->rows.output, 2)
                                            : axis_extent(&band->rows);
}

static inline ptrdiff_t winograd_result_rows(const struct convolution *band)
{
    return pieces(band->rows.output, band->winograd == WINOGRAD_PAIRS ? 2 : 1);
}

/* The floats from one tile's results to the next one's. */
static inline size_t winograd_result_pitch(enum winograd form)
{
    return odd_lines(winograd_products(form) * WINOGRAD_OUTPUTS);
}

/* A tile is a run of outputs that lie one dilation apart, and so share their inputs. */
static inline ptrdiff_t winograd_tile_outputs(const struct window_axis *columns)
{
    return WINOGRAD_POINTS + 1 - columns->taps;
}

static inline ptrdiff_t winograd_tiles(const struct window_axis *columns)
{
    ptrdiff_t period = winograd_tile_outputs(columns) * columns->dilation;
    return columns->output / period * columns->dilation +
           smaller(columns->output % period, columns->dilation);
}

/* Whether the form that there are filters for is possible and pays. */
bool winograd_suits(const struct convolution *convolution);

bool winograd_scratch(const struct convolution *band, size_t *floats);

struct winograd_kernels {
    /* False, with the output undefined, if the data would make the method inexact. */
    bool (*convolve)(const struct convolution *band, const struct convolution_data *data,
                     size_t first_channel, size_t end_channel);
};

ISA_DECLARE(struct winograd_kernels, winograd_kernels);
