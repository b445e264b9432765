/* Convolution and pooling of float32 planes, in ONNX's own layout: channel, row, column. No layout
 * is changed between nodes. Vectors run along the positions of a plane, or along the output
 * channels where there are too few positions to fill one. */
#pragma once

#include "engine/kernels/isa.h"

#include <stddef.h>

/* Tap t of output j reads input `first + j * stride + t * dilation`, if that is in [0, input). */
struct window_axis {
    ptrdiff_t input, output;
    ptrdiff_t first, stride;
    ptrdiff_t taps, dilation;
    ptrdiff_t first_weight, weight_step; /* where the taps lie in a filter */
};

/* Outputs [start, start + count) alone. */
static inline struct window_axis axis_part(struct window_axis axis, ptrdiff_t start,
                                           ptrdiff_t count)
{
    axis.first += start * axis.stride;
    axis.output = count;
    return axis;
}

/* Drops the taps at both ends that only ever read padding. None might be left. */
struct window_axis axis_trim(struct window_axis axis);

/* A transposed convolution, where input i adds tap t to output `first + i * stride + t * dilation`,
 * is an ordinary one of stride 1 for the outputs phase, phase + stride, and so on. */
struct window_axis axis_phase(const struct window_axis *transposed, ptrdiff_t phase);

/* Filters are packed as [group][block][tap][input channel][FILTER_BLOCK output channels]. */
#define FILTER_BLOCK 16

static inline size_t filter_blocks(size_t outputs)
{
    return (outputs + FILTER_BLOCK - 1) / FILTER_BLOCK;
}

struct convolution {
    struct window_axis rows, columns;
    size_t groups;
    size_t inputs, outputs; /* channels of one group */
    size_t filter_taps;     /* before any trimming */
    float low, high;        /* results are clipped to these */

    /* From convolution_plan(). Unless the input can be read as it lies, it is staged a band at a
     * time: one padded copy for each column tap and each phase of the row stride, as wide as the
     * output. Every tap is then a constant offset, and a plane is one long row. */
    bool staged;
    ptrdiff_t band;      /* output rows; columns if there is only one row */
    ptrdiff_t phases;    /* row taps this far apart read the same copy, */
    ptrdiff_t shift;     /* this many rows apart */
    size_t staged_pitch; /* floats from channel to channel */
    size_t scratch_bytes;
};

/* Its filters are not packed. */
static inline bool is_depthwise(size_t group_inputs, size_t group_outputs)
{
    return group_inputs == 1 && group_outputs == 1;
}

/* Trims the axes and fills in the plan. False if the scratch would overflow. */
bool convolution_plan(struct convolution *convolution);

/* Where one tap reads the input or its staged copy, and a block of filters. */
struct tap_offsets {
    ptrdiff_t input, filter;
};

struct convolution_data {
    float *output;
    const float *input;
    const float *filters;
    const float *bias; /* can be NULL */
    void *scratch;     /* aligned to 64 bytes */
};

/* Each convolves one image. */
struct convolution_kernels {
    void (*run)(const struct convolution *convolution, const struct convolution_data *data);
};

ISA_DECLARE(struct convolution_kernels, direct_kernels);
ISA_DECLARE(struct convolution_kernels, depthwise_kernels);

struct pooling {
    struct window_axis rows, columns;
    size_t planes;

    /* An average is divided by the product of these, one for each output row and column. They are
     * NULL for a maximum, which propagates NaN. */
    const float *row_counts, *column_counts;
};

struct pool_kernels {
    void (*windows)(const struct pooling *pooling, float *output, const float *input);
    void (*maxima)(float *output, const float *input, size_t planes, size_t size);
    void (*means)(float *output, const float *input, size_t planes, size_t size);
};

ISA_DECLARE(struct pool_kernels, pool_kernels);
